"""Reopens a run's take with the options that the run used."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from volucap_gs.config.settings import InputSettings
from volucap_gs.core.choices import ColourMatrix, Orientation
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

_TYPES = {
    "calibration": Path,
    "cleanplate": Path,
    "orientation": Orientation,
    "bit_depth": int,
    "colour_matrix": ColourMatrix,
}
SHARED = "shared_"  # prefix for sources from the studio's settings, which a take's own files override


def stored_sources(options: TakeOptions, take: Take) -> dict[str, str]:
    """For `Plan.sources`. Paths are absolute, so that they hold from any working folder."""
    stored = {"overrides": str(take.overrides)} if take.overrides else {}
    for prefix, sources in (("", options.given), (SHARED, options.shared)):
        for name, value in asdict(sources).items():
            if isinstance(value, Path) or (name == "mapping" and value and Path(value).is_file()):
                value = absolute(Path(value))
            if value is not None:
                stored[prefix + name] = str(value)
    return stored


def sources_in(stored: Mapping[str, str], prefix: str = "") -> dict[str, Any]:
    """`Plan.sources` with their types, by flag."""
    names = (each.name for each in fields(TakeSources))
    return {name: _TYPES.get(name, str)(stored[prefix + name]) for name in names if prefix + name in stored}


def _options(plan: Plan) -> TakeOptions:
    settings = InputSettings(
        **{name: plan.settings[name] for name in plan.settings.keys() & InputSettings.model_fields}
    )
    return replace(
        settings.take_options(),
        given=replace(TakeSources(**sources_in(plan.sources)), fps=plan.fps),
        shared=replace(TakeSources(**sources_in(plan.sources, SHARED)), fps=None),
        overrides=Path(plan.sources["overrides"]) if "overrides" in plan.sources else None,
    )


def is_the_runs(take: Take, folder: RunFolder) -> bool | None:
    """Another day's take may have the run's path or name. None if the few frames that are compared cannot tell."""
    inputs, records = TakeInputs(take, False, folder.checksums), folder.records()
    stored = {n: folder.inputs(records[n]) for n in sample_evenly(sorted(records.keys() & take.shots), 2)}
    diffs = [InputDiff.between(each.checksums, inputs.of(n), (), False) for n, each in stored.items() if each]
    found = {diff.is_replaced(Kind.IMAGE) for diff in diffs} - {None}
    return False in found if found else None


def open_run_dataset(run_folder: Path) -> Dataset | None:
    """None if the folder is no run, or if its take has gone, is another now, or can no longer be read."""
    if (plan := plan_of(run_folder)) is None:
        return None
    try:
        take = open_take(Path(plan.source), _options(plan))
        is_other = is_the_runs(take, RunFolder(run_folder, plan.take)) is False
        return None if is_other else Dataset.of(take).without(plan.left_out)
    except (UserError, OSError):
        return None
