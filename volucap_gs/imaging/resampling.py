"""Filters (5 x 5 taps) and resamples an image along a smooth map in one pass, with no dense map or intermediate copy.

The SIMD code for a pixel is written as LLVM IR, since LLVM does not vectorise it. It checks no bounds.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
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
_KEYS = -0.75  # the parameter of Keys' cubic, as in OpenCV
_POSITION_BITS = 16
_BYTES_AHEAD = 192, 256  # a cell reads more rows at once than the hardware prefetcher follows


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
def _weight_tables(across: float, down: float, is_sharp: bool, channels: int) -> tuple[NDArray, NDArray]:
    """Along a row, a vector for each phase; down a column, one for each phase and tap."""
    along = np.zeros((1 << PHASE_BITS, LANES), np.int16)
    along[:, : TAPS * channels] = np.repeat(_weights(across, is_sharp, _ACROSS_BITS), channels, 1)
    return along, np.repeat(_weights(down, is_sharp, _DOWN_BITS), LANES, 1)


def _vector(bits: int, lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), lanes)


def _load(builder: Any, address: Any, kind: ir.Type) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _shuffle(builder: Any, vector: Any, chosen: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _vector(32, len(chosen))(list(chosen)))


def _filter_of(channels: int) -> Any:
    """The SIMD code for one pixel: (pixels, stride, weights across, weights down) to a byte for each channel."""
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
            levels = builder.add(levels, _shuffle(builder, parts, range(tap * channels, tap * channels + 4)))
        levels = builder.ashr(levels, four([_SUM_BITS] * 4))
        for comparison, limit in ("<", four([0] * 4)), (">", four([255] * 4)):
            levels = builder.select(builder.icmp_signed(comparison, levels, limit), limit, levels)
        return builder.bitcast(builder.trunc(levels, _vector(8, 4)), ir.IntType(32))

    return intrinsic(lambda typing, pixels, stride, across, down: (types.uint32(*[types.intp] * 4), generate))


_filter_grey, _filter_rgb = _filter_of(1), _filter_of(3)


@intrinsic
def _all_equal(typing: Any, first: Any, second: Any) -> Any:
    """Whether the `LANES` bytes at the second address all equal the one at the first."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        level, row = (_load(builder, address, _vector(8, LANES)) for address in arguments)
        unequal = builder.icmp_unsigned("!=", row, _shuffle(builder, level, [0] * LANES))
        return builder.icmp_unsigned("==", builder.bitcast(unequal, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(types.intp, types.intp), generate


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    """Starts bringing a byte into the cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, to_keep, of_data])

    return types.void(types.intp), generate


@njit(inline="always")
def _span(nodes: NDArray, j: int, i: int, axis: int) -> tuple[int, int]:
    """The first pixel that the filter reads in one cell of the grid, and the one after its last."""
    corners = nodes[j, i, axis], nodes[j, i + 1, axis], nodes[j + 1, i, axis], nodes[j + 1, i + 1, axis]
    return (min(corners) >> _POSITION_BITS) - TAPS // 2, (max(corners) >> _POSITION_BITS) + TAPS // 2 + 1


@njit(inline="always")
def _is_flat(corner: int, stride: int, sides: tuple[int, int]) -> bool:
    """Whether the grey pixels from this address on, and a few more to their right, are all equal."""
    is_flat = True
    for row in range(sides[1]):
        for column in range(0, sides[0], LANES):
            is_flat &= _all_equal(corner, corner + row * stride + column)
    return is_flat


@njit(inline="always")
def _along(nodes: NDArray, j: int, i: int, axis: int, step: int, down: int, across: int) -> tuple[int, int]:
    """A row's first source position in a cell, and the step to the next. `down` and `across` are in half pixels."""
    left = nodes[j, i, axis] * (2 * step - down) + nodes[j + 1, i, axis] * down
    right = nodes[j, i + 1, axis] * (2 * step - down) + nodes[j + 1, i + 1, axis] * down
    return left * (2 * step - across) + right * across, 2 * (right - left)


@njit(inline="always")
def _taps(u: int, v: int, tables: tuple[int, int]) -> tuple[int, int, tuple[int, int]]:
    """For a position in phases: the first tap's column and row, and the addresses of the weights."""
    last_phase = (1 << PHASE_BITS) - 1
    weights = tables[0] + ROW_BYTES * (u & last_phase), tables[1] + COLUMN_BYTES * (v & last_phase)
    return (u >> PHASE_BITS) - TAPS // 2, (v >> PHASE_BITS) - TAPS // 2, weights


@njit(nogil=True, cache=True, _nrt=False)
def _gather(image: NDArray, column: int, row: int, patch: NDArray) -> None:
    height, width, channels = image.shape
    for j in range(TAPS):
        for i in range(TAPS):
            y, x = min(max(row + j, 0), height - 1), min(max(column + i, 0), width - 1)
            for channel in range(channels):
                patch[j, i * channels + channel] = image[y, x, channel]


@njit(inline="always")
def _store(flat: NDArray, at: int, levels: int, channels: int) -> None:
    for channel in range(channels):
        flat[np.uint64(at + channel)] = levels >> 8 * channel


@njit(nogil=True, cache=True, _nrt=False)
def _resample(
    image: NDArray,
    nodes: NDArray,
    grid: tuple[int, int, int],
    filters: tuple,
    patch: NDArray,
    flat: NDArray,
    shape: tuple[int, int],
) -> None:
    """Cell by cell. Positions are fixed-point, so that a pixel has the same value in any window."""
    (height, width, channels), (step_bits, left, top) = image.shape, grid
    step, (across, down) = 1 << step_bits, filters
    start, stride, spare = np.intp(image.ctypes.data), width * channels, np.intp(patch.ctypes.data)
    tables = np.intp(across.ctypes.data), np.intp(down.ctypes.data)
    shift = _POSITION_BITS - PHASE_BITS + 2 * (step_bits + 1)
    for j in range(nodes.shape[0] - 1):
        for i in range(nodes.shape[1] - 1):
            x0, y0 = i * step - (step + 1) // 2 - left, j * step - (step + 1) // 2 - top
            first, count = max(x0, 0), min(x0 + step, shape[1]) - max(x0, 0)
            columns, rows = _span(nodes, j, i, 0), _span(nodes, j, i, 1)
            # Not the last row, since a vector reads a little past its taps.
            is_inside = columns[0] >= 0 and rows[0] >= 0 and columns[1] <= width and rows[1] < height
            corner = start + rows[0] * stride + columns[0] * channels
            sides = columns[1] - columns[0], rows[1] - rows[0]
            is_flat = is_inside and channels == 1 and width >= LANES and _is_flat(corner, stride, sides)
            for row in range(sides[1] if is_inside else 0):
                _prefetch(corner + row * stride + _BYTES_AHEAD[0])
                _prefetch(corner + row * stride + _BYTES_AHEAD[1])
            for y in range(max(y0, 0), min(y0 + step, shape[0])):
                at, halves = (y * shape[1] + first) * channels, 1 - step % 2
                u, du = _along(nodes, j, i, 0, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                v, dv = _along(nodes, j, i, 1, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                if is_flat:
                    flat[at : at + max(count, 0)] = image[rows[0], columns[0], 0]
                elif is_inside and channels == 3:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        _store(flat, at + 3 * x, _filter_rgb(start + row * stride + 3 * column, stride, *weights), 3)
                else:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        pixels = start + row * stride + channels * column, stride
                        if not is_inside:
                            _gather(image, column, row, patch)
                            pixels = spare, LANES
                        levels = _filter_grey(*pixels, *weights) if channels == 1 else _filter_rgb(*pixels, *weights)
                        _store(flat, at + channels * x, levels, channels)


def resample(
    image: NDArray,
    nodes: NDArray,
    grid: tuple[int, int, int],
    shape: tuple[int, int],
    ratios: NDArray,
    is_sharp: bool,
) -> NDArray:
    """uint8, grey or RGB, with replicated borders.

    `grid` is (b, left, top). `nodes[j, i]` is the source position of the output's point
    ((i - 0.5) * 2^b - left, (j - 0.5) * 2^b - top). `ratios` are source pixels for each output pixel, up to 2.
    """
    source = np.ascontiguousarray(np.atleast_3d(image)).view()
    if source.dtype != np.uint8 or source.shape[2] not in (1, 3) or not source.size:
        raise ValueError(f"a {source.dtype} image of shape {image.shape} cannot be resampled")
    source.flags.writeable = False  # so that the kernel is compiled once
    far = 2 * max(source.shape)
    positions = np.rint(np.nan_to_num(nodes).clip(-far, far) * 2**_POSITION_BITS).astype(np.int64)
    positions += 1 << _POSITION_BITS - PHASE_BITS - 1  # to the nearest phase
    across, down = (round(float(ratio), 3) for ratio in ratios)
    out = np.empty((*shape, source.shape[2]), np.uint8)
    filters = _weight_tables(across, down, is_sharp, source.shape[2])
    _resample(source, positions, grid, filters, np.zeros((TAPS, LANES), np.uint8), out.reshape(-1), shape)
    return out.reshape(*shape, *image.shape[2:])
