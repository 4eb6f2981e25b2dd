"""What sequences on disk share: looking up a frame, and the sidecar WAV."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.names import absolute
from volucap_gs.scene.sequence import Sound

Place = TypeVar("Place")


def look_up_frame(frame: float, places: Mapping[int, Place], path: Path) -> Place:
    if frame not in places:
        raise UserError(f"{path} has no frame {frame}: choose from {listed_ranges(places)}.")
    return places[int(frame)]


def sidecar_path(path: Path, is_folder: bool) -> Path:
    """Beside a folder, not in it: SuperSplat plays dropped files as a sequence only if all are frames."""
    whole = absolute(path)
    return whole.parent / f"{whole.name if is_folder else whole.stem}.wav"


def find_sidecar(path: Path, first_frame: int) -> Sound | None:
    sidecar = sidecar_path(path, path.is_dir())
    return Sound(sidecar, first_frame) if sidecar.is_file() else None
