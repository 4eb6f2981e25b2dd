"""Finds the run that a command resumes before its take is opened, since the take may be archived."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import InputSettings, Outputs, Settings, resolve_arguments
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import absolute, children, is_image
from volucap_gs.core.notices import notice
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.media.video import is_video
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.io.takes.overrides import has_overrides
from volucap_gs.io.takes.search import matching_folders
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.plans import changed_settings
from volucap_gs.runs.records import Job, Plan
from volucap_gs.runs.report import read_report
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.stage import TYPICAL_RADIUS, StageSpace
from volucap_gs.scene.take import Take
from volucap_gs.sequences.run_dataset import sources_in

_PATHS = "calibration", "cleanplate"
_COMPARED_IMAGES = 9


def _runs_in(folder: Path) -> Iterator[tuple[Path, Plan]]:
    with suppress(UserError):
        for path in children(folder) if folder.is_dir() else ():
            with suppress(UserError, OSError):
                if plan := RunFolder(path, "").plan():
                    yield path, plan


def _flag(name: str, value: Any) -> str:
    word = name.replace("_", "-")
    return f"--{'no-' * (not value)}{word}" if isinstance(value, bool) else f"--{word} {value}"


class EarlierRun(NamedTuple):
    folder: RunFolder
    plan: Plan
    is_same_job: bool = True  # by its take's name and its settings; one at `--out` is found either way

    @property
    def _outputs(self) -> dict[str, Any]:
        """A version 1 plan has none, but its report has."""
        if self.plan.version > 1 or not (report := read_report(self.folder.report_path)):
            return self.plan.outputs
        stated = Outputs(**{name: report.settings[name] for name in report.settings.keys() & Outputs.model_fields})
        return stated.model_dump(mode="json", exclude_defaults=True, exclude={"audio"})

    def kept_sources(self, arguments: TakeArguments) -> dict[str, Any]:
        """The input flags that the run was given and this command omits."""
        kept = sources_in(self.plan.sources)
        if (stored := self.plan.sources.get("overrides")) and has_overrides(Path(stored)):
            kept["overrides"] = Path(stored)
        return {name: value for name, value in kept.items() if getattr(arguments, name) is None}

    def with_kept_outputs(self, config: RunConfig) -> RunConfig:
        given = config.outputs.model_dump(exclude_unset=True)
        kept = {name: each for name, each in self._outputs.items() if name not in given}
        return replace(config, outputs=Outputs(**kept, **given), kept_flags=config.kept_flags + flags_of(kept))

    def has_all_of(self, arguments: TakeArguments) -> bool:
        """Whether these flags ask nothing of the footage that the run has not had."""
        paths = {name: getattr(arguments, name) for name in (*_PATHS, "overrides")}
        typed = {name: str(absolute(path)) for name, path in paths.items() if path}
        texts = ("pattern", "mask_pattern", "frame_offset", "orientation", "bit_depth", "colour_matrix")
        typed |= {name: str(value) for name in texts if (value := getattr(arguments, name))}
        try:
            select_cameras(arguments.skip_cameras or None, self.plan.settings.get("skip_cameras", []))
        except UserError:
            return False
        return not arguments.redo and typed.items() <= self.plan.sources.items()

    def could_be_from(self, folder: Path) -> bool:
        """Whether what is left in the take's folder is this run's footage, and not a part of another take."""
        records = self.folder.records().values()
        inputs = [each for each in map(self.folder.inputs, records) if each]
        known = {value.split()[0] for each in inputs for value in each.checksums.values() if value}
        left = [
            path for path in sorted(folder.rglob("*")) if (is_image(path) or is_video(path)) and path.stat().st_size
        ]
        found = [self.folder.checksums.of(path) in known for path in sample_evenly(left, _COMPARED_IMAGES)]
        return bool(records) and (not inputs or not found or any(found))

    def without_footage(self, arguments: TakeArguments, folder: Path) -> RunConfig:
        plan = self.plan
        take = Take(plan.take, folder, folder, Rig(()), {}, fps=plan.fps, start_timecode=plan.start_timecode)
        transform = plan.stage_from_calibration.loaded() if plan.stage_from_calibration else Similarity()
        return RunConfig(
            take,
            Settings(**plan.settings),
            resolve_arguments(arguments)[1],
            out=self.folder.path,
            stage=StageSpace(transform, np.zeros(3), TYPICAL_RADIUS),
        )


def find_earlier_run(name: str, arguments: TakeArguments, job: Job, runs_root: Path) -> EarlierRun | None:
    """The latest with this take's name and these settings. Those that the studio's file may give are not compared."""
    typed = absolute(Path(name)).name
    if arguments.out:
        plan = RunFolder(arguments.out, "").plan() if arguments.out.is_dir() else None
        runs = [(arguments.out, plan)] if plan else []
    else:
        takes = matching_folders(typed, children(runs_root)) if runs_root.is_dir() else []
        runs = list(_runs_in(takes[0])) if len(takes) == 1 else []
    for path, plan in sorted(runs, key=lambda run: (run[0] / "run").stat().st_mtime, reverse=True):
        stored = {key: value for key, value in plan.settings.items() if key in InputSettings.model_fields}
        settings = resolve_arguments(arguments, stored)[0]
        settings = settings if job == "train" else settings.without_training()
        compared = settings.model_dump(mode="json", exclude={"skip_cameras", "only_cameras"})
        is_same_job = not changed_settings(plan, compared) and bool(matching_folders(typed, [Path(plan.take)]))
        if plan.job == job and (is_same_job or arguments.out):
            return EarlierRun(RunFolder(path, plan.take), plan, is_same_job)
    return None


def flags_of(values: dict[str, Any]) -> tuple[str, ...]:
    return tuple(_flag(name, value) for name, value in values.items())


def warn_of_unused_remedies(config: RunConfig, folder: Path) -> None:
    """For a new run: what the take's other runs nearby were given to mend it, and this one lacks."""
    take = config.take
    for parent in {absolute(folder).parent, absolute(config.out_root / take.name)}:
        for path, plan in _runs_in(parent):
            if plan.take != take.name or Path(plan.source) != take.folder.resolve():
                continue
            lacking = {
                name: plan.sources[name]
                for name in (*_PATHS, "mask_pattern", "frame_offset")
                if name in plan.sources.keys() - config.sources
            }
            if (
                (overrides := plan.sources.get("overrides"))
                and Path(overrides) != take.overrides
                and has_overrides(Path(overrides))
            ):
                lacking["overrides"] = overrides
            if skipped := [name for name in plan.settings.get("skip_cameras", ()) if name not in take.skipped]:
                lacking["skip_cameras"] = ",".join(skipped)
            if lacking:
                notice(f"{path} was made with {listed(flags_of(lacking))}, which this run is not given.")
