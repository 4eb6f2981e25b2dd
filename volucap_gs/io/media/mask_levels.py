"""The many ways to store a mask's values, brought to 0..255."""

import cv2
import numpy as np
from numpy.typing import NDArray

RINGING_LEVELS = 64  # how far JPEG overshoots beside a hard edge, at ordinary qualities


def full_range(levels: NDArray) -> NDArray:
    """[H, W] of any depth to uint8. A mask with one level above zero is binary, whatever that level is."""
    if levels.dtype.kind == "f":
        levels = np.nan_to_num(levels)
    peak = levels.max()
    if levels.dtype == np.uint8 and peak == 255:
        return levels
    subject = levels > 0
    if np.count_nonzero(levels == peak) == np.count_nonzero(subject):
        return subject.astype(np.uint8) * np.uint8(255)
    if levels.dtype == np.uint8:
        return levels
    white = 1 if peak <= 1 else 255 if peak <= 255 else 65535
    return np.rint(np.clip(levels * np.float32(255 / white), 0, 255)).astype(np.uint8)


def without_ringing(levels: NDArray) -> NDArray:
    """A JPEG's near-black and near-white made exact; the values between them are kept."""
    table = np.arange(256, dtype=np.uint8)
    table[:RINGING_LEVELS], table[-RINGING_LEVELS:] = 0, 255
    return cv2.LUT(levels, table)
