"""A view's mask on the sensor's own distorted pixels: resizing it, storing it, and drawing it over the image."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import zstandard
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import as_levels
from volucap_gs.scene.view import MATTE_THRESHOLD

MAX_GENERATED_SIDE = 2048  # masks are generated on images that are halved until they fit this
_MISSING_COLOUR, _EXTRA_COLOUR, _EDGE_COLOUR = (0, 200, 255), (255, 40, 40), (80, 255, 80)
_OVERLAY_OPACITY = 0.55


def generated_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The size at which to generate the mask of an image that will be used at `long_side`."""
    longest, halvings = max(width, height), 0
    while longest >> halvings > MAX_GENERATED_SIDE or longest >> halvings >= 2 * long_side:
        halvings += 1
    return max(1, width >> halvings), max(1, height >> halvings)


def resize_to(image: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Resized to `shape`: bilinear when enlarging, area-averaged when shrinking."""
    height, width = shape[:2]
    if image.shape[:2] == (height, width):
        return image
    if width > image.shape[1]:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    while image.shape[1] >= 2 * width and not any(side % 2 for side in image.shape[:2]):  # OpenCV's quick case
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def resize_region(mask: NDArray, shape: tuple[int, ...]) -> NDArray:
    """A bool or uint8 mask, resized and thresholded."""
    return resize_to(as_levels(mask) if mask.dtype == bool else mask, shape) >= MATTE_THRESHOLD


@dataclass(frozen=True, eq=False)
class Matte:
    """Stored compressed: a 6K frame's masks would otherwise take a gigabyte."""

    packed: bytes
    shape: tuple[int, ...]
    unknown: NDArray | None = None  # uint8, at any size: the trimap's unknown region, left by a repair

    @classmethod
    def of(cls, levels: NDArray) -> Self:
        """From [H, W] uint8: 0 is background and 255 is subject."""
        return cls(zstandard.compress(np.ascontiguousarray(levels).data, 1), levels.shape)

    def levels(self) -> NDArray:
        levels = np.empty(self.shape, np.uint8)  # NumPy's huge pages make this several times quicker than `bytes`
        zstandard.ZstdDecompressor().stream_reader(self.packed).readinto(levels.data)
        return levels

    def repaired(self, added: NDArray, erased: NDArray, unknown: NDArray) -> Self:
        """Each region is uint8, at any size."""
        levels = np.maximum(np.minimum(self.levels(), ~resize_to(erased, self.shape)), resize_to(added, self.shape))
        return replace(self.of(levels), unknown=unknown if unknown.any() else None)


def draw_overlay(
    image: NDArray, matte: NDArray, missing: NDArray | None = None, extra: NDArray | None = None
) -> NDArray:
    """The image with the mask's edge and its faults drawn in. Each is uint8, at any size."""
    overlay = image.copy()
    for region, colour in ((missing, _MISSING_COLOUR), (extra, _EXTRA_COLOUR)):
        if region is not None:
            inside = resize_region(region, image.shape)
            overlay[inside] = (1 - _OVERLAY_OPACITY) * overlay[inside] + _OVERLAY_OPACITY * np.array(colour)
    solid = resize_region(matte, image.shape).view(np.uint8)
    cv2.drawContours(overlay, cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, _EDGE_COLOUR, 1)
    return overlay
