"""From a command's arguments to an opened take and its `RunConfig`."""

from dataclasses import dataclass, replace
from pathlib import Path

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import Outputs, Settings, resolve_arguments
from volucap_gs.config.studio import NO_STUDIO, Studio, given_sources, read_studio
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.takes.folder import apply_options, open_take
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.io.takes.search import find_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.scene.take import Take
from volucap_gs.sequences.run_dataset import stored_sources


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


def open_named_take(name: str, arguments: TakeArguments, makes_overrides: bool = False) -> OpenedTake:
    if arguments.overrides and not arguments.overrides.is_dir() and not makes_overrides:
        raise UserError(f"--overrides {arguments.overrides} is not a folder: correct it, or make it with `mask`.")
    folder = find_take(name, arguments.root)
    studio = read_studio(folder, arguments.root)
    settings, outputs = resolve_arguments(arguments, studio.settings)
    return OpenedTake(open_take(folder, _take_options(arguments, studio, settings)), settings, outputs, studio)


def configure_run(name: str, arguments: TakeArguments) -> RunConfig:
    return _run_config(open_named_take(name, arguments), arguments)


def configure_colmap_run(folder: Path, arguments: TakeArguments) -> RunConfig:
    settings, outputs = resolve_arguments(replace(arguments, colmap=False, keep_images=False))
    options = _take_options(arguments, NO_STUDIO, settings)
    take = apply_options(open_colmap(folder, options.reads_masks), options)
    return _run_config(OpenedTake(take, settings, outputs, NO_STUDIO), arguments)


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
        sources=stored_sources(_take_options(arguments, opened.studio, settings), take),
        checks_calibration=arguments.calib_check,
    )
