"""Averages an image, its matte and its valid pixels down to any smaller size, in one pass."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

_SLIVER = 1e-6


def averaged(
    colour: NDArray, matte: NDArray, valid: NDArray, size: tuple[int, int]
) -> tuple[NDArray, NDArray, NDArray]:
    """Colour is weighed by the matte, so that the studio behind does not bleed into the subject's edge.

    A pixel is valid if all that it covers are. `size` is width and height.
    """
    shape = size[::-1]
    small = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint8), np.ones(shape, bool)
    rows = np.ascontiguousarray(colour).reshape(len(colour), -1)
    _average(rows, np.ascontiguousarray(matte), np.ascontiguousarray(valid).view(np.uint8), *small)
    return small


@njit(inline="always")
def _covered(index: int, ratio: float) -> range:
    return range(int(index * ratio + _SLIVER), math.ceil((index + 1) * ratio - _SLIVER))


@njit(inline="always")
def _share(index: int, ratio: float, source: int) -> np.float32:
    return np.float32((min(source + 1, (index + 1) * ratio) - max(source, index * ratio)) / ratio)


@njit(nogil=True, cache=True, fastmath=True)
def _add_row(colour: NDArray, matte: NDArray, share: np.float32, sums: tuple) -> None:
    red, green, blue, cover = sums
    for x in range(len(matte)):
        weight = share * np.float32(matte[x])
        red[x] += weight * np.float32(colour[3 * x])
        green[x] += weight * np.float32(colour[3 * x + 1])
        blue[x] += weight * np.float32(colour[3 * x + 2])
        cover[x] += weight


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _average(
    colour: NDArray, matte: NDArray, valid: NDArray, small_colour: NDArray, small_matte: NDArray, small_valid: NDArray
) -> None:
    (height, width), source_width = small_matte.shape, matte.shape[1]
    down, across = len(matte) / height, source_width / width
    sums, is_valid = np.empty((4, source_width), np.float32), np.empty(source_width, np.uint8)
    for y in range(height):
        sums[:], is_valid[:] = 0, 1
        for row in _covered(y, down):
            _add_row(colour[row], matte[row], _share(y, down, row), (sums[0], sums[1], sums[2], sums[3]))
            for column in range(source_width):
                is_valid[column] &= valid[row, column]
        for x in range(width):
            red = green = blue = cover = np.float32(0)
            all_valid = 1
            for each in _covered(x, across):
                at = np.uint64(each)
                all_valid &= is_valid[at]
                if sums[3, at]:
                    share = _share(x, across, each)
                    red, green = red + share * sums[0, at], green + share * sums[1, at]
                    blue, cover = blue + share * sums[2, at], cover + share * sums[3, at]
            small_valid[y, x] = all_valid
            if cover >= 0.5:
                small_matte[y, x] = min(int(cover + 0.5), 255)
                for channel, total in enumerate((red, green, blue)):
                    small_colour[y, x, channel] = min(int(total / cover + 0.5), 255)
