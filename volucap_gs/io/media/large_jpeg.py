"""Decodes a large JPEG with no copy, and no further down than it is needed. The pixels are those of OpenCV."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

_END = b"\xff\xd9"
_BASELINE_FRAME, _FIRST_SCAN = 0xC0, 0xDA
_HEIGHT_AT = 5  # in a frame's header, from its marker
_SPARE_ROWS = 32  # colour is smoothed across the edges of blocks


def decode_large(
    data: bytes, size: tuple[int, int], shrink: int, rows: int | None, buffer: NDArray | None
) -> NDArray | None:
    """At least the first `rows` stored rows, in `buffer` if that is large enough. None if the file is unusual."""
    if not data.endswith(_END):  # it may be cut short, which this decoder would let pass
        return None
    (width, height), stream = size, memoryview(data)
    if rows is not None and rows + _SPARE_ROWS < height and (at := _height_place(data)):
        height, stream = rows + _SPARE_ROWS, memoryview(bytearray(data))
        stream[at : at + 2] = height.to_bytes(2)
    width, height = -(-width // shrink), -(-height // shrink)
    if buffer is None or buffer.size < 3 * width * height:
        buffer = np.empty(3 * width * height, np.uint8)
    try:
        pixels = simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, buffer=buffer, strict=False)
    except ValueError:
        return None
    return pixels if pixels.shape == (height, width, 3) else None


def _height_place(data: bytes) -> int | None:
    """Segment by segment, since a thumbnail in one of them has a height too."""
    at = 2
    while at + _HEIGHT_AT + 2 < len(data) and data[at] == 0xFF and data[at + 1] not in (0xFF, _FIRST_SCAN):
        if data[at + 1] == _BASELINE_FRAME:
            return at + _HEIGHT_AT
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return None
