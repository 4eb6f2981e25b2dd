"""Range-codes a frame's planes. A value's context is its splat's level and the size of the values near it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec import range_coder
from volucap_gs.codec.delta import DamagedData, Sparse
from volucap_gs.codec.range_coder import VALUE_CONTEXTS, Coder, code_bit, code_value

LEVELS, CLASSES, PLACES, MAGNITUDES = 16, 4, 4, 8
_ROW_FLAG = VALUE_CONTEXTS - 1
_MAX_MAGNITUDE = 255
# By sixteenths of a step.
_MAGNITUDE_CLASSES = np.digitize(np.arange(16 * _MAX_MAGNITUDE + 1), [1, 4, 10, 24, 64, 192, 640]).astype(np.uint8)
_NO_VALUES = np.zeros((0, 0), np.int32)


class RowContexts(NamedTuple):
    rows: NDArray  # int64, ascending: those that are coded
    levels: NDArray  # uint8, under LEVELS, for every row of the plane
    classes: NDArray  # uint8, under CLASSES, likewise


def new_contexts() -> NDArray:
    return np.full(LEVELS * CLASSES * PLACES * MAGNITUDES * VALUE_CONTEXTS, range_coder.NEW_CONTEXT, np.uint32)


@range_coder.kernel
def _code_rows(
    coder: Coder, data: NDArray, contexts: NDArray, of_rows: RowContexts, width: int, given: NDArray, found: Sparse
) -> tuple[Coder, int]:
    """`given` is dense, and used only to encode. Returns the number of entries that it put in `found`."""
    (rows, levels, classes), (indices, values) = of_rows, found
    count, recent, is_encoding = 0, 0, coder[3]
    for signed_row in rows:
        row = np.uint64(signed_row)
        first = (np.int64(levels[row]) * CLASSES + np.int64(classes[row])) * PLACES * MAGNITUDES
        has_values, largest = 1, 0
        if width > 1:
            has_values = 0
            for column in range(width if is_encoding else 0):
                has_values |= given[row, column] != 0
            index = (first + _MAGNITUDE_CLASSES[np.uint64(recent)]) * VALUE_CONTEXTS + _ROW_FLAG
            coder, has_values = code_bit(coder, data, contexts, index, has_values)
        for column in range(width if has_values else 0):
            place = 3 if largest else 0 if column == 0 else 1 if column < width - 1 else 2
            near = (recent + 16 * largest) >> 1 if largest else recent
            base = (first + place * MAGNITUDES + _MAGNITUDE_CLASSES[np.uint64(near)]) * VALUE_CONTEXTS
            coder, value = code_value(coder, data, contexts, base, np.int64(given[row, column]) if is_encoding else 0)
            if value:
                indices[np.uint64(count)], values[np.uint64(count)] = signed_row * width + column, value
                count, largest = count + 1, max(largest, min(abs(value), _MAX_MAGNITUDE))
        recent += (16 * largest - recent) >> 2
    return coder, count


class PlaneCoder:
    """One frame's bytes. To decode, the values that its methods are given are None."""

    def __init__(self, data: NDArray, coder: Coder) -> None:
        self._data, self._coder, self.is_encoding = data, coder, coder[3]

    @classmethod
    def encoding(cls, most_bytes: int) -> "PlaneCoder":
        return cls(np.empty(most_bytes, np.uint8), range_coder.start_encoding())

    @classmethod
    def decoding(cls, packed: bytes | memoryview) -> "PlaneCoder":
        data = np.frombuffer(packed, np.uint8).copy()  # writable, so that one compiled kernel serves both ways
        return cls(data, range_coder.start_decoding(data))

    def plane(self, contexts: NDArray, of_rows: RowContexts, width: int, values: Sparse | None) -> Sparse:
        given = _NO_VALUES if values is None else values.dense(len(of_rows.levels), width)
        found = Sparse(np.empty(len(of_rows.rows) * width, np.uint32), np.empty(len(of_rows.rows) * width, np.int32))
        self._coder, count = _code_rows(self._coder, self._data, contexts, of_rows, width, given, found)
        if self._coder[2] > len(self._data):
            raise DamagedData("a frame ends too early")
        return Sparse(found.indices[:count], found.values[:count])

    def matrix(self, contexts: NDArray, rows: int, width: int, values: NDArray | None) -> NDArray:
        """A plane whose rows are all of level 0 and class 0."""
        zeros = np.zeros(rows, np.uint8)
        given = None if values is None else Sparse.of(values)
        return self.plane(contexts, RowContexts(np.arange(rows), zeros, zeros), width, given).dense(rows, width)

    def bytes_written(self) -> bytes:
        return range_coder.finish_encoding(self._coder, self._data)

    @property
    def bytes_read(self) -> int:
        return self._coder[2]
