"""Whether a finished frame's PLY is as it was written, edited by the user, or damaged."""

from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.manifest import Ownership
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import FrameRecord
from volucap_gs.scene.splats import drawable

_MAX_ATTRIBUTE = 1e4  # no editor writes such a colour, log scale or quaternion; most random floats are larger or tiny


class PlyState(Enum):
    WHOLE = auto()
    UNTRACKED = auto()  # whole, but its track file is lost
    EDITED = auto()
    DAMAGED = auto()
    MISSING = auto()

    @property
    def is_readable(self) -> bool:
        return self not in (PlyState.DAMAGED, PlyState.MISSING)


@lru_cache(4096)
def _is_sound(path: Path, content: str | None) -> bool:
    """`content` is its checksum, for the cache."""
    try:
        splats = read_ply(path)
    except UserError:
        return False
    usable = drawable(splats)
    is_plausible = all(
        (np.abs(part) < _MAX_ATTRIBUTE).all() for part in (usable.sh, usable.log_scales, usable.quats_wxyz)
    )
    if len(usable) and is_plausible:
        distances = np.abs(usable.means - np.median(usable.means, 0)).max(1)
        is_plausible = bool(distances.max() <= _MAX_ATTRIBUTE * (np.median(distances) or np.inf))
    return len(usable) == len(splats) and is_plausible and bool(usable.quats_wxyz.any(1).all())


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def is_newer_than_record(folder: RunFolder, path: Path, frame: int) -> bool:
    return path.is_file() and path.stat().st_mtime > folder.record_time(frame)


def _looks_unchanged(folder: RunFolder, record: FrameRecord) -> bool:
    """By its size and time, which is all that version 1 offers. In a copy of the run, most PLYs may be newer."""
    path = folder.ply_path(record.frame)
    if not (record.ply and _has_size(path, record.ply.bytes)):
        return False
    if not is_newer_than_record(folder, path, record.frame):
        return True
    newer = [is_newer_than_record(folder, folder.ply_path(frame), frame) for frame in folder.record_numbers()]
    return sum(newer) > len(newer) / 2


def ply_state(folder: RunFolder, record: FrameRecord) -> PlyState:
    path, track, ply = folder.ply_path(record.frame), folder.track_path(record.frame), record.ply
    if not ply or folder.rewritten_path(record.frame, ply).exists() or not (content := folder.checksums.of(path)):
        return PlyState.MISSING
    if content == record.edit_checksum:
        return PlyState.EDITED
    if content == ply.checksum or (not ply.checksum and _looks_unchanged(folder, record) and _is_sound(path, content)):
        if record.track_checksum:
            has_track = folder.checksums.of(track) == record.track_checksum
        else:
            has_track = not record.track_bytes or _has_size(track, record.track_bytes)
        return PlyState.WHOLE if has_track else PlyState.UNTRACKED
    if folder.manifest(record.frame).ownership(path) is Ownership.OURS:  # a killed command was replacing the frame
        return PlyState.MISSING
    return PlyState.EDITED if _is_sound(path, content) else PlyState.DAMAGED


def edit_notice(path: Path) -> str:
    return f"{path} has changed since it was written, and is used as your edit. If it is none, delete it and run take."
