"""A field's dimensions, shared by training and by reading."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

CHANNELS = 16  # of a plane: one vector of the CPU kernels
HIDDEN = 32  # the MLP's width
SPACE_PLANES = {"xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}  # each [first axis, second axis, CHANNELS]
TIME_PLANES = {"xt": 0, "yt": 1, "zt": 2}  # each [time, axis, CHANNELS]
PLANES = *SPACE_PLANES, *TIME_PLANES
# The position, log scale, opacity logit and SH DC are added; (1, 0, 0, 0) plus the rotation rotates the splat.
HEADS = {"position": 3, "rotation": 4, "scale": 3, "opacity": 1, "colour": 3}
ROWS_PER_GAP = 4  # of a time plane, from one trained frame to the next


def row_times(frames: Sequence[int]) -> NDArray:
    steps = np.arange((len(frames) - 1) * ROWS_PER_GAP + 1) / ROWS_PER_GAP
    return np.interp(steps, np.arange(len(frames)), frames)


def spline_weights(knots: Sequence[float] | NDArray, times: NDArray, degree: int = 3) -> NDArray:
    """[times, knots]: how values at the knots mix at each time."""
    spline = make_interp_spline(knots, np.eye(len(knots)), min(degree, len(knots) - 1))
    return spline(times).astype(np.float32)
