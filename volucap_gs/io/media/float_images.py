"""EXR files and floating-point colour TIFFs, which Pillow does not open. Their values are linear."""

import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as tiff

_FLOAT_SAMPLES = 3  # TIFF's SampleFormat


def _exr(path: Path, header_only: bool) -> Any:
    import OpenEXR  # only a take of EXRs needs it

    try:
        file = OpenEXR.File(str(path), separate_channels=True, header_only=header_only)
        return file.header()["displayWindow"], file.header()["dataWindow"], file.channels()
    except (RuntimeError, IndexError) as error:
        raise ValueError(error) from None


def float_image_size(path: Path) -> tuple[int, int] | None:
    """None for any other kind of image. Raises `ValueError` if the file is damaged."""
    if (suffix := path.suffix.lower()) == ".exr":
        (low, high), *_ = _exr(path, True)
        return int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1
    if suffix not in (".tif", ".tiff"):
        return None
    with path.open("rb") as file:
        try:
            header = file.read(8)
            tags = tiff.ImageFileDirectory_v2(header + file.read(8) if header[2:3] == b"+" else header)
            file.seek(tags.next)
            tags.load(file)
            is_float = _FLOAT_SAMPLES in tags.get(tiff.SAMPLEFORMAT, ()) and tags.get(tiff.SAMPLESPERPIXEL, 1) > 1
            return (int(tags[tiff.IMAGEWIDTH]), int(tags[tiff.IMAGELENGTH])) if is_float else None
        except (SyntaxError, struct.error, KeyError, IndexError, TypeError, OverflowError):
            return None  # it may be another format under this name


def read_float_image(path: Path) -> tuple[NDArray, NDArray | None]:
    """[H, W, 3] RGB, and the alpha if it has one."""
    if path.suffix.lower() != ".exr":
        try:
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        except cv2.error as error:
            raise ValueError(error) from None
        if pixels is None or pixels.ndim < 3:
            raise ValueError("not a colour image")
        return pixels[..., 2::-1], pixels[..., 3] if pixels.shape[2] > 3 else None
    (low, high), (start, end), channels = _exr(path, False)
    if not channels:
        raise ValueError("no channels")

    def plane(name: str) -> NDArray:
        """A compositor stores only the box that holds something."""
        shift, size = (start - low).astype(float), (high - low + 1).tolist()
        pixels = channels[name].pixels.astype(np.float32)
        is_whole = (start == low).all() and (end == high).all()
        return pixels if is_whole else cv2.warpAffine(pixels, np.column_stack([np.eye(2), shift]), size)

    names = "RGB" if {*"RGB"} <= channels.keys() else ["Y" if "Y" in channels else next(iter(channels))] * 3
    return np.stack(list(map(plane, names)), -1), plane("A") if "A" in channels else None
