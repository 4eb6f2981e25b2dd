"""Parses the frames of a version 1 group: integer planes, as one zstd frame of zigzag varints."""

import numba
import numpy as np
import zstandard
from numpy.typing import NDArray

from volucap_gs.codec.delta import DamagedData, FrameDelta, Sparse
from volucap_gs.codec.group import NO_FRAME, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE, NODE_ROTATION, attr_columns, planes

VARINT_BYTES = 5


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


def read_delta(group: Group, index: int) -> FrameDelta:
    entry, before = group.entries[index], group.entries[index - 1] if index else NO_FRAME
    max_values = before.splats + entry.splats * (attr_columns(group.sh_degree) + 5) + entry.nodes * NODE_ROTATION.stop
    reader, delta = PlaneReader(group.frames[index], 2 * VARINT_BYTES * (max_values + 64)), FrameDelta()
    survivors = entry.splats - entry.births
    if before.splats:
        delta.dead_rows = reader.plane(before.splats).dense(before.splats, 1)[:, 0].nonzero()[0]
        if before.splats - len(delta.dead_rows) != survivors:
            raise DamagedData("its births and deaths do not add up")
    if survivors:
        delta.reassignments = reader.plane(survivors)
        for width in (part.stop - part.start for part in NODE_PARTS):
            delta.node_parts.append(reader.plane(before.nodes * width).dense(before.nodes, width))
        delta.survivors = {plane: reader.plane(survivors * plane.width) for plane in planes(group.sh_degree)}
    if entry.births:
        reader.require(entry.births)  # a byte a birth is guaranteed, so a false count allocates nothing
        for plane in (NODE_PLANE, *planes(group.sh_degree)):
            delta.births[plane] = reader.plane(entry.births * plane.width)
        delta.ids = reader.ids(entry.births) if group.ids is Ids.STORED else None
    reader.finish()
    return delta
