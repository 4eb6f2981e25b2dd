"""Takes the studio's colour out of a matte's soft edge, where there is no plate to say what lies behind."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_REACH = 2
_TRUST = (np.arange(256) / 255) ** 20  # in a pixel's colour, by its matte; float32 would round the faintest to 0


@njit(nogil=True, cache=True)
def despill(colour: NDArray, matte: NDArray) -> None:
    """Each partly covered pixel of `colour` [3, H, W] becomes the mean of the best covered ones round it."""
    height, width = matte.shape
    for y in range(height):
        for x in range(width):
            if matte[y, x] == 0 or matte[y, x] == 255:
                continue
            red = green = blue = total = 0.0
            for row in range(max(0, y - _REACH), min(height, y + _REACH + 1)):
                for column in range(max(0, x - _REACH), min(width, x + _REACH + 1)):
                    weight = _TRUST[matte[row, column]] / (0.25 + (row - y) ** 2 + (column - x) ** 2) ** 2
                    red, green = red + weight * colour[0, row, column], green + weight * colour[1, row, column]
                    blue, total = blue + weight * colour[2, row, column], total + weight
            for channel, level in enumerate((red, green, blue)):
                colour[channel, y, x] = int(level / total + 0.5)
