"""Decodes a large JPEG into a reusable buffer, and only as many rows as are needed. The pixels equal OpenCV's."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

_END_OF_IMAGE = b"\xff\xd9"
_BASELINE_FRAME, _START_OF_SCAN = 0xC0, 0xDA
_HEIGHT_OFFSET = 5  # in a frame's header, from its marker
_EXTRA_ROWS = 32  # chroma upsampling reads across block edges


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
