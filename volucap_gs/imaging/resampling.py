"""Filters and resamples an image along a smooth map in one pass, with no dense map and no copy between."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.imaging.filters import (
    COLUMN_BYTES,
    LANES,
    PHASE_BITS,
    ROW_BYTES,
    TAPS,
    are_alike,
    colour,
    grey,
    prefetch,
    weight_tables,
)

_PLACE_BITS = 16
_BYTES_AHEAD = 192, 256  # a cell reads more rows at once than the processor will fetch ahead by itself


@njit(inline="always")
def _span(nodes: NDArray, j: int, i: int, axis: int) -> tuple[int, int]:
    """The first pixel that the filter reads in one cell of the grid, and the one after its last."""
    corners = nodes[j, i, axis], nodes[j, i + 1, axis], nodes[j + 1, i, axis], nodes[j + 1, i + 1, axis]
    return (min(corners) >> _PLACE_BITS) - TAPS // 2, (max(corners) >> _PLACE_BITS) + TAPS // 2 + 1


@njit(inline="always")
def _is_flat(corner: int, stride: int, sides: tuple[int, int]) -> bool:
    """Whether the grey pixels from this address on, and a few more to their right, are all alike."""
    is_flat = True
    for row in range(sides[1]):
        for column in range(0, sides[0], LANES):
            is_flat &= are_alike(corner, corner + row * stride + column)
    return is_flat


@njit(inline="always")
def _along(nodes: NDArray, j: int, i: int, axis: int, step: int, down: int, across: int) -> tuple[int, int]:
    """A row's first place in a cell, and the step to the next. `down` and `across` are in half pixels."""
    left = nodes[j, i, axis] * (2 * step - down) + nodes[j + 1, i, axis] * down
    right = nodes[j, i + 1, axis] * (2 * step - down) + nodes[j + 1, i + 1, axis] * down
    return left * (2 * step - across) + right * across, 2 * (right - left)


@njit(inline="always")
def _taps(u: int, v: int, tables: tuple[int, int]) -> tuple[int, int, tuple[int, int]]:
    """For a place in phases: the first tap's column and row, and the addresses of the weights."""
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
    """Cell by cell. Places are whole numbers, so that a pixel comes out the same in whatever window it lies."""
    (height, width, channels), (step_bits, left, top) = image.shape, grid
    step, (across, down) = 1 << step_bits, filters
    start, stride, spare = np.intp(image.ctypes.data), width * channels, np.intp(patch.ctypes.data)
    tables = np.intp(across.ctypes.data), np.intp(down.ctypes.data)
    shift = _PLACE_BITS - PHASE_BITS + 2 * (step_bits + 1)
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
                prefetch(corner + row * stride + _BYTES_AHEAD[0])
                prefetch(corner + row * stride + _BYTES_AHEAD[1])
            for y in range(max(y0, 0), min(y0 + step, shape[0])):
                at, halves = (y * shape[1] + first) * channels, 1 - step % 2
                u, du = _along(nodes, j, i, 0, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                v, dv = _along(nodes, j, i, 1, step, 2 * (y - y0) + halves, 2 * (first - x0) + halves)
                if is_flat:
                    flat[at : at + max(count, 0)] = image[rows[0], columns[0], 0]
                elif is_inside and channels == 3:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        _store(flat, at + 3 * x, colour(start + row * stride + 3 * column, stride, *weights), 3)
                else:
                    for x in range(count):
                        column, row, weights = _taps(u + x * du >> shift, v + x * dv >> shift, tables)
                        pixels = start + row * stride + channels * column, stride
                        if not is_inside:
                            _gather(image, column, row, patch)
                            pixels = spare, LANES
                        levels = grey(*pixels, *weights) if channels == 1 else colour(*pixels, *weights)
                        _store(flat, at + channels * x, levels, channels)


def resampled(
    image: NDArray,
    nodes: NDArray,
    grid: tuple[int, int, int],
    shape: tuple[int, int],
    ratios: NDArray,
    is_sharp: bool,
) -> NDArray:
    """uint8, grey or RGB; beyond its edges the image repeats them.

    `grid` is (b, left, top). `nodes[j, i]` is the place in the image of the output's point
    ((i - 0.5) * 2^b - left, (j - 0.5) * 2^b - top). `ratios` are its pixels to an output pixel, up to 2.
    """
    source = np.ascontiguousarray(np.atleast_3d(image)).view()
    if source.dtype != np.uint8 or source.shape[2] not in (1, 3) or not source.size:
        raise ValueError(f"a {source.dtype} image of shape {image.shape} cannot be resampled")
    source.flags.writeable = False  # so that the kernel is compiled once
    far = 2 * max(source.shape)
    places = np.rint(np.nan_to_num(nodes).clip(-far, far) * 2**_PLACE_BITS).astype(np.int64)
    places += 1 << _PLACE_BITS - PHASE_BITS - 1  # to the nearest phase
    across, down = (round(float(ratio), 3) for ratio in ratios)
    out = np.empty((*shape, source.shape[2]), np.uint8)
    filters = weight_tables(across, down, is_sharp, source.shape[2])
    _resample(source, places, grid, filters, np.zeros((TAPS, LANES), np.uint8), out.reshape(-1), shape)
    return out.reshape(*shape, *image.shape[2:])
