"""Brings linear, wide-gamut and HDR pixels to the 8-bit sRGB that splats are trained in."""

import io
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from volucap_gs.imaging.srgb import decode_srgb, encode_srgb

PQ, HLG, BT2020 = 16, 18, 9  # a video's transfer characteristics and primaries, as ITU-T H.273 numbers them
# Of red and blue, by matrix.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
_BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_PQ_WHITE_NITS, _HLG_WHITE = 203, 0.265  # diffuse white, after ITU-R BT.2408
_BAND_ROWS = 32
_SRGB_TOLERANCE = 2  # levels; sRGB's many profiles differ this little


@cache
def _srgb_table() -> NDArray:
    return np.rint(255 * encode_srgb(np.linspace(0, 1, 2**16))).astype(np.uint8)


def srgb_from_linear(linear: NDArray) -> NDArray:
    """1 is white, and what is brighter is clipped."""
    codes = np.nan_to_num(linear.astype(np.float32), copy=False).clip(0, 1) * np.float32(2**16 - 1)
    return _srgb_table()[codes.astype(np.uint16)]


@cache
def _linear_table(transfer: int) -> NDArray:
    """By 16-bit code, with diffuse white at 1. The formulas are those of ITU-R BT.2100."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return (scene / _HLG_WHITE).astype(np.float32)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        return (nits / _PQ_WHITE_NITS).astype(np.float32)
    return decode_srgb(signal).astype(np.float32)


def srgb_from_video(codes: NDArray, transfer: int, primaries: int) -> NDArray:
    """From [H, W, 3] uint16. PyAV converts the matrix and the range, but neither of these two."""
    linear = _linear_table(transfer)[codes]
    return srgb_from_linear(cv2.transform(linear, _BT709_FROM_BT2020) if primaries == BT2020 else linear)


def _enlarged(chroma: NDArray, width: int, step: int) -> NDArray:
    if (width, step) != (2 * chroma.shape[1], 2):
        return cv2.resize(chroma, (width, step * len(chroma)))
    # For 4:2:0, repeating and blurring is the same bilinear filter in half the time.
    repeated = cv2.merge([chroma, chroma]).reshape(len(chroma), width).repeat(2, 0)
    return cv2.GaussianBlur(repeated, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)


def rgb_from_planes(planes: list[NDArray], matrix: int, is_full_range: bool) -> NDArray:
    """From 8-bit Y, Cb and Cr. FFmpeg's quick conversion is up to three levels dark, and its exact one is slow."""
    red, blue = LUMA_WEIGHTS[matrix]
    green, luma = 1 - red - blue, planes[0]
    mixing = np.array(
        [[1, 0, 2 - 2 * red], [1, (2 * blue - 2) * blue / green, (2 * red - 2) * red / green], [1, 2 - 2 * blue, 0]]
    )
    mixing *= 1 if is_full_range else 255 / np.array([219, 224, 224])
    affine = np.column_stack([mixing, -mixing @ (0 if is_full_range else 16, 128, 128)])
    (height, width), pixels = luma.shape, np.empty((*luma.shape, 3), np.uint8)
    step = -(-height // len(planes[1]))  # luma rows to a chroma row
    for top in range(0, height, _BAND_ROWS):  # a band stays in the processor's cache
        rows, first = slice(top, top + _BAND_ROWS), max(0, top // step - 1)
        chroma = (each[first : (top + _BAND_ROWS) // step + 1] for each in planes[1:])
        enlarged = (_enlarged(each, width, step)[top - step * first :][: len(luma[rows])] for each in chroma)
        cv2.transform(cv2.merge([luma[rows], *enlarged]), affine, pixels[rows])
    return pixels


@lru_cache(16)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB, or unusable."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    cube = np.stack(np.meshgrid(*[np.linspace(32, 224, 4)] * 3), -1).reshape(8, 8, 3).astype(np.uint8)
    change = np.asarray(transform.apply(Image.fromarray(cube))) - cube.astype(int)
    return transform if np.abs(change).max() > _SRGB_TOLERANCE else None


def srgb_from_profile(pixels: NDArray, profile: bytes | None) -> NDArray:
    transform = _transform(profile) if profile else None
    return np.array(transform.apply(Image.fromarray(pixels))) if transform else pixels
