"""An adaptive rANS coder. Each function both encodes and decodes, so the two cannot drift apart.

A coder is the tuple (state, offset in words, is encoding), which numba keeps in registers. rANS encodes backwards, so
the encoder only lists each symbol's interval until `finish_encoding`.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Coder = tuple[int, int, bool]

SYMBOLS = 64
_BITS = 15
_TOTAL, _LOWEST_STATE = 1 << _BITS, 1 << 16
_BUCKET_SHIFT = 8
_INCREMENT, _HALVED_ABOVE, _LONGEST_INTERVAL, _INHERITED_SHIFT = 16, 16384, 512, 8

# A context is a row of uint16: where each symbol's interval starts, the uses left until those are rebuilt, the uses
# between rebuilds, each symbol's count, and the first symbol in each bucket of slots.
_LEFT, _INTERVAL, _COUNTS = SYMBOLS + 1, SYMBOLS + 2, SYMBOLS + 3
_BUCKETS = _COUNTS + SYMBOLS
CONTEXT_WORDS = _BUCKETS + (_TOTAL >> _BUCKET_SHIFT)

inlined = numba.njit(inline="always")
kernel = numba.njit(nogil=True, cache=True, _nrt=False)  # counting references would double the time
signed: Any = np.int64  # numba makes a float of a sum of signed and unsigned integers
unsigned: Any = np.uint64  # and checks a signed index for wrapping round


@kernel
def _rebuild(context: NDArray, previous: NDArray) -> None:
    """A new context starts from the one used before it, which is likely to be similar."""
    counts, interval = context[_COUNTS:_BUCKETS], signed(context[_INTERVAL])
    for symbol in range(0 if interval else SYMBOLS):
        width = signed(previous[symbol + 1]) - signed(previous[symbol])
        counts[symbol] = 1 + (width >> _INHERITED_SHIFT)
    total, below, bucket = 0, 0, 0
    for symbol in range(SYMBOLS):
        total += signed(counts[symbol])
    scale = (_TOTAL - SYMBOLS) * _TOTAL // total
    for symbol in range(SYMBOLS):
        below += signed(counts[symbol])
        end = _TOTAL if symbol == SYMBOLS - 1 else symbol + 1 + (below * scale >> _BITS)
        context[symbol + 1] = end
        while bucket << _BUCKET_SHIFT < end:
            context[_BUCKETS + bucket], bucket = symbol, bucket + 1
        if total > _HALVED_ABOVE:
            counts[symbol] -= counts[symbol] >> 1
    context[_LEFT] = context[_INTERVAL] = min(interval + 1 + (interval >> 1), _LONGEST_INTERVAL)


@inlined
def _advanced(coder: Coder, words: NDArray, start: int, width: int) -> Coder:
    """Past the end of `words`, the last is read again and nothing is written. The caller checks the offset."""
    state, at, is_encoding = coder
    if is_encoding:
        if at + 2 <= len(words):
            words[unsigned(at)], words[unsigned(at + 1)] = start, width
        return state, at + 2, is_encoding
    state = width * (state >> _BITS) + (state & _TOTAL - 1) - start
    is_low = signed(state < _LOWEST_STATE)  # no branch, since the processor cannot predict it
    return state << 16 * is_low | signed(words[unsigned(min(at, len(words) - 1))]) & -is_low, at + is_low, is_encoding


@inlined
def code_symbol(coder: Coder, words: NDArray, model: NDArray, at: int, previous: int, symbol: int) -> tuple[Coder, int]:
    """`at` and `previous` are the offsets in `model` of this context and of the one used before it."""
    if not model[unsigned(at + _LEFT)]:
        _rebuild(model[at : at + CONTEXT_WORDS], model[previous : previous + CONTEXT_WORDS])
    if not coder[2]:
        slot = coder[0] & _TOTAL - 1
        symbol = signed(model[unsigned(at + _BUCKETS + (slot >> _BUCKET_SHIFT))])
        while signed(model[unsigned(at + symbol + 1)]) <= slot:
            symbol += 1
    model[unsigned(at + _LEFT)] -= 1
    model[unsigned(at + _COUNTS + symbol)] += _INCREMENT
    start = signed(model[unsigned(at + symbol)])
    return _advanced(coder, words, start, signed(model[unsigned(at + symbol + 1)]) - start), symbol


@inlined
def code_bits(coder: Coder, words: NDArray, count: int, bits: int) -> tuple[Coder, int]:
    """At most 15, each as likely to be 1 as 0."""
    shift = _BITS - count
    bits = bits & (1 << count) - 1 if coder[2] else (coder[0] & _TOTAL - 1) >> shift
    return _advanced(coder, words, bits << shift, 1 << shift), bits


@kernel
def _encode_backwards(words: NDArray, end: int) -> tuple[int, int]:
    """Overwrites the intervals with the stream, which is shorter. Returns the last state and the stream's start."""
    state, first = _LOWEST_STATE, end
    for at in range(end - 2, -1, -2):
        start, width = signed(words[unsigned(at)]), signed(words[unsigned(at + 1)])
        if state >> 32 - _BITS >= width:
            first -= 1
            words[unsigned(first)], state = state & 0xFFFF, state >> 16
        quotient = signed(np.uint32(state) // np.uint32(width))
        state = (quotient << _BITS) + state - quotient * width + start
    return state, first


def start_encoding() -> Coder:
    return 0, 0, True


def finish_encoding(coder: Coder, words: NDArray) -> bytes:
    state, first = _encode_backwards(words, coder[1])
    return state.to_bytes(4, "little") + words[first : coder[1]].astype("<u2").tobytes()


def start_decoding(words: NDArray) -> Coder:
    return int.from_bytes(words[:2].astype("<u2").tobytes(), "little"), 2, False
