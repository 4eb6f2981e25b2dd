"""Writes an 8-bit PNG faster than OpenCV, whose zlib is the slow part."""

import struct

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng as zlib

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # by channels
_UP = 2  # the filter that subtracts the row above
_BATCH_BYTES = 500_000  # stays in the processor's cache


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(data, zlib.crc32(kind)))


def png_bytes(pixels: NDArray) -> bytes:
    """Of uint8 grey [H, W], RGB or RGBA."""
    (height, width), rows = pixels.shape[:2], pixels.reshape(len(pixels), -1)
    header = struct.pack(">2I5B", width, height, 8, _COLOUR_TYPES[rows.shape[1] // width], 0, 0, 0)
    deflate, parts = zlib.compressobj(1, strategy=zlib.Z_RLE), []
    filtered = np.full((1 + _BATCH_BYTES // rows.shape[1], 1 + rows.shape[1]), _UP, np.uint8)
    for top in range(0, height, len(filtered)):
        batch = rows[top : top + len(filtered)]
        filtered[0, 1:] = batch[0] - rows[top - 1] if top else batch[0]
        np.subtract(batch[1:], batch[:-1], out=filtered[1 : len(batch), 1:])
        parts.append(deflate.compress(filtered[: len(batch)].data))
    parts.append(deflate.flush())
    chunks = (_chunk(b"IDAT", part) for part in parts if part)
    return b"".join([_SIGNATURE, _chunk(b"IHDR", header), *chunks, _chunk(b"IEND", b"")])
