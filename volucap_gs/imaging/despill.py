"""Removes the background's colour from a matte's soft edge, for views that have no clean plate."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_RADIUS = 2
_WEIGHTS = (np.arange(256) / 255) ** 20  # of a pixel's colour, by its matte; float32 would round the faintest to 0


@njit(nogil=True, cache=True)
def despill(colour: NDArray, matte: NDArray) -> None:
    """In place, each partly covered pixel of `colour` [3, H, W] becomes the mean of its most opaque neighbours."""
    height, width = matte.shape
    for y in range(height):
        for x in range(width):
            if matte[y, x] == 0 or matte[y, x] == 255:
                continue
            red = green = blue = total = 0.0
            for row in range(max(0, y - _RADIUS), min(height, y + _RADIUS + 1)):
                for column in range(max(0, x - _RADIUS), min(width, x + _RADIUS + 1)):
                    weight = _WEIGHTS[matte[row, column]] / (0.25 + (row - y) ** 2 + (column - x) ** 2) ** 2
                    red, green = red + weight * colour[0, row, column], green + weight * colour[1, row, column]
                    blue, total = blue + weight * colour[2, row, column], total + weight
            for channel, level in enumerate((red, green, blue)):
                colour[channel, y, x] = int(level / total + 0.5)
