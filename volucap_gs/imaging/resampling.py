"""Filters and resamples a picture along a smooth map in one pass, with no dense map and no copy between."""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

TAPS, _LANES = 5, 16  # five RGB pixels fill one vector
_PHASE_BITS, _PLACE_BITS = 8, 16
_ALIASING_RATIO = 1.2  # source pixels to each output pixel, past which the filter widens
_KEYS = -0.75


def _cubic(gaps: NDArray) -> NDArray:
    near, far = ((_KEYS + 2) * gaps - _KEYS - 3) * gaps**2 + 1, _KEYS * (gaps - 1) * (gaps - 2) ** 2
    return np.where(gaps < 1, near, np.where(gaps < 2, far, 0))


@lru_cache(maxsize=64)
def _weights(ratio: float, is_sharp: bool, channels: int) -> NDArray:
    """[phases, lanes]: each tap's weight, once for each channel. Only a sharp filter overshoots."""
    gaps = np.abs(np.arange(TAPS) - TAPS // 2 - np.arange(-0.5, 0.5, 0.5**_PHASE_BITS)[:, None])
    if ratio <= _ALIASING_RATIO:
        weights = _cubic(gaps) if is_sharp else np.maximum(1 - gaps, 0)
    elif is_sharp:
        weights = np.sinc(gaps / ratio) * np.sinc(gaps / (TAPS / 2))
    else:
        weights = np.clip((ratio + 1) / 2 - gaps, 0, 1)  # how much of each pixel the output pixel covers
    table = np.zeros((len(gaps), _LANES), np.float32)
    table[:, : TAPS * channels] = np.repeat(weights / weights.sum(1, keepdims=True), channels, 1)
    return table


def _filter_of(channels: int) -> Any:
    """The vector code for one output pixel, which LLVM does not find by itself. It returns a byte for each channel."""
    lanes = _LANES if channels > 1 else _LANES // 2
    floats, four = ir.VectorType(ir.FloatType(), lanes), ir.VectorType(ir.FloatType(), 4)

    def indices(values: Any) -> ir.Constant:
        return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pixels, stride, across, down = arguments

        def load(address: Any, offset: Any, kind: ir.Type) -> Any:
            return builder.load(builder.inttoptr(builder.add(address, offset), kind.as_pointer()), align=1)

        total = None
        for tap in range(TAPS):
            row = load(pixels, builder.mul(stride, stride.type(tap)), ir.VectorType(ir.IntType(8), lanes))
            weight = load(down, down.type(4 * tap), four)
            weight = builder.shuffle_vector(weight, weight, indices([0] * lanes))
            term = builder.fmul(builder.uitofp(row, floats), weight, flags=["contract"])
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        total, levels = builder.fmul(total, load(across, across.type(0), floats)), four([0.5] * 4)
        for tap in range(TAPS):
            part = builder.shuffle_vector(total, total, indices(range(tap * channels, tap * channels + 4)))
            levels = builder.fadd(levels, part)
        whole = builder.fptosi(levels, ir.VectorType(ir.IntType(32), 4))
        for comparison, limit in ("<", indices([0] * 4)), (">", indices([255] * 4)):
            whole = builder.select(builder.icmp_signed(comparison, whole, limit), limit, whole)
        return builder.bitcast(builder.trunc(whole, ir.VectorType(ir.IntType(8), 4)), ir.IntType(32))

    return intrinsic(lambda typing, pixels, stride, across, down: (types.uint32(*[types.intp] * 4), generate))


_grey, _colour = _filter_of(1), _filter_of(3)


@njit(inline="always")
def _span(nodes: NDArray, j: int, i: int, axis: int) -> tuple[int, int]:
    """The first pixel that the filter reads in one cell of the grid, and the one after its last."""
    corners = nodes[j, i, axis], nodes[j, i + 1, axis], nodes[j + 1, i, axis], nodes[j + 1, i + 1, axis]
    return (min(corners) >> _PLACE_BITS) - TAPS // 2, (max(corners) >> _PLACE_BITS) + TAPS // 2 + 1


@njit(inline="always")
def _is_flat(picture: NDArray, columns: tuple[int, int], rows: tuple[int, int]) -> bool:
    level, differences = picture[rows[0], columns[0], 0], 0
    for row in range(np.uint64(rows[0]), np.uint64(rows[1])):
        for column in range(np.uint64(columns[0]), np.uint64(columns[1])):
            differences |= picture[row, column, 0] ^ level
    return differences == 0


@njit(inline="always")
def _along(nodes: NDArray, j: int, i: int, axis: int, step: int, down: int, across: int) -> tuple[int, int]:
    """A row's first place in a cell, and the step to the next. `down` and `across` are in half pixels."""
    left = nodes[j, i, axis] * (2 * step - down) + nodes[j + 1, i, axis] * down
    right = nodes[j, i + 1, axis] * (2 * step - down) + nodes[j + 1, i + 1, axis] * down
    return left * (2 * step - across) + right * across, 2 * (right - left)


@njit(inline="always")
def _taps(u: int, v: int, tables: tuple[int, int]) -> tuple[int, int, tuple[int, int]]:
    """For a place in phases: the first tap's column and row, and the addresses of the weights."""
    last_phase = (1 << _PHASE_BITS) - 1
    weights = tables[0] + 4 * _LANES * (u & last_phase), tables[1] + 4 * _LANES * (v & last_phase)
    return (u >> _PHASE_BITS) - TAPS // 2, (v >> _PHASE_BITS) - TAPS // 2, weights


@njit(nogil=True, cache=True, _nrt=False)
def _gather(picture: NDArray, column: int, row: int, patch: NDArray) -> None:
    height, width, channels = picture.shape
    for j in range(TAPS):
        for i in range(TAPS):
            y, x = min(max(row + j, 0), height - 1), min(max(column + i, 0), width - 1)
            for channel in range(channels):
                patch[j, i * channels + channel] = picture[y, x, channel]


@njit(inline="always")
def _store(flat: NDArray, at: int, levels: int, channels: int) -> None:
    for channel in range(channels):
        flat[np.uint64(at + channel)] = levels >> 8 * channel


@njit(nogil=True, cache=True, _nrt=False)
def _resample(
    picture: NDArray,
    nodes: NDArray,
    grid: tuple[int, int, int],
    filters: tuple,
    patch: NDArray,
    flat: NDArray,
    shape: tuple[int, int],
) -> None:
    """Cell by cell. Places are whole numbers, so that a pixel comes out the same in whatever window it lies."""
    (height, width, channels), (step_bits, left, top) = picture.shape, grid
    step, (across, down) = 1 << step_bits, filters
    start, stride, spare = np.intp(picture.ctypes.data), width * channels, np.intp(patch.ctypes.data)
    tables, shift = (
        (np.intp(across.ctypes.data), np.intp(down.ctypes.data)),
        _PLACE_BITS - _PHASE_BITS + 2 * step_bits + 2,
    )
    for j in range(nodes.shape[0] - 1):
        for i in range(nodes.shape[1] - 1):
            x0, y0 = i * step - (step + 1) // 2 - left, j * step - (step + 1) // 2 - top
            first, count = max(x0, 0), min(x0 + step, shape[1]) - max(x0, 0)
            columns, rows = _span(nodes, j, i, 0), _span(nodes, j, i, 1)
            # Not the last row, since a vector reads a little past its taps.
            is_inside = columns[0] >= 0 and rows[0] >= 0 and columns[1] <= width and rows[1] < height
            is_flat = is_inside and channels == 1 and _is_flat(picture, columns, rows)
            for y in range(max(y0, 0), min(y0 + step, shape[0])):
                at, halves = (y * shape[1] + first) * channels, 1 - step % 2
                u, du = _along(nodes, j, i, 0, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                v, dv = _along(nodes, j, i, 1, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                if is_flat:
                    for x in range(count):
                        flat[np.uint64(at + x)] = picture[rows[0], columns[0], 0]
                elif is_inside and channels == 3:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        _store(flat, at + 3 * x, _colour(start + row * stride + 3 * column, stride, *weights), 3)
                else:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        pixels = start + row * stride + channels * column, stride
                        if not is_inside:
                            _gather(picture, column, row, patch)
                            pixels = spare, _LANES
                        levels = _grey(*pixels, *weights) if channels == 1 else _colour(*pixels, *weights)
                        _store(flat, at + channels * x, levels, channels)


def resampled(
    picture: NDArray,
    nodes: NDArray,
    grid: tuple[int, int, int],
    shape: tuple[int, int],
    ratios: NDArray,
    is_sharp: bool,
) -> NDArray:
    """uint8, grey or RGB; beyond its edges the picture repeats them.

    `grid` is (b, left, top). `nodes[j, i]` is the place in the picture of the output's point
    ((i - 0.5) * 2^b - left, (j - 0.5) * 2^b - top). `ratios` are the picture's pixels to an output pixel, up to 2.
    """
    source = np.ascontiguousarray(np.atleast_3d(picture)).view()
    if source.dtype != np.uint8 or source.shape[2] not in (1, 3) or not source.size:
        raise ValueError(f"a {source.dtype} picture of shape {picture.shape} cannot be resampled")
    source.flags.writeable = False  # so that the kernel is compiled once
    far = 2 * max(source.shape)
    places = np.rint(np.nan_to_num(nodes).clip(-far, far) * 2**_PLACE_BITS).astype(np.int64)
    places += 1 << _PLACE_BITS - _PHASE_BITS - 1  # to the nearest phase
    across, down = (round(float(ratio), 3) for ratio in ratios)
    out = np.empty((*shape, source.shape[2]), np.uint8)
    filters = _weights(across, is_sharp, source.shape[2]), _weights(down, is_sharp, 1)
    _resample(source, places, grid, filters, np.zeros((TAPS, _LANES), np.uint8), out.reshape(-1), shape)
    return out.reshape(*shape, *picture.shape[2:])
