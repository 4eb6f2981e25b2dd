"""From a command's flags to a request. Flags are plain values by name, so that a worker can be sent them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from volucap_gs.config.settings import Outputs, Settings, resolve
from volucap_gs.config.studio import Studio, read_studio, typed_sources
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.mask_sources import chosen_source
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.io.takes.search import find_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.scene.take import Take
from volucap_gs.sequences.run_dataset import stored_sources

Flags = Mapping[str, Any]


@dataclass(frozen=True)
class Opened:
    take: Take
    settings: Settings
    outputs: Outputs
    studio: Studio


def resolved_flags(flags: Flags, studio: Studio | None = None) -> tuple[Settings, Outputs]:
    names = *Settings.model_fields, *Outputs.model_fields
    return resolve(flags.get("profile"), {name: flags.get(name) for name in names}, studio.settings if studio else None)


def _path(flags: Flags, name: str) -> Path | None:
    return Path(flags[name]) if flags.get(name) else None


def take_options(flags: Flags, studio: Studio, settings: Settings) -> TakeOptions:
    return replace(
        settings.take_options(),
        given=typed_sources(flags),
        shared=studio.sources,
        overrides=_path(flags, "overrides"),
        out_root=_path(flags, "out_root"),
    )


def open_named(name: str, root: Path | None, flags: Flags, makes_overrides: bool = False) -> Opened:
    if (overrides := _path(flags, "overrides")) and not overrides.is_dir() and not makes_overrides:
        raise UserError(f"--overrides {overrides} is not a folder: correct it, or make it with `mask`.")
    folder = find_take(name, root)
    studio = read_studio(folder, root)
    settings, outputs = resolved_flags(flags, studio)
    return Opened(open_take(folder, take_options(flags, studio, settings)), settings, outputs, studio)


def opened_take(name: str, root: Path | None, flags: Flags) -> Take:
    """`flags` need hold only those that the command has."""
    return open_named(name, root, flags).take


def request_for(opened: Opened, flags: Flags) -> RunConfig:
    take = opened.take
    chosen_source(take, opened.settings.masks)  # a take that cannot be masked should leave no folder behind
    out, out_root, device = _path(flags, "out"), Path(flags["out_root"]), flags.get("device", "auto")
    # One spelling for each choice of cameras, so that a run resumes however it is typed.
    settings = opened.settings.model_copy(update={"skip_cameras": take.skipped, "only_cameras": ()})
    given = settings, opened.outputs, out, out_root, flags.get("frames"), device, flags["overwrite"]
    sources = stored_sources(take_options(flags, opened.studio, settings), take)
    return RunConfig(take, *given, sources=sources, checks_calibration=bool(flags.get("calib_check")))
