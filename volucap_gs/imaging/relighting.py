"""A full-size plate under a coarse map of gains, in one pass."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

GAIN_STEPS = 200  # to a gain of 1, in uint8


def relit_or_own(plate: NDArray, gain: NDArray, own: NDArray, is_own: NDArray) -> NDArray:
    """`plate` times `gain`, but `own` where `is_own`. The gain and the region span it at one coarse size."""
    size = plate.shape[1], len(gain)
    # Stretched across only, which leaves loops that run in vectors.
    gains = cv2.resize(cv2.convertScaleAbs(gain, alpha=GAIN_STEPS), size, interpolation=cv2.INTER_LINEAR)
    region = cv2.resize(is_own.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    out, region = np.empty(plate.shape, np.uint8), cv2.merge([region] * 3)
    _relight(*(each.reshape(len(each), -1) for each in (plate, gains, own, region, out)))
    return out


@njit(nogil=True, cache=True)
def _relight(plate: NDArray, gains: NDArray, own: NDArray, region: NDArray, out: NDArray) -> None:
    for y in range(len(out)):
        place = (y + 0.5) * len(gains) / len(out)
        between = min(max(place - 0.5, 0), len(gains) - 1)
        above, below = gains[int(between)], gains[min(int(between) + 1, len(gains) - 1)]
        lower = np.float32(between % 1 / GAIN_STEPS)
        upper, row, kept, is_kept = np.float32(1 / GAIN_STEPS) - lower, out[y], own[y], region[int(place)]
        behind = np.ascontiguousarray(plate[y])
        for x in range(len(row)):
            level = np.float32(behind[x]) * (upper * np.float32(above[x]) + lower * np.float32(below[x]))
            relit, photographed = np.uint8(min(np.int32(level + np.float32(0.5)), np.int32(255))), kept[x]
            row[x] = photographed if is_kept[x] else relit
