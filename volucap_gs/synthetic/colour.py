"""sRGB and linear light. Everything is mixed in linear light, as it is in a camera."""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.srgb import decode_srgb, encode_srgb


def to_linear(levels: NDArray) -> NDArray:
    """From sRGB levels of 0 to 255."""
    return decode_srgb(np.asarray(levels, np.float32) / 255)


def to_srgb(light: NDArray) -> NDArray:
    return np.rint(encode_srgb(np.clip(light, 0, 1)) * 255).astype(np.uint8)


def dye(hex_code: str) -> NDArray:
    return to_linear(np.frombuffer(bytes.fromhex(hex_code), np.uint8))
