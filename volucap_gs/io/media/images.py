"""Reads images as 8-bit sRGB in their stored orientation, and writes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from volucap_gs.core.errors import UserError
from volucap_gs.io.media.colour import srgb_from_linear, srgb_from_profile
from volucap_gs.io.media.float_images import float_image_size, read_float_image
from volucap_gs.io.media.png_writer import png_bytes

JPEG_QUALITY = 97
MAX_PIXELS = 250_000_000
MAX_BYTES = 2**31 - 1  # the limit of OpenCV's decoder
DAMAGED = "it is damaged, cut short or not an image of a known kind"

_FORMATS = "JPEG", "PNG", "TIFF", "BMP", "WEBP"
_LARGE_PIXELS = 2_000_000
_JPEG_START = b"\xff\xd8"
_SHRINK_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # the size bits alone: the colour flag is added to them
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_END_OF_IMAGE = b"\xff\xd9"
_BASELINE_FRAME, _START_OF_SCAN = 0xC0, 0xDA
_HEIGHT_OFFSET = 5  # in a frame's header, from its marker
_EXTRA_ROWS = 32  # chroma upsampling reads across block edges


class UnreadableImage(UserError):
    """One image is unusable; the other views of its frame may be fine."""


def check_image_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(f"{path} is {width}x{height}, over {MAX_PIXELS // 10**6} megapixels: export it smaller.")


def image_size(path: Path) -> tuple[int, int]:
    """Stored width and height, from the header alone."""
    if size := float_size(path):
        return size
    with open_image(path) as image:
        return (image.height, image.width) if forced_orientation(image) >= 5 else image.size


def float_size(path: Path) -> tuple[int, int] | None:
    """None unless it is a floating-point colour image."""
    with _reporting_damage(path):
        if size := float_image_size(path):
            check_image_size(path, *size)
        return size


def read_float(path: Path) -> tuple[NDArray, NDArray | None]:
    with _reporting_damage(path):
        return read_float_image(path)


def exif_orientation(path: Path) -> int:
    if float_size(path):
        return 1
    with open_image(path) as image:
        # Pillow decodes a whole PNG to look for EXIF after its pixels, where no camera puts it.
        found = image.getexif().get(ExifTags.Base.Orientation) if image.format != "PNG" or "exif" in image.info else 1
        return found if isinstance(found, int) and 1 <= found <= 8 else 1


def peak_of_16_bits(path: Path) -> int | None:
    """The highest colour value of a 16-bit image; None for any other."""
    if float_size(path):
        return None
    with open_image(path) as image:
        is_deep = image.format in ("PNG", "TIFF") and ";16" in str(image.tile[0].args)
        return int(_decode(path, path.read_bytes(), cv2.IMREAD_ANYDEPTH).max()) if is_deep else None


def read_colour(
    path: Path, shrink: int = 1, rows: int | None = None, buffer: NDArray | None = None, bit_depth: int = 16
) -> NDArray:
    """[H, W, 3] uint8 RGB. A JPEG comes back at ceil(size / shrink), for 1, 2, 4 or 8; other files at full size.

    A large JPEG may end soon after its first `rows` stored rows, and may be held in `buffer`.
    """
    if float_size(path):
        return srgb_from_linear(read_float(path)[0])
    with open_image(path) as image:
        data, orientation, profile = path.read_bytes(), forced_orientation(image), image.info.get("icc_profile")
        if data.startswith(_JPEG_START):
            # An interrupted copy can end in zeros, which the decoder would take for image data.
            data, use_fast_path = data.rstrip(b"\0"), is_large(image) and image.mode in ("RGB", "L")
            fast = decode_large(data, image.size, shrink, rows, buffer) if use_fast_path else None
            return srgb_from_profile(_decode(path, data, _SHRINK_FLAGS[shrink]) if fast is None else fast, profile)
        if image.mode == "F":
            pixels = srgb_from_linear(np.dstack([np.asarray(image)] * 3))
        elif bit_depth < 16 and (pixels := _decode(path, data, cv2.IMREAD_ANYDEPTH)).dtype == np.uint16:
            pixels = cv2.convertScaleAbs(pixels, alpha=255 / (2**bit_depth - 1))
        else:
            pixels = np.array(image.convert("RGB")) if _needs_pillow(image) else _decode(path, data)
    return srgb_from_profile(undo_orientation(pixels, orientation), profile)


def write_image(path: Path, pixels: NDArray) -> None:
    """Grey [H, W], RGB or RGBA, in the format that the suffix names."""
    suffix = path.suffix.lower()
    if suffix == ".png" and pixels.dtype == np.uint8:
        path.write_bytes(png_bytes(pixels))
        return
    if pixels.ndim == 3 and pixels.shape[2] > 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix in (".jpg", ".jpeg") else []
    encoded, data = cv2.imencode(suffix, pixels, options)
    if not encoded:
        raise UserError(f"{path} cannot hold an image of shape {pixels.shape}: choose another format.")
    path.write_bytes(data.data)


def is_large(image: Image.Image) -> bool:
    return image.width * image.height >= _LARGE_PIXELS


def _unreadable(path: Path, reason: str | None) -> UnreadableImage:
    return UnreadableImage(f"{path} cannot be read ({reason or DAMAGED}): copy or export it again.")


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableImage(f"{path} is over 2 GB, too large for one image: export it again.")
        yield
    except (UnidentifiedImageError, SyntaxError, ValueError, EOFError) as error:
        raise _unreadable(path, DAMAGED) from error
    except OSError as error:
        raise _unreadable(path, error.strerror) from error


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Pixels load lazily, so errors inside the block are also reported as the file's."""
    Image.MAX_IMAGE_PIXELS = None  # its limit would warn about a 100 MP still; ours is checked below
    with _reporting_damage(path), path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        check_image_size(path, *image.size)
        yield image


def _decode(path: Path, data: bytes, size_flag: int = 0) -> NDArray:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | size_flag
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise _unreadable(path, DAMAGED) from error
    if pixels is None:
        raise _unreadable(path, DAMAGED)
    return pixels


def _needs_pillow(image: Image.Image) -> bool:
    """OpenCV premultiplies a TIFF's colours by alpha, and lets libpng warn about every file's ICC profile."""
    if image.format == "TIFF":
        return image.has_transparency_data
    return image.mode in ("RGB", "RGBA") and "icc_profile" in image.info


def forced_orientation(image: Image.Image) -> int:
    """Both decoders always apply a TIFF's orientation tag. Call this before loading, which removes the tag."""
    return image.getexif().get(ExifTags.Base.Orientation, 1) if image.format == "TIFF" else 1


def undo_orientation(pixels: NDArray, orientation: int) -> NDArray:
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 6, 7) else 1
    columns = -1 if orientation in (2, 3, 7, 8) else 1
    return np.ascontiguousarray(pixels[::rows, ::columns])


def apply_orientation(pixels: NDArray, orientation: int) -> NDArray:
    """From stored pixels to what a viewer shows. Only the two quarter rotations are not their own inverses."""
    return pixels if orientation == 1 else undo_orientation(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def decode_large(
    data: bytes, size: tuple[int, int], shrink: int, rows: int | None, buffer: NDArray | None
) -> NDArray | None:
    """At least the first `rows` stored rows, in `buffer` if that is large enough. None if the file is unusual."""
    if not data.endswith(_END_OF_IMAGE):  # it may be truncated, which this decoder would not report
        return None
    (width, height), stream = size, memoryview(data)
    if rows is not None and rows + _EXTRA_ROWS < height and (at := _height_offset(data)):
        height, stream = rows + _EXTRA_ROWS, memoryview(bytearray(data))
        stream[at : at + 2] = height.to_bytes(2)
    width, height = -(-width // shrink), -(-height // shrink)
    if buffer is None or buffer.size < 3 * width * height:
        buffer = np.empty(3 * width * height, np.uint8)
    try:
        pixels = simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, buffer=buffer, strict=False)
    except ValueError:
        return None
    return pixels if pixels.shape == (height, width, 3) else None


def _height_offset(data: bytes) -> int | None:
    """Walks the segments instead of searching, since an embedded thumbnail has a frame header too."""
    at = 2
    while at + _HEIGHT_OFFSET + 2 < len(data) and data[at] == 0xFF and data[at + 1] not in (0xFF, _START_OF_SCAN):
        if data[at + 1] == _BASELINE_FRAME:
            return at + _HEIGHT_OFFSET
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return None
