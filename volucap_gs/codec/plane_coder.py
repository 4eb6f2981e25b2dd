"""Entropy-codes a frame's planes. A value's context is its splat's level and the size of the values near it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec import rans
from volucap_gs.codec.delta import DamagedData, Sparse
from volucap_gs.codec.rans import CONTEXT_WORDS, SYMBOLS, Coder, code_bits, code_symbol, signed, unsigned

LEVELS, CLASSES, PLACES, MAGNITUDES = 16, 4, 4, 5
# By sixteenths of a rank, which is an index into _BOUNDS.
_MAGNITUDE_OFFSETS = CONTEXT_WORDS * np.digitize(np.arange(16 * SYMBOLS), [24, 48, 128, 272]).astype(np.uint16)
_MASK_RANKS = 3 * np.bitwise_count(np.arange(SYMBOLS))

# Symbols 2i - 1 and 2i are the positive and the negative magnitudes from _BOUNDS[i] up to the next.
_BOUNDS = np.array([*range(13), 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, *(1 << bits for bits in range(7, 17))])
_RAW_BITS = np.log2(np.diff(_BOUNDS)).astype(np.int64)
_RANKS = (np.digitize(np.arange(_BOUNDS[-1] + 1), _BOUNDS) - 1).astype(np.uint8)
_ESCAPE = SYMBOLS - 1

_UNUSED = LEVELS * CLASSES * PLACES * MAGNITUDES * CONTEXT_WORDS  # the context before a plane's first
_NO_VALUES = np.zeros((0, 0), np.int32)


class RowContexts(NamedTuple):
    rows: NDArray  # int64, ascending: those that are coded
    levels: NDArray  # uint8, under LEVELS, for every row of the plane
    classes: NDArray  # uint8, under CLASSES, likewise


def new_contexts() -> NDArray:
    return np.zeros(_UNUSED + CONTEXT_WORDS, np.uint16)


@rans.inlined
def _symbol_of(value: int) -> int:
    return min(2 * signed(_RANKS[unsigned(min(abs(value), _BOUNDS[-1]))]) - (value > 0), _ESCAPE)


@rans.inlined
def _code_raw_bits(coder: Coder, words: NDArray, symbol: int, value: int) -> tuple[Coder, int]:
    """Those that tell a value from the others of its symbol."""
    rank, result = unsigned(symbol + 1 >> 1), 0
    if symbol == _ESCAPE:
        for shift in range(0, 32, 8):
            coder, byte = code_bits(coder, words, 8, value >> shift)
            result |= byte << shift
        return coder, signed(np.int32(result))
    if _RAW_BITS[rank]:
        coder, result = code_bits(coder, words, _RAW_BITS[rank], abs(value) - _BOUNDS[rank])
    return coder, (_BOUNDS[rank] + result) * (2 * (symbol & 1) - 1)


@rans.kernel
def _code_rows(
    coder: Coder,
    words: NDArray,
    model: NDArray,
    of_rows: RowContexts,
    width: int,
    is_mask: bool,
    given: NDArray,
    found: Sparse,
) -> tuple[Coder, int]:
    """`given` is dense, and used only to encode. Returns the number of entries that it put in `found`."""
    (rows, levels, classes), (indices, values) = of_rows, found
    count, recent, previous = 0, 0, _UNUSED
    for signed_row in rows:
        row, largest = unsigned(signed_row), 0
        first = (signed(levels[row]) * CLASSES + signed(classes[row])) * PLACES
        for column in range(width):
            place = 3 if largest else 0 if column == 0 else 1 if column < width - 1 else 2
            near = (recent + 16 * largest) >> 1 if largest else recent
            at = (first + place) * MAGNITUDES * CONTEXT_WORDS + signed(_MAGNITUDE_OFFSETS[unsigned(near)])
            value = symbol = 0
            if coder[2]:
                value = signed(given[row, column])
                symbol = value if is_mask else _symbol_of(value)
            coder, symbol = code_symbol(coder, words, model, at, previous, symbol)
            if is_mask:
                value, largest = symbol, signed(_MASK_RANKS[unsigned(symbol)])
            else:
                largest = max(largest, symbol + 1 >> 1)
                coder, value = _code_raw_bits(coder, words, symbol, value)
            indices[unsigned(count)], values[unsigned(count)] = signed_row * width + column, value
            count, previous = count + (value != 0), at
        recent += (16 * largest - recent) >> 3
    return coder, count


class PlaneCoder:
    """One frame's bytes. To decode, the values that its methods are given are None."""

    def __init__(self, words: NDArray, coder: Coder) -> None:
        self._words, self._coder, self.is_encoding = words, coder, coder[2]

    @classmethod
    def encoding(cls, most_values: int) -> "PlaneCoder":
        return cls(np.empty(10 * most_values, np.uint16), rans.start_encoding())  # an escape has five intervals

    @classmethod
    def decoding(cls, packed: bytes | memoryview) -> "PlaneCoder":
        if len(packed) < 4:
            raise DamagedData("a frame ends too early")
        words = np.frombuffer(packed, "<u2", len(packed) // 2).astype(np.uint16)  # writable, as the encoder's are
        return cls(words, rans.start_decoding(words))

    def plane(
        self, model: NDArray, of_rows: RowContexts, width: int, values: Sparse | None, is_mask: bool = False
    ) -> Sparse:
        """A mask is a plane of one column of bit flags, under SYMBOLS."""
        given = _NO_VALUES if values is None else values.dense(len(of_rows.levels), width)
        found = Sparse(np.empty(len(of_rows.rows) * width, np.uint32), np.empty(len(of_rows.rows) * width, np.int32))
        self._coder, count = _code_rows(self._coder, self._words, model, of_rows, width, is_mask, given, found)
        if self._coder[1] > len(self._words):
            raise DamagedData("a frame ends too early")
        return Sparse(found.indices[:count], found.values[:count])

    def matrix(self, model: NDArray, rows: int, width: int, values: NDArray | None) -> NDArray:
        """A plane whose rows are all of level 0 and class 0."""
        zeros = np.zeros(rows, np.uint8)
        given = None if values is None else Sparse.of(values)
        return self.plane(model, RowContexts(np.arange(rows), zeros, zeros), width, given).dense(rows, width)

    def bytes_written(self) -> bytes:
        return rans.finish_encoding(self._coder, self._words)

    @property
    def bytes_read(self) -> int:
        return 2 * self._coder[1]
