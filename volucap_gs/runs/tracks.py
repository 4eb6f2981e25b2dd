"""A frame's track file: its splats' ids and velocities, in the rows of its PLY."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.runs.records import VERSION
from volucap_gs.scene.splats import Splats

VELOCITY_TYPE = np.float16
_CROPPED = "offstage."


class Track(NamedTuple):
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], on the stage, per frame number, forward in time
    # What a crop cut from the PLY, in the last rows of the two above. The next frame's images still show it.
    cropped: Splats | None = None

    @property
    def ply_ids(self) -> NDArray:
        return self.ids[: len(self.ids) - len(self.cropped or ())]


def write_track(path: Path, track: Track) -> None:
    arrays = {"version": np.array([VERSION]), "ids": track.ids, "velocities": track.velocities.astype(VELOCITY_TYPE)}
    if track.cropped:
        arrays |= {_CROPPED + name: np.ascontiguousarray(part) for name, part in vars(track.cropped).items()}
    path.write_bytes(safetensors.numpy.save(arrays))


def read_track(path: Path) -> Track:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        parts = {name.removeprefix(_CROPPED): part for name, part in arrays.items() if name.startswith(_CROPPED)}
        return Track(arrays["ids"], arrays["velocities"].astype(np.float32), Splats(**parts) if parts else None)
    except (safetensors.SafetensorError, KeyError):
        raise UserError(f"{path} is damaged: delete it, and run take again to redo its frame.") from None
