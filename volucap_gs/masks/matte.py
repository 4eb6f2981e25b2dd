"""A view's final mask, on the sensor's own distorted pixels."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import zstandard
from numpy.typing import NDArray

MADE_SIDE = 2048  # masks are made on images halved until they fit this


def made_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The size at which to make the mask of an image that will be used at `long_side`."""
    longest, halvings = max(width, height), 0
    while longest >> halvings > MADE_SIDE or longest >> halvings >= 2 * long_side:
        halvings += 1
    return max(1, width >> halvings), max(1, height >> halvings)


def fitted(image: NDArray, shape: tuple[int, ...]) -> NDArray:
    """The same field of view on `shape` pixels."""
    height, width = shape[:2]
    if image.shape[:2] == (height, width):
        return image
    if width > image.shape[1]:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    while image.shape[1] >= 2 * width and not any(side % 2 for side in image.shape[:2]):  # OpenCV's quick case
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True, eq=False)
class Matte:
    """Kept compressed: a 6K frame's masks would otherwise take a gigabyte."""

    packed: bytes
    shape: tuple[int, ...]
    unknown: NDArray | None = None  # uint8, at any size: where a repair leaves the edge in doubt

    @classmethod
    def of(cls, levels: NDArray) -> Self:
        """From [H, W] uint8: 0 is background and 255 is subject."""
        return cls(zstandard.compress(np.ascontiguousarray(levels).data, 1), levels.shape)

    def levels(self) -> NDArray:
        levels = np.empty(self.shape, np.uint8)  # NumPy's large pages make this several times quicker than `bytes`
        zstandard.ZstdDecompressor().stream_reader(self.packed).readinto(levels.data)
        return levels

    def repaired(self, added: NDArray, erased: NDArray, unknown: NDArray) -> Self:
        """Each region is uint8, at any size."""
        levels = np.maximum(np.minimum(self.levels(), ~fitted(erased, self.shape)), fitted(added, self.shape))
        return replace(self.of(levels), unknown=unknown if unknown.any() else None)
