"""An adaptive binary range coder. Each function both encodes and decodes, so the two cannot drift apart.

A coder is the tuple (low or code, range, offset, is encoding), which numba keeps in registers.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Coder = tuple[int, int, int, bool]

# A context is a uint32: the probability of a 0 in 16 bits, above a count of its uses.
NEW_CONTEXT = 1 << 31
_MAX_COUNT = 127
_RATES = np.array([(count + 2).bit_length() - 1 for count in range(_MAX_COUNT + 1)], np.uint8)  # it adapts ever slower
_FULL, _NARROW = 1 << 32, 1 << 24
STATE_BYTES = 4

# The contexts of one value: is it 0, its sign, its exponent in unary, and the first two bits after its leading 1.
_SIGN, _EXPONENT, _MANTISSA = 1, 2, 12
_MODELLED_EXPONENTS, _MAX_EXPONENT = 9, 31
VALUE_CONTEXTS = _MANTISSA + 3 * _MODELLED_EXPONENTS + 1

inlined = numba.njit(inline="always")
kernel = numba.njit(nogil=True, cache=True, _nrt=False)  # counting references would double the time
_signed: Any = np.int64  # numba makes a float of a sum of signed and unsigned integers


@inlined
def _carry(data: NDArray, at: int) -> None:
    at -= 1
    while data[at] == 255:
        data[at] = 0
        at -= 1
    data[at] += 1


@inlined
def _narrowed(coder: Coder, data: NDArray, bound: int, bit: int) -> tuple[Coder, int]:
    """Past the end of `data`, zeros are read and nothing is written. The caller checks the offset."""
    value, width, at, is_encoding = coder
    if not is_encoding:
        bit = _signed(value >= bound)
    value += (bound if is_encoding else -bound) * bit
    width = width - bound if bit else bound
    if is_encoding and value >= _FULL and at <= len(data):
        _carry(data, at)
    value &= _FULL - 1
    while width < _NARROW:
        if is_encoding and at < len(data):
            data[np.uint64(at)] = value >> 24
        incoming = 0 if is_encoding or at >= len(data) else _signed(data[np.uint64(at)])
        value, width, at = (value & (_NARROW - 1)) << 8 | incoming, width << 8, at + 1
    return (value, width, at, is_encoding), bit


@inlined
def code_bit(coder: Coder, data: NDArray, contexts: NDArray, index: int, bit: int) -> tuple[Coder, int]:
    context = _signed(contexts[np.uint64(index)])
    zero, count = context >> 16, context & _MAX_COUNT
    coder, bit = _narrowed(coder, data, (coder[1] >> 16) * zero, _signed(bit))
    rate = _signed(_RATES[np.uint64(count)])
    zero = zero - (zero >> rate) if bit else zero + ((65536 - zero) >> rate)
    contexts[np.uint64(index)] = zero << 16 | min(count + 1, _MAX_COUNT)
    return coder, bit


@kernel
def _code_magnitude(coder: Coder, data: NDArray, contexts: NDArray, base: int, magnitude: int) -> tuple[Coder, int]:
    """For magnitudes from 2 up, in an Exp-Golomb code."""
    exponent = 1
    while exponent < _MAX_EXPONENT:
        index = base + _EXPONENT + min(exponent, _MODELLED_EXPONENTS)
        coder, is_more = code_bit(coder, data, contexts, index, magnitude >> exponent > 1)
        if not is_more:
            break
        exponent += 1
    result, first = 1, base + _MANTISSA + 3 * (min(exponent, _MODELLED_EXPONENTS) - 1)
    for place in range(exponent - 1, -1, -1):
        if result < 4:
            coder, bit = code_bit(coder, data, contexts, first + result - 1, magnitude >> place & 1)
        else:
            coder, bit = _narrowed(coder, data, coder[1] >> 1, magnitude >> place & 1)
        result = result << 1 | bit
    return coder, result


@inlined
def code_value(coder: Coder, data: NDArray, contexts: NDArray, base: int, value: int) -> tuple[Coder, int]:
    coder, is_nonzero = code_bit(coder, data, contexts, base, value != 0)
    result = 0
    if is_nonzero:
        coder, is_negative = code_bit(coder, data, contexts, base + _SIGN, value < 0)
        coder, is_more = code_bit(coder, data, contexts, base + _EXPONENT, abs(value) > 1)
        result = 1
        if is_more:
            coder, result = _code_magnitude(coder, data, contexts, base, abs(value))
        result = -result if is_negative else result
    return coder, result


def start_encoding() -> Coder:
    return 0, _FULL - 1, 0, True


def finish_encoding(coder: Coder, data: NDArray) -> bytes:
    return data[: coder[2]].tobytes() + coder[0].to_bytes(STATE_BYTES)


def start_decoding(data: NDArray) -> Coder:
    return int.from_bytes(data[:STATE_BYTES].tobytes()), _FULL - 1, STATE_BYTES, False
