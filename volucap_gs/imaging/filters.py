"""A resampling filter of 5 x 5 taps: its weights, and the vector code for one pixel, which LLVM does not find itself.

The code takes addresses and checks no bounds. numba's cache does not notice an edit here: delete `__pycache__`.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

TAPS, LANES = 5, 16  # five RGB pixels fill one vector
PHASE_BITS = 8
ROW_BYTES, COLUMN_BYTES = 2 * LANES, 2 * TAPS * LANES  # of one phase's weights
_DOWN_BITS, _ACROSS_BITS = 7, 14  # the most that 16-bit sums hold
_SUM_BITS = _DOWN_BITS + _ACROSS_BITS - 16
_MID_GREY = 128
_ALIASING_RATIO = 1.2  # source pixels to each output pixel, past which the filter widens
_KEYS = -0.75


def _cubic(gaps: NDArray) -> NDArray:
    near, far = ((_KEYS + 2) * gaps - _KEYS - 3) * gaps**2 + 1, _KEYS * (gaps - 1) * (gaps - 2) ** 2
    return np.where(gaps < 1, near, np.where(gaps < 2, far, 0))


def _weights(ratio: float, is_sharp: bool, bits: int) -> NDArray:
    """[phases, taps], each row summing to exactly 2^bits. Only a sharp filter overshoots."""
    gaps = np.abs(np.arange(TAPS) - TAPS // 2 - np.arange(-0.5, 0.5, 0.5**PHASE_BITS)[:, None])
    if ratio <= _ALIASING_RATIO:
        weights = _cubic(gaps) if is_sharp else np.maximum(1 - gaps, 0)
    elif is_sharp:
        weights = np.sinc(gaps / ratio) * np.sinc(gaps / (TAPS / 2))
    else:
        weights = np.clip((ratio + 1) / 2 - gaps, 0, 1)  # how much of each pixel the output pixel covers
    sums = np.rint(weights.cumsum(1) / weights.sum(1, keepdims=True) * 2**bits)
    return np.diff(sums, prepend=0).astype(np.int16)


@lru_cache(maxsize=64)
def weight_tables(across: float, down: float, is_sharp: bool, channels: int) -> tuple[NDArray, NDArray]:
    """A vector a phase for along a row, and one for each tap down a column."""
    along = np.zeros((1 << PHASE_BITS, LANES), np.int16)
    along[:, : TAPS * channels] = np.repeat(_weights(across, is_sharp, _ACROSS_BITS), channels, 1)
    return along, np.repeat(_weights(down, is_sharp, _DOWN_BITS), LANES, 1)


def _vector(bits: int, lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), lanes)


def _load(builder: Any, address: Any, kind: ir.Type) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _lanes_of(builder: Any, vector: Any, chosen: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _vector(32, len(chosen))(list(chosen)))


def _filter_of(channels: int) -> Any:
    """(pixels, stride, weights across, weights down) to a byte for each channel."""
    lanes = LANES if channels > 1 else LANES // 2
    shorts, wide, four = _vector(16, lanes), _vector(32, lanes), _vector(16, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pixels, stride, across, down = arguments
        sums = shorts([-_MID_GREY << _DOWN_BITS] * lanes)  # about grey, so that overshoot has room on both sides
        for tap in range(TAPS):
            row = _load(builder, builder.add(pixels, builder.mul(stride, stride.type(tap))), _vector(8, lanes))
            weight = _load(builder, builder.add(down, down.type(tap * ROW_BYTES)), shorts)
            sums = builder.add(sums, builder.mul(builder.zext(row, shorts), weight))
        products = builder.mul(builder.sext(sums, wide), builder.sext(_load(builder, across, shorts), wide))
        parts = builder.trunc(builder.lshr(products, wide([16] * lanes)), shorts)
        levels = four([((2 * _MID_GREY + 1 << _SUM_BITS) + TAPS) // 2] * 4)  # with what the parts were rounded down by
        for tap in range(TAPS):
            levels = builder.add(levels, _lanes_of(builder, parts, range(tap * channels, tap * channels + 4)))
        levels = builder.ashr(levels, four([_SUM_BITS] * 4))
        for comparison, limit in ("<", four([0] * 4)), (">", four([255] * 4)):
            levels = builder.select(builder.icmp_signed(comparison, levels, limit), limit, levels)
        return builder.bitcast(builder.trunc(levels, _vector(8, 4)), ir.IntType(32))

    return intrinsic(lambda typing, pixels, stride, across, down: (types.uint32(*[types.intp] * 4), generate))


grey, colour = _filter_of(1), _filter_of(3)


@intrinsic
def are_alike(typing: Any, first: Any, second: Any) -> Any:
    """Whether the `LANES` bytes at the second address all equal the one at the first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        level, row = (_load(builder, address, _vector(8, LANES)) for address in arguments)
        unlike = builder.icmp_unsigned("!=", row, _lanes_of(builder, level, [0] * LANES))
        return builder.icmp_unsigned("==", builder.bitcast(unlike, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(types.intp, types.intp), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Starts bringing a byte into the cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, to_keep, of_data])

    return types.void(types.intp), generate
