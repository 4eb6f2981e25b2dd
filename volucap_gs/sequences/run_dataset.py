"""Reopens a run's take with the options that the run used."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from volucap_gs.config.settings import InputSettings
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions, TakeSources
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.inputs import InputDiff, Kind, TakeInputs
from volucap_gs.runs.records import Plan
from volucap_gs.runs.sequence import plan_of
from volucap_gs.scene.take import Take

_SHARED = "shared_"  # prefix for sources from the studio's settings, which a take's own files override


def stored_sources(options: TakeOptions, take: Take) -> dict[str, str]:
    """For `Plan.sources`. Paths are absolute, so that they hold from any working folder."""
    stored = {"overrides": str(take.overrides)} if take.overrides else {}
    for prefix, sources in (("", options.given), (_SHARED, options.shared)):
        for name, value in asdict(sources).items():
            if isinstance(value, Path) or (name == "mapping" and value and Path(value).is_file()):
                value = absolute(Path(value))
            if value is not None:
                stored[prefix + name] = str(value)
    return stored


def _sources(stored: Mapping[str, str], prefix: str, fps: float | None) -> TakeSources:
    calibration, cleanplate = (stored.get(prefix + name) for name in ("calibration", "cleanplate"))
    return TakeSources(
        calibration=Path(calibration) if calibration else None,
        mapping=stored.get(f"{prefix}mapping"),
        cleanplate=Path(cleanplate) if cleanplate else None,
        pattern=stored.get(f"{prefix}pattern"),
        mask_pattern=stored.get(f"{prefix}mask_pattern"),
        fps=fps,
        frame_offset=stored.get(f"{prefix}frame_offset"),
    )


def _options(plan: Plan) -> TakeOptions:
    settings = InputSettings(
        **{name: plan.settings[name] for name in plan.settings.keys() & InputSettings.model_fields}
    )
    return replace(
        settings.take_options(),
        given=_sources(plan.sources, "", plan.fps),
        shared=_sources(plan.sources, _SHARED, None),
        overrides=Path(plan.sources["overrides"]) if "overrides" in plan.sources else None,
    )


def _is_the_runs(take: Take, folder: RunFolder) -> bool:
    """Another day's take may lie at that path now. A few frames are compared."""
    inputs, records = TakeInputs(take, False, folder.checksums), folder.records()
    stored = {n: folder.inputs(records[n]) for n in sample_evenly(sorted(records.keys() & take.shots), 2)}
    diffs = [InputDiff.between(each.checksums, inputs.of(n), (), False) for n, each in stored.items() if each]
    return not (diffs and all(diff.is_mostly_replaced(Kind.IMAGE) for diff in diffs))


def open_run_dataset(run_folder: Path) -> Dataset | None:
    """None if the folder is no run, or if its take has gone, is another now, or can no longer be read."""
    if (plan := plan_of(run_folder)) is None:
        return None
    try:
        take = open_take(Path(plan.source), _options(plan))
        return Dataset.of(take).without(plan.left_out) if _is_the_runs(take, RunFolder(run_folder, plan.take)) else None
    except (UserError, OSError):
        return None
