"""sRGB's transfer function, with white at 1. Values outside 0 to 1 are not clipped."""

import numpy as np
from numpy.typing import NDArray


def decode_srgb(encoded: NDArray) -> NDArray:
    return np.where(encoded <= 0.04045, encoded / 12.92, ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4)


def encode_srgb(linear: NDArray) -> NDArray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055)
