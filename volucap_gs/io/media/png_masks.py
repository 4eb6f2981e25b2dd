"""Reads a plain PNG mask several times faster than a general decoder, by skipping the black background."""

import struct
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray
from zlib_ng import zlib_ng as zlib

MAX_BYTES = 4_000_000  # a larger file has little black to skip
_BITS_PER_PIXEL = {(1, 0): 1, (8, 0): 8, (8, 2): 24}  # by depth and colour type: two kinds of grey, and RGB
_SIGNATURE_BYTES = 8
_BATCH_BYTES = 120_000  # stays in the processor's cache
_PAD = 8
_SUB, _UP, _AVERAGE, _PAETH = 1, 2, 3, 4


def read_plain_mask(path: Path) -> NDArray | None:
    """[H, W] uint8: a PNG's brightest channel. None if the file is of another kind, or is damaged in any way."""
    chunks = _verified_chunks(path.read_bytes()) if path.stat().st_size <= MAX_BYTES else {}
    if len(header := b"".join(chunks.get(b"IHDR", ()))) != 13 or b"tRNS" in chunks:
        return None
    width, height, depth, colour_type, _, _, is_interlaced = struct.unpack(">2I5B", header)
    if is_interlaced or not (bits := _BITS_PER_PIXEL.get((depth, colour_type))):
        return None
    try:
        levels = _decode(b"".join(chunks.get(b"IDAT", ())), height, -(-width * bits // 8), max(1, bits // 8))
    except zlib.error:  # type: ignore[misc]  # its stub is wrong
        return None
    if bits == 1:
        levels = np.unpackbits(levels, axis=1, count=width)
        levels *= 255
    return levels


def _verified_chunks(data: bytes) -> dict[bytes, list[bytes]]:
    """By chunk type. Empty if the file is truncated or a CRC is wrong."""
    chunks: dict[bytes, list[bytes]] = {}
    at = _SIGNATURE_BYTES
    while b"IEND" not in chunks:
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data) or zlib.crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            return {}
        chunks.setdefault(data[at + 4 : at + 8], []).append(data[at + 8 : end])
        at = end + 4
    return chunks


def _decode(compressed: bytes, height: int, row_bytes: int, channels: int) -> NDArray:
    inflater = zlib.decompressobj()
    levels, batch = np.zeros((height, row_bytes // channels), np.uint8), max(1, _BATCH_BYTES // row_bytes)
    last_rows = np.zeros((2, _PAD + row_bytes + -row_bytes % 8), np.uint8)
    for top in range(0, height, batch):
        rows = levels[top : top + batch]
        filtered = np.frombuffer(inflater.decompress(compressed, len(rows) * (1 + row_bytes)), np.uint8)
        if len(filtered) != len(rows) * (1 + row_bytes) or filtered[:: 1 + row_bytes].max() > _PAETH:
            raise zlib.error
        _unfilter(filtered.reshape(len(rows), -1), last_rows, top, channels, rows)
        compressed = inflater.unconsumed_tail
    return levels


@njit(nogil=True, cache=True)
def _unfilter(filtered: NDArray, last_rows: NDArray, top: int, channels: int, levels: NDArray) -> None:
    """Where a row's bytes and those above are zero, every filter gives zero."""
    length, back = filtered.shape[1] - 1, np.uint64(channels)
    for y in range(len(filtered)):
        row, above, stored = last_rows[(top + y) % 2], last_rows[(top + y + 1) % 2], filtered[y, 1:]
        kind, pixels, out = filtered[y, 0], row[_PAD : _PAD + length], levels[y]
        words, words_above, bits = row.view(np.uint64), above.view(np.uint64), np.uint64(0)
        for x in range(length):
            pixels[x] = stored[x]
        for word in range(len(words)):
            bits |= words[word] | words_above[word]
        if not bits:
            continue
        if kind == _UP:
            for x in range(len(row)):
                row[x] += above[x]
        elif kind:
            for word in range(1, len(words)):
                first, end = np.uint64(8 * word), np.uint64(min(8 * word + 8, _PAD + length))
                if words[word] | words[word - 1] | words_above[word] | words_above[word - 1] == 0:
                    continue
                copies_left = kind == _SUB or (kind == _PAETH and ~(words_above[word] & words_above[word - 1]) == 0)
                # Inside a white run.
                if copies_left and words[word] == 0 and ~words[word - 1] == 0 and end - first == 8:
                    words[word] = words[word - 1]
                    continue
                for at in range(first, end):
                    left, up, corner = np.int32(row[at - back]), np.int32(above[at]), np.int32(above[at - back])
                    row[at] += _predict(kind, left, up, corner)
        if channels == 1:
            for x in range(length):
                out[x] = pixels[x]
        else:
            for x in range(len(out)):
                out[x] = max(pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2])


@njit(inline="always")
def _predict(kind: int, left: int, up: int, corner: int) -> int:
    if kind == _SUB:
        return left
    if kind == _AVERAGE:
        return (left + up) >> 1
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    return left if to_left <= min(to_up, to_corner) else up if to_up <= to_corner else corner
