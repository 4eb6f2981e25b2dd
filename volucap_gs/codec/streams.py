"""A frame's integer planes, as one zstd frame of zigzag varints."""

from typing import NamedTuple

import numba
import numpy as np
import zstandard
from numpy.typing import NDArray

VARINT_BYTES = 5
_MIN_BLOCK_BYTES = 160  # bytes
# The numbers are noise with a skewed histogram: zstd's Huffman stage gains, and its short matches only cost.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)


class DamagedData(Exception):
    """Corrupt data. The text is a clause, which the caller puts in a message that names the file."""


class Sparse(NamedTuple):
    """The entries of a plane, counted row by row, that may differ from zero."""

    indices: NDArray  # uint32, ascending
    values: NDArray  # int32

    def dense(self, rows: int, width: int) -> NDArray:
        values = np.zeros(rows * width, np.int32)
        values[self.indices] = self.values
        return values.reshape(rows, width)


@numba.njit(nogil=True, cache=True)
def _varints(numbers: NDArray) -> NDArray:
    data, at = np.empty(VARINT_BYTES * len(numbers), np.uint8), 0
    for each in numbers:
        number = np.int64(each)
        while number > 127:
            data[at] = number & 127 | 128
            number >>= 7
            at += 1
        data[at] = number
        at += 1
    return data[:at].copy()


@numba.njit(nogil=True, cache=True)
def _read_varints(data: NDArray, at: int, numbers: NDArray) -> int:
    """Returns the offset after the last number; -1 if the data ends first or a number is too long."""
    for index in range(len(numbers)):
        number, shift = 0, 0
        while True:
            if at >= len(data) or shift >= 7 * VARINT_BYTES:
                return -1
            byte = int(data[np.uint64(at)])
            number |= (byte & 127) << shift
            shift += 7
            at += 1
            if byte < 128:
                break
        numbers[index] = number
    return at


@numba.njit(nogil=True, cache=True)
def _skips_to_indices(skips: NDArray) -> int:
    """Converts zero-run lengths to indices in place. Returns how many entries they span."""
    end = 0
    for index in range(len(skips)):
        end += skips[index] + 1
        skips[index] = end - 1
    return end


@numba.njit(nogil=True, cache=True)
def _unzigzag(numbers: NDArray) -> NDArray:
    values = numbers.view(np.int32)
    for index in range(len(numbers)):
        values[index] = (numbers[index] >> 1) ^ -(values[index] & 1)
    return values


class PlaneWriter:
    def __init__(self) -> None:
        self._parts: list[NDArray] = []

    def plane(self, values: NDArray, force_dense: bool = False) -> Sparse:
        flat = values.astype(np.int32, copy=False).ravel()
        indices = np.flatnonzero(flat)
        sparse = Sparse(indices.astype(np.uint32), flat[indices])
        # Huffman codes spend a whole bit on each zero, which only pays where zeros are the minority.
        is_dense = force_dense or 2 * len(indices) > len(flat)
        stored = flat if is_dense else sparse.values
        self._parts.append(_varints(np.array([len(stored)], np.uint32)))
        if not is_dense:
            self._parts.append(_varints((np.diff(indices, prepend=-1) - 1).astype(np.uint32)))
        self._parts.append(_varints((stored << 1 ^ stored >> 31).view(np.uint32)))
        return sparse

    def ids(self, ids: NDArray) -> None:
        self._parts.extend(np.ascontiguousarray(ids.astype("<i8").view(np.uint8).reshape(-1, 8).T))

    def finish(self) -> bytes:
        size = sum(len(part) for part in self._parts)
        stream = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compressobj(size)
        pieces = []
        for part in self._parts:
            pieces.append(stream.compress(part.data))
            if len(part) >= _MIN_BLOCK_BYTES:  # each block gets a Huffman table of its own
                pieces.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
        return b"".join([*pieces, stream.flush()])


class PlaneReader:
    def __init__(self, packed: bytes | memoryview, max_bytes: int) -> None:
        try:
            if not 0 <= zstandard.frame_content_size(packed) <= max_bytes:
                raise DamagedData("a frame's length does not fit its splat count")
            self._data = np.frombuffer(zstandard.ZstdDecompressor().decompress(packed), np.uint8)
        except zstandard.ZstdError:
            raise DamagedData("a frame cannot be decompressed") from None
        self._at = 0

    def _numbers(self, count: int) -> NDArray:
        self.require(count)
        numbers = np.empty(count, np.uint32)
        self._at = _read_varints(self._data, self._at, numbers)
        self.require(0)
        return numbers

    def require(self, size: int) -> None:
        if not 0 <= self._at <= len(self._data) - size:
            raise DamagedData("a frame ends too early")

    def plane(self, entries: int) -> Sparse:
        count = int(self._numbers(1)[0])
        if count > entries:
            raise DamagedData("a frame holds more values than splats")
        indices = np.arange(count, dtype=np.uint32) if count == entries else self._numbers(count)
        if count < entries and _skips_to_indices(indices) > entries:
            raise DamagedData("a frame changes a splat that is not there")
        return Sparse(indices, _unzigzag(self._numbers(count)))

    def ids(self, count: int) -> NDArray:
        self.require(8 * count)
        self._at += 8 * count
        by_byte = self._data[self._at - 8 * count : self._at].reshape(8, count)
        return np.ascontiguousarray(by_byte.T).view("<i8")[:, 0]

    def finish(self) -> None:
        if self._at != len(self._data):
            raise DamagedData("a frame holds more than its counts allow")
