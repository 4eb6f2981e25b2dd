"""The keys of a glTF animation, and their values at any time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation, Slerp

from volucap_gs.io.skeletons.animation import usual_rate

SPARSE_KEYS_FPS = 30.0


class Channel(NamedTuple):
    seconds: NDArray  # [keys], ascending
    values: NDArray  # [keys, 3 or 4]; a cubic spline has an in-tangent, a value and an out-tangent for each key
    interpolation: str

    @property
    def keys(self) -> NDArray:
        values = self.values[1::3] if self.interpolation == "CUBICSPLINE" else self.values
        return values.reshape(len(self.seconds), self.values.shape[1])

    @property
    def varies(self) -> bool:
        return not np.allclose(self.keys, self.keys[0], atol=1e-4)

    def at(self, seconds: NDArray) -> NDArray:
        """The first and last keys hold. Quaternions are xyzw, and may need normalising."""
        keys, seconds = self.keys, seconds.clip(self.seconds[0], self.seconds[-1])
        if self.interpolation == "STEP" or len(keys) == 1:
            return keys[np.searchsorted(self.seconds, seconds + 2e-4, "right") - 1]  # times are rounded to float32
        if self.interpolation == "CUBICSPLINE":
            return self._spline(seconds)
        if keys.shape[1] == 4:
            times, firsts = np.unique(self.seconds, return_index=True)
            return Slerp(times, Rotation.from_quat(keys[firsts]))(seconds).as_quat()
        return np.stack([np.interp(seconds, self.seconds, column) for column in keys.T], 1)

    def _spline(self, seconds: NDArray) -> NDArray:
        after = np.searchsorted(self.seconds, seconds).clip(1, len(self.seconds) - 1)
        span = (self.seconds[after] - self.seconds[after - 1])[:, None]
        part = (seconds - self.seconds[after - 1])[:, None] / span
        start, leaving, arriving, end = (self.values[3 * after + shift] for shift in (-2, -1, 0, 1))
        tangents = span * part * (1 - part) * ((1 - part) * leaving - part * arriving)
        return start + part**2 * (3 - 2 * part) * (end - start) + tangents


def key_rate(channels: Sequence[Channel]) -> float:
    """glTF has no frame rate. Baked keys lie on a grid that shows it, even where an exporter has dropped some."""
    gaps = np.diff(np.unique(max((channel.seconds for channel in channels), key=len)))
    if not len(gaps):
        return SPARSE_KEYS_FPS
    steps = np.round(gaps / gaps.min())
    rate = float(steps.sum() / gaps.sum())
    return usual_rate(rate) if 9.9 < rate < 1001 and np.allclose(gaps * rate, steps, atol=0.05) else SPARSE_KEYS_FPS
