"""sRGB and linear light. Everything is mixed in linear light, as it is in a camera."""

import numpy as np
from numpy.typing import NDArray


def to_linear(levels: NDArray) -> NDArray:
    """From sRGB levels of 0 to 255."""
    encoded = np.asarray(levels, np.float32) / 255
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def to_srgb(light: NDArray) -> NDArray:
    light = np.clip(light, 0, 1)
    encoded = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)


def dye(hex_code: str) -> NDArray:
    return to_linear(np.frombuffer(bytes.fromhex(hex_code), np.uint8))
