"""Images whose size differs from the calibrated one: scaled copies, and video coders' padding."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
from numpy.typing import NDArray

from volucap_gs.core.listing import listed
from volucap_gs.core.notices import Note
from volucap_gs.geometry.lens import Lens
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.scene.camera import Camera

_BLOCK = 16  # video coders pad an image to whole blocks, on the right and at the bottom
_MIN_PADDED_SIDE = 512  # a smaller image is not assumed to be padded: part of a block is too much of it


def is_scaled(lens: Lens, size: tuple[int, int]) -> bool:
    """Whether this size has the calibrated aspect ratio, give or take rounding."""
    width, height = size
    return abs(width * lens.height - height * lens.width) <= max(lens.width, lens.height, width, height)


def _is_padded(lens: Lens, size: tuple[int, int]) -> bool:
    sides = [sorted(pair) for pair in zip((lens.width, lens.height), size, strict=True)]
    return all(
        short == long or (short >= _MIN_PADDED_SIDE and short + -short % _BLOCK == long) for short, long in sides
    )


def fitted_lens(lens: Lens, size: tuple[int, int], path: Path) -> Lens:
    """The lens at an image's own size."""
    width, height = size
    if is_scaled(lens, size):
        return lens.resized(width, height)
    if _is_padded(lens, size):
        return lens.cropped(0, 0, width, height)
    fault = "width and height are swapped" if (width > height) != (lens.width > lens.height) else "another shape"
    raise UnreadableImage(
        f"{path} is {width}x{height} but should be {lens.width}x{lens.height} or a scaled copy ({fault}): "
        "export it unrotated and uncropped."
    )


def with_padding_of(lens: Lens, pixels: NDArray) -> NDArray:
    """Crops or pads a mask or plate that `fitted_lens` accepts, so that it spans the same area as its image."""
    height, width = pixels.shape[:2]
    if is_scaled(lens, (width, height)):
        return pixels
    bottom, right = max(0, lens.height - height), max(0, lens.width - width)
    return cv2.copyMakeBorder(pixels[: lens.height, : lens.width], 0, bottom, 0, right, cv2.BORDER_REPLICATE)


def size_warnings(calibrated: Sequence[Camera], fitted: Mapping[str, Camera]) -> list[str]:
    changed = [(each, fitted[each.name].lens) for each in calibrated if fitted.get(each.name, each).lens != each.lens]
    scaled = [camera.name for camera, lens in changed if is_scaled(camera.lens, (lens.width, lens.height))]
    warnings = [f"The images of {listed(scaled)} are not the calibrated size: the lenses are scaled to fit."]
    warnings = warnings[: len(scaled)] + [
        f"{camera.name} is {lens.width}x{lens.height} but calibrated at {camera.lens.width}x{camera.lens.height}: "
        "the difference is taken for a video coder's padding, on the right or at the bottom."
        for camera, lens in changed
        if camera.name not in scaled
    ]
    return list(map(Note, warnings))
