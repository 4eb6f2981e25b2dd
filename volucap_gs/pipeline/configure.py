"""From a command's arguments to an opened take and its `RunConfig`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import Outputs, Settings, resolve_arguments
from volucap_gs.config.studio import NO_STUDIO, Studio, given_sources, read_studio
from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.names import absolute
from volucap_gs.core.notices import notice
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.takes.folder import apply_options, calibration_of, open_take
from volucap_gs.io.takes.options import TakeOptions, TakeSources
from volucap_gs.io.takes.overrides import FOLDER_NAME, has_overrides
from volucap_gs.io.takes.search import find_take, looks_like_take
from volucap_gs.pipeline.earlier_runs import EarlierRun, find_earlier_run, flags_of
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import Job, Plan
from volucap_gs.scene.stage import StageHints
from volucap_gs.scene.take import Take
from volucap_gs.sequences.run_dataset import SHARED, is_the_runs, sources_in, stored_sources


@dataclass(frozen=True)
class OpenedTake:
    take: Take
    settings: Settings
    outputs: Outputs
    studio: Studio


def _take_options(arguments: TakeArguments, studio: Studio, settings: Settings) -> TakeOptions:
    return replace(
        settings.take_options(),
        given=given_sources(arguments),
        shared=studio.sources,
        overrides=arguments.overrides,
        out_root=arguments.out_root,
    )


def open_named_take(
    name: str, arguments: TakeArguments, makes_overrides: bool = False, earlier: Plan | None = None
) -> OpenedTake:
    """An `earlier` plan stands in for studio settings that are gone, and for a frame rate that nothing states."""
    if arguments.overrides and not arguments.overrides.is_dir() and not makes_overrides:
        raise MissingInput(f"--overrides {arguments.overrides} is not a folder: correct it, or make it with `mask`.")
    folder = find_take(name, arguments.root)
    studio = read_studio(folder, arguments.root)
    if earlier and not studio.files and (shared := sources_in(earlier.sources, SHARED)):
        notice(f"The studio settings are gone, so the run keeps what they gave: {' '.join(flags_of(shared))}.")
        studio = replace(studio, sources=replace(TakeSources(**shared), fps=earlier.fps))
    settings, outputs = resolve_arguments(arguments, studio.settings)
    options = _take_options(arguments, studio, settings)
    if earlier and not options.shared.fps:
        options = replace(options, shared=replace(options.shared, fps=earlier.fps))
    return OpenedTake(open_take(folder, options), settings, outputs, studio)


def configure_run(name: str, arguments: TakeArguments, job: Job = "train", runs_root: Path | None = None) -> RunConfig:
    """A run that is resumed keeps what it was told, and does without its footage if it is finished.

    `runs_root` holds the runs as the out root would, but does not move the mask overrides.
    """
    runs_root = runs_root or arguments.out_root

    def configure(kept: dict[str, Any], plan: Plan | None = None) -> RunConfig:
        given = replace(arguments, **kept)
        config = _run_config(open_named_take(name, given, earlier=plan), given)
        return replace(config, out_root=runs_root, kept_flags=flags_of(kept))

    if not (earlier := find_earlier_run(name, arguments, job, runs_root)):
        return configure({})
    kept = earlier.kept_sources(arguments)
    if "overrides" in kept and _has_copy(
        kept["overrides"], usual := arguments.out_root / earlier.plan.take / FOLDER_NAME
    ):
        kept["overrides"] = absolute(usual)
    try:
        config = configure(kept, earlier.plan)
        if len(config.take.rig.cameras) < 2:
            raise MissingInput(f"{config.take.folder} has only one usable camera: splats need at least two.")
    except UserError as error:
        if isinstance(error, MissingInput) and earlier.is_same_job and (found := _archived(earlier, name, arguments)):
            notice(f"The run goes on without its take, which is taken to be archived. {error}")
            return earlier.with_kept_outputs(found)
        if earlier.is_same_job and not arguments.overwrite:
            raise
        return configure({})  # what was kept may be another take's
    is_same_take = is_the_runs(config.take, earlier.folder)
    is_new = is_same_take is None and (arguments.overwrite or not earlier.is_same_job)
    if (
        is_new
        or (is_same_take is False and not arguments.redo)
        or absolute(config.folder_for(job)) != absolute(earlier.folder.path)
    ):
        return configure({})
    usual = absolute(arguments.out_root / config.take.name / FOLDER_NAME)
    for other in (config.take.folder / FOLDER_NAME, usual) if "overrides" in kept else ():
        if other != config.take.overrides and has_overrides(other):
            notice(f"The masks in {other} are not used, since this run's are in {kept['overrides']}: move them there.")
    # A copy under another name is still the run's take, and its files keep their names.
    return earlier.with_kept_outputs(replace(config, take=replace(config.take, name=earlier.plan.take)))


def _has_copy(overrides: Path, other: Path) -> bool:
    return all((other / path.relative_to(overrides)).is_file() for path in overrides.glob("*/*.png"))


def _archived(earlier: EarlierRun, name: str, arguments: TakeArguments) -> RunConfig | None:
    """None if the run needs the take, or if that is not just archived."""
    plan, folder = earlier.plan, absolute(Path(name))
    with suppress(MissingInput):
        folder = absolute(find_take(name, arguments.root))
    is_unfinished = set(plan.frames) - earlier.folder.records().keys() and not arguments.frames
    if is_unfinished or not earlier.has_all_of(arguments) or not earlier.could_be_from(folder):
        return None
    config = earlier.without_footage(arguments, folder)
    take = replace(config.take, fps=given_sources(arguments).fps or plan.fps)
    return replace(config, take=take, frames=arguments.frames, device=arguments.device, checks_calibration=True)


def configure_colmap_run(folder: Path, arguments: TakeArguments) -> RunConfig:
    settings, outputs = resolve_arguments(replace(arguments, colmap=False, keep_images=False))
    options = _take_options(arguments, NO_STUDIO, settings)
    take = apply_options(open_colmap(folder, options.reads_masks), options)
    config = _run_config(OpenedTake(take, settings, outputs, NO_STUDIO), arguments)
    run = RunFolder(config.folder_for("train"), take.name)
    return (
        EarlierRun(run, plan).with_kept_outputs(config) if (plan := run.plan()) and plan.take == take.name else config
    )


def _run_config(opened: OpenedTake, arguments: TakeArguments) -> RunConfig:
    take = opened.take
    resolve_mask_source(take, opened.settings.masks)  # raises if the take cannot be masked, before any folder is made
    # One spelling for each choice of cameras, so that a run resumes however it is typed.
    settings = opened.settings.model_copy(update={"skip_cameras": take.skipped, "only_cameras": ()})
    return RunConfig(
        take,
        settings,
        opened.outputs,
        out=arguments.out,
        out_root=arguments.out_root,
        frames=arguments.frames,
        device=arguments.device,
        overwrite=arguments.overwrite,
        redo=arguments.redo,
        sources=stored_sources(_take_options(arguments, opened.studio, settings), take),
        checks_calibration=arguments.calib_check,
    )


def locate_calibration(path: Path, arguments: TakeArguments) -> tuple[Path, str | None, StageHints]:
    """A calibration, its mapping and its stage, as `take` finds them. `path` is the calibration, or a take."""
    path = path if path.exists() or not arguments.root else find_take(str(path), arguments.root)
    # A file may lie in a take, beside the studio settings, or in a folder of calibrations beside those.
    places = [path] if path.is_dir() else [path, absolute(path).parent]
    studio = next((each for place in places if (each := read_studio(place, arguments.root)).files), NO_STUDIO)
    options = _take_options(arguments, studio, resolve_arguments(arguments, studio.settings)[0])
    if not (path.is_dir() and looks_like_take(path)):
        options = replace(options, given=replace(options.given, calibration=path))
    with suppress(MissingInput):  # a COLMAP folder; the reader names anything else
        found, mapping = calibration_of(path, options)
        return path if found == absolute(path) else found, mapping, options.hints
    return path, arguments.mapping, options.hints
