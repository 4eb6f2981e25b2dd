"""Reads a mask, however it is stored, as levels from 0 for the background to 255 for the subject."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from volucap_gs.io.media.images import (
    UnreadableImage,
    float_size,
    forced_orientation,
    is_large,
    open_image,
    read_float,
    undo_orientation,
)
from volucap_gs.scene.take import ImageFiles

_SAMPLE_STEP = 4
_MIN_BINARY_FRACTION = 0.9  # the rest is a mask's soft edge
_RINGING_LEVELS = 64  # how far JPEG overshoots beside a hard edge, at ordinary qualities
_SAMPLED_SIDE = 500
_MAX_CLASSES = 40  # a soft edge has more levels than this, or else no flat areas
_MIN_FLAT_FRACTION = 0.5
_MIN_CHROMA, _MIN_COLOUR = 48, 28  # levels; the second allows for a lossy format's ringing


def read_matte(files: ImageFiles) -> NDArray:
    """[H, W] uint8 at the file's own size and in its stored orientation."""
    if float_size(files.mask or files.image):
        colour, alpha = read_float(files.mask or files.image)
        uses_alpha = alpha is not None and (not files.mask or alpha.min() < 1)
        return _to_full_range(_required(alpha, files) if uses_alpha or not files.mask else colour.max(2))
    # Pillow finds the alpha of palette, TIFF and grey files, and keeps libpng's warnings off the terminal.
    with open_image(files.mask or files.image) as image:
        if files.mask and image.format == "PNG" and is_large(image):
            from volucap_gs.io.media.png_masks import read_plain_mask  # numba is slow to import

            plain = read_plain_mask(files.mask)
            if plain is not None and (image.mode != "RGB" or _is_mostly_white(_sampled(plain))):
                return _to_full_range(plain)
        orientation, alpha = forced_orientation(image), _alpha(image)
        if files.mask is None:
            matte = _to_full_range(_required(alpha, files))
        elif alpha is not None and alpha.min() < 255:
            matte = _to_full_range(alpha)
            if _is_white_on_black(image):  # an eraser has made part of it transparent
                matte = np.minimum(matte, _to_full_range(_brightness(image)))
        elif image.mode == "P":
            matte = _palette_matte(image)
        elif image.mode in ("RGB", "RGBA"):
            matte = colour_matte(np.asarray(image)[..., :3], image.format == "JPEG")
        else:
            matte = (remove_ringing if image.format == "JPEG" else _to_full_range)(_brightness(image))
    return undo_orientation(matte, orientation)


def has_transparency(path: Path) -> bool:
    """Many tools write an alpha channel that is fully opaque."""
    with suppress(UnreadableImage):
        if float_size(path):
            return (alpha := read_float(path)[1]) is not None and bool(alpha.min() < 1)
        with open_image(path) as image:
            return (alpha := _alpha(image)) is not None and bool(alpha.min() < 255)
    return False


def colour_matte(pixels: NDArray, is_lossy: bool) -> NDArray:
    """From [H, W, 3] uint8. Every flat colour is the subject, however dark; grey keeps its soft edge."""
    red, green, blue = cv2.split(pixels)
    levels, sample = cv2.max(cv2.max(red, green), blue), _sampled(pixels)
    if (np.ptp(sample, axis=2) >= _MIN_CHROMA).any() and not _is_mostly_white(sample.max(2)):
        return as_binary(levels > _MIN_COLOUR * is_lossy)
    return remove_ringing(levels) if is_lossy else _to_full_range(levels)


def as_binary(is_subject: NDArray) -> NDArray:
    return is_subject.astype(np.uint8) * np.uint8(255)


def _required(alpha: NDArray | None, files: ImageFiles) -> NDArray:
    if alpha is None:
        raise UnreadableImage(f"{files.image} has no alpha channel and no mask: add a mask for it.")
    return alpha


def _sampled(pixels: NDArray, down: int = 0, across: int = 0) -> NDArray:
    """A sparse grid, or the pixels beside its points."""
    step, (height, width) = max(1, max(pixels.shape[:2]) // _SAMPLED_SIDE), pixels.shape[:2]
    return pixels[down : height - 1 + down : step, across : width - 1 + across : step]


def _is_mostly_white(levels: NDArray) -> bool:
    white = np.count_nonzero(levels >= 255 - _MIN_COLOUR)
    return bool(white >= _MIN_BINARY_FRACTION * np.count_nonzero(levels > _MIN_COLOUR))


def _holds_classes(levels: NDArray) -> bool:
    """Whether its levels are class numbers, which cover areas. A soft edge's levels lie on slopes."""
    here, below, beside = _sampled(levels), _sampled(levels, 1, 0), _sampled(levels, 0, 1)
    present = np.unique(here[here > 0])
    if not 1 < len(present) <= _MAX_CLASSES:
        return False
    is_lower = (here > 0) & (here < present[-1])
    if np.mean((here == below)[is_lower] & (here == beside)[is_lower]) < _MIN_FLAT_FRACTION:
        return False
    # A trimap's one grey is a band that keeps the white from the background.
    touches = any(((here == 0) & (other == 255) | (here == 255) & (other == 0)).any() for other in (below, beside))
    return touches or present.tolist() not in ([127, 255], [128, 255])


def _palette_matte(image: Image.Image) -> NDArray:
    """Black is the background. In a palette of colours without it, that is index 0."""
    indices, pixels = np.asarray(image), np.asarray(image.convert("RGB"))
    if pixels.any(2).all() and np.ptp(_sampled(pixels), axis=2).any():
        return as_binary(indices > 0)
    return colour_matte(pixels, False)


def _alpha(image: Image.Image) -> NDArray | None:
    if not image.has_transparency_data:
        return None
    return np.array((image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A"))


def _brightness(image: Image.Image) -> NDArray:
    """The brightest channel, so that a mask painted in red is as solid as a white one."""
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        return np.array(image)
    if image.mode == "1":
        return np.array(image.convert("L"))
    red, green, blue = (np.asarray(channel) for channel in image.convert("RGB").split())
    return np.maximum(np.maximum(red, green), blue)


def _to_full_range(levels: NDArray) -> NDArray:
    """[H, W] of any depth to uint8. A mask with one level above zero is binary, whatever that level is."""
    if levels.dtype.kind == "f":
        levels = np.nan_to_num(levels)
    if levels.dtype.kind != "f" and _holds_classes(levels):
        return as_binary(levels > 0)
    peak = levels.max()
    if levels.dtype == np.uint8 and peak == 255:
        return levels
    subject = levels > 0
    if np.count_nonzero(levels == peak) == np.count_nonzero(subject):
        return as_binary(subject)
    if levels.dtype == np.uint8:
        return levels
    white = 1 if peak <= 1 else 255 if peak <= 255 else 65535
    return np.rint(np.clip(levels * np.float32(255 / white), 0, 255)).astype(np.uint8)


def remove_ringing(levels: NDArray) -> NDArray:
    """Snaps a JPEG mask's near-black and near-white values to 0 and 255, and keeps those between."""
    table = np.arange(256, dtype=np.uint8)
    table[:_RINGING_LEVELS], table[-_RINGING_LEVELS:] = 0, 255
    return cv2.LUT(levels, table)


def _is_white_on_black(image: Image.Image) -> bool:
    """Whether its opaque part is a mask already, and not a cut-out photograph or a shape of one colour."""
    sample = image.resize([-(-side // _SAMPLE_STEP) for side in image.size], Image.Resampling.NEAREST)
    levels = _to_full_range(_brightness(sample))[_alpha(sample) == 255]
    black, white = np.count_nonzero(levels == 0), np.count_nonzero(levels == 255)
    return bool(black and white and black + white > _MIN_BINARY_FRACTION * levels.size)
