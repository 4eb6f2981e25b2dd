"""Reads and writes images and masks. EXIF orientation is ignored: a calibration describes the stored pixels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from volucap_gs.core.errors import UserError
from volucap_gs.scene.take import ImageFiles

JPEG_QUALITY = 97
ALPHA_PROBES = 3
MAX_PIXELS = 250_000_000
MAX_BYTES = 2**31 - 1  # the limit of OpenCV's decoder
DAMAGED = "it is damaged, cut short or not an 8- or 16-bit image"

_FORMATS = "JPEG", "PNG", "TIFF", "BMP", "WEBP"
_LARGE_PIXELS = 2_000_000
_SAMPLE_STEP = 4
_MIN_BINARY_FRACTION = 0.9  # the rest is a mask's soft edge
_JPEG_START = b"\xff\xd8"
_SHRINK_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # the size bits alone: the colour flag is added to them
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_RINGING_LEVELS = 64  # how far JPEG overshoots beside a hard edge, at ordinary qualities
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
    with _open_image(path) as image:
        return (image.height, image.width) if _forced_orientation(image) >= 5 else image.size


def read_colour(path: Path, shrink: int = 1, rows: int | None = None, buffer: NDArray | None = None) -> NDArray:
    """[H, W, 3] uint8 RGB. A JPEG comes back at ceil(size / shrink), for 1, 2, 4 or 8; other files at full size.

    A large JPEG may end soon after its first `rows` stored rows, and may be held in `buffer`.
    """
    with _open_image(path) as image:
        data, orientation = path.read_bytes(), _forced_orientation(image)
        if data.startswith(_JPEG_START):
            # An interrupted copy can end in zeros, which the decoder would take for image data.
            data, use_fast_path = data.rstrip(b"\0"), _is_large(image) and image.mode in ("RGB", "L")
            fast = decode_large(data, image.size, shrink, rows, buffer) if use_fast_path else None
            return _decode(path, data, _SHRINK_FLAGS[shrink]) if fast is None else fast
        pixels = np.array(image.convert("RGB")) if _needs_pillow(image) else _decode(path, data)
    return _undo_orientation(pixels, orientation)


def read_matte(files: ImageFiles) -> NDArray:
    """[H, W] uint8 at the file's own size: 0 is background and 255 is subject."""
    # Pillow finds the alpha of palette, TIFF and grey files, and keeps libpng's warnings off the terminal.
    with _open_image(files.mask or files.image) as image:
        if files.mask and image.format == "PNG" and _is_large(image):
            from volucap_gs.io.media.png_masks import read_plain_mask  # numba is slow to import

            if (plain := read_plain_mask(files.mask)) is not None:
                return _to_full_range(plain)
        orientation, alpha = _forced_orientation(image), _alpha(image)
        if files.mask is None:
            if alpha is None:
                raise UnreadableImage(f"{files.image} has no alpha channel and no mask: add a mask for it.")
            matte = _to_full_range(alpha)
        elif alpha is not None and alpha.min() < 255:
            matte = _to_full_range(alpha)
            if _is_white_on_black(image):  # an eraser has made part of it transparent
                matte = np.minimum(matte, _to_full_range(_brightness(image)))
        elif image.format == "JPEG":
            matte = _remove_ringing(_brightness(image))
        else:
            matte = _to_full_range(_brightness(image))
    return _undo_orientation(matte, orientation)


def alpha_holds_mattes(paths: Sequence[Path]) -> bool:
    """Whether these images' alpha channels are masks. Many tools write one that is fully opaque."""
    # More than one probe, since a close-up can be all subject and any one file can be damaged.
    for path in paths[:: max(1, len(paths) // ALPHA_PROBES)][:ALPHA_PROBES]:
        with suppress(UnreadableImage), _open_image(path) as image:
            if (alpha := _alpha(image)) is not None and alpha.min() < 255:
                return True
    return False


def write_image(path: Path, pixels: NDArray) -> None:
    """Grey [H, W], RGB or RGBA, in the format that the suffix names."""
    suffix = path.suffix.lower()
    if pixels.ndim == 3 and pixels.shape[2] > 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR)
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix in (".jpg", ".jpeg") else []
    encoded, data = cv2.imencode(suffix, pixels, options)
    if not encoded:
        raise UserError(f"{path} cannot hold an image of shape {pixels.shape}: choose another format.")
    path.write_bytes(data.data)


def _is_large(image: Image.Image) -> bool:
    return image.width * image.height >= _LARGE_PIXELS


def _unreadable(path: Path, reason: str | None) -> UnreadableImage:
    return UnreadableImage(f"{path} cannot be read ({reason or DAMAGED}): copy or export it again.")


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Pixels load lazily, so errors inside the block are also reported as the file's."""
    Image.MAX_IMAGE_PIXELS = None  # its limit would warn about a 100 MP still; ours is checked below
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableImage(f"{path} is over 2 GB, too large for one image: export it again.")
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            check_image_size(path, *image.size)
            yield image
    except (UnidentifiedImageError, SyntaxError, ValueError, EOFError) as error:
        raise _unreadable(path, DAMAGED) from error
    except OSError as error:
        raise _unreadable(path, error.strerror) from error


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


def _remove_ringing(levels: NDArray) -> NDArray:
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


def _forced_orientation(image: Image.Image) -> int:
    """Both decoders always apply a TIFF's orientation tag. Call this before loading, which removes the tag."""
    return image.getexif().get(ExifTags.Base.Orientation, 1) if image.format == "TIFF" else 1


def _undo_orientation(pixels: NDArray, orientation: int) -> NDArray:
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 6, 7) else 1
    columns = -1 if orientation in (2, 3, 7, 8) else 1
    return np.ascontiguousarray(pixels[::rows, ::columns])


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
