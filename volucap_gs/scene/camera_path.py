"""A virtual camera's path, interpolated between keyframes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from volucap_gs.scene.viewpoint import Viewpoint


class Keyframe(NamedTuple):
    seconds: float
    viewpoint: Viewpoint
    frame: float | None = None  # the take's frame, if the path also controls playback


class CameraPath:
    """Keys are in time order. Cylindrical coordinates about their mean target keep the path out of the subject."""

    def __init__(self, keys: Sequence[Keyframe]) -> None:
        self.keys, self.seconds = keys, keys[-1].seconds
        self.steers_time = keys[0].frame is not None
        self._times = [key.seconds for key in keys]
        targets = np.array([key.viewpoint.look_at for key in keys])
        self._pivot = targets.mean(0)
        x, y, z = (np.array([key.viewpoint.position for key in keys]) - self._pivot).T
        fovs = [key.viewpoint.fov for key in keys]
        values = np.column_stack([np.unwrap(np.arctan2(x, z)), np.hypot(x, z), y, fovs, targets])
        # PCHIP never overshoots: between two equal keys the camera stands still.
        self._curve = PchipInterpolator(self._times, values) if len(keys) > 1 else None

    def at(self, seconds: float) -> Viewpoint:
        if self._curve is None:
            return self.keys[0].viewpoint
        angle, radius, height, fov, *target = self._curve(np.clip(seconds, self._times[0], self._times[-1]))
        offset = np.array([radius * np.sin(angle), height, radius * np.cos(angle)])
        return Viewpoint(self._pivot + offset, np.array(target), float(fov))

    def frame_at(self, seconds: float) -> float:
        return float(np.interp(seconds, self._times, np.array([key.frame for key in self.keys], float)))
