"""What a tracked frame stores beside its PLY, row for row."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.runs.records import VERSION
from volucap_gs.scene.splats import Splats

_OFFSTAGE = "offstage."


class Track(NamedTuple):
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], on the stage, for each frame of the take's own forward time
    # What a crop cut from the PLY, in the last rows of the two above. The next frame's images still show it.
    offstage: Splats | None = None


def write_track(path: Path, track: Track) -> None:
    arrays = {"version": np.array([VERSION]), "ids": track.ids, "velocities": track.velocities.astype(np.float16)}
    if track.offstage:
        arrays |= {_OFFSTAGE + name: np.ascontiguousarray(part) for name, part in vars(track.offstage).items()}
    path.write_bytes(safetensors.numpy.save(arrays))


def read_whole_track(path: Path) -> Track:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        parts = {name.removeprefix(_OFFSTAGE): part for name, part in arrays.items() if name.startswith(_OFFSTAGE)}
        return Track(arrays["ids"], arrays["velocities"].astype(np.float32), Splats(**parts) if parts else None)
    except (safetensors.SafetensorError, KeyError):
        raise UserError(f"{path} is damaged: delete it, and run take again to redo its frame.") from None


def read_track(path: Path) -> tuple[NDArray, NDArray]:
    """The ids and velocities of the PLY's rows."""
    ids, velocities, offstage = read_whole_track(path)
    count = len(ids) - len(offstage or ())
    return ids[:count], velocities[:count]
