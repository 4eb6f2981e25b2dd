"""Alpha-blends depth-sorted 2D Gaussians into an image, and the backward pass.

A thread takes one tile at a time. A tile has 64 blocks of 4 x 4 pixels, so a set of them is one integer. Each splat
visits only the blocks that its ellipse reaches and that still let light through, and its gradient sums stay in
registers until it leaves the tile.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from volucap_gs.render.backend import TILE
from volucap_gs.render.cpu.columns import Lanes, dot, plus, times
from volucap_gs.render.cpu.kernel_pool import claim
from volucap_gs.render.cpu.projection import (
    BLUE,
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    ELLIPSE_WIDTH,
    GREEN,
    LOG2_MIN_ALPHA,
    LOG2_OPACITY,
    REACH_Y,
    RED,
    SHEAR,
    SUMS_WIDTH,
    TIP,
    WAIST,
    U,
    V,
)
from volucap_gs.render.cpu.simd import (
    LANES,
    LOG2_E,
    absolute,
    any_lane,
    bit_ranges,
    broadcast,
    inlined,
    kernel,
    maximum,
    minimum,
    reduce_sums,
    sqrt,
    unclamped_exp2,
    where,
)
from volucap_gs.render.cpu.simd_memory import BLOCK, aligned_floats, load, load_block, prefetch, store, store_block
from volucap_gs.render.cpu.tiles import BLOCKS, TileLists
from volucap_gs.render.gsplat_constants import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE

# A block's state is eight vectors: its pixels' places in the tile, the transmittance, and RGB or its gradient; going
# backward, also alpha's gradient and what the splats still to come add to the loss.
_X, _Y, _TRANSMITTANCE, _R, _G, _B, _A, _REMAINDER = range(0, 8 * LANES, LANES)
_STATE = 9 * LANES  # an odd count of cache lines spreads them over the cache's sets
_BLOCK_COUNT = BLOCKS * BLOCKS
_LOG2_MAX_ALPHA = math.log2(MAX_ALPHA)
_GRADIENT_TRANSMITTANCE = MIN_ALPHA  # a block that lets less light through passes no gradient on
_BATCH = 32  # entries, between two looks for finished blocks
_LOOKAHEAD = 8
_SLACK_PX = 0.01  # for rounding
_OFFSETS = np.array([np.arange(LANES) % BLOCK + 0.5, np.arange(LANES) // BLOCK + 0.5], np.float32)
# Eight lanes find the right ends of a tile's rows of blocks, and eight the left ends.
_ROW_TOPS = np.arange(LANES, dtype=np.float32) % BLOCKS * BLOCK + 0.5
_SIDES = np.repeat(np.array([1, -1], np.float32), BLOCKS)
_END_SHIFTS = np.repeat(np.array([BLOCK - 0.5 + _SLACK_PX, 0.5 - _SLACK_PX], np.float32), BLOCKS)


@kernel
def _new_state() -> NDArray:
    state = aligned_floats(_BLOCK_COUNT * _STATE)
    for block in range(_BLOCK_COUNT):
        store(state, block * _STATE + _X, load(_OFFSETS, 0) + block % BLOCKS * BLOCK)
        store(state, block * _STATE + _Y, load(_OFFSETS, LANES) + block // BLOCKS * BLOCK)
    return state


@inlined
def _blocks_reached(ellipses: NDArray, splat: int, left: float, top: float) -> int:
    """Within a row of blocks, an ellipse is widest at the height that is nearest to its tip's."""
    sides, tops = load(_SIDES, 0), load(_ROW_TOPS, 0) + (top - ellipses[splat, V])
    dy = minimum(maximum(sides * ellipses[splat, TIP], tops), tops + (BLOCK - 1))
    heights = dy / ellipses[splat, REACH_Y]
    squares = 1.0 - heights * heights
    ends = dy * ellipses[splat, SHEAR] + sides * ellipses[splat, WAIST] * sqrt(absolute(squares))
    ends = (ends + (ellipses[splat, U] - left) + load(_END_SHIFTS, 0)) * (1 / BLOCK)
    return bit_ranges(where(squares > 0.0, minimum(maximum(ends, 0.0), BLOCKS), 0.0))


@inlined
def _still_open(state: NDArray, blocks: int, transmittance: float) -> int:
    found = 0
    while blocks:
        block = trailing_zeros(blocks)
        found |= np.int64(any_lane(load(state, block * _STATE + _TRANSMITTANCE) > transmittance)) << block
        blocks &= blocks - 1
    return found


@inlined
def _read_ellipse(ellipses: NDArray, splat: int, left: float, top: float) -> tuple:
    """Its centre in the tile and the terms of log2(alpha); and its colour."""
    shape = (
        broadcast(ellipses[splat, U] - left),
        broadcast(ellipses[splat, V] - top),
        broadcast(ellipses[splat, CONIC_XX]) * (-0.5 * LOG2_E),
        broadcast(ellipses[splat, CONIC_XY]) * -LOG2_E,
        broadcast(ellipses[splat, CONIC_YY]) * (-0.5 * LOG2_E),
        broadcast(ellipses[splat, LOG2_OPACITY]),
    )
    return shape, (broadcast(ellipses[splat, RED]), broadcast(ellipses[splat, GREEN]), broadcast(ellipses[splat, BLUE]))


@inlined
def _cover(state: NDArray, at: int, shape: tuple) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Puts a splat over a block. Returns the offsets from its centre, log2(alpha), alpha, and its weight.

    A finished pixel keeps its transmittance as a negative number.
    """
    u, v, xx, xy, yy, log_opacity = shape
    dx, dy, before = load(state, at + _X) - u, load(state, at + _Y) - v, load(state, at + _TRANSMITTANCE)
    exponent = dx * (xx * dx + xy * dy) + (yy * dy * dy + log_opacity)
    alpha = where(exponent > LOG2_MIN_ALPHA, unclamped_exp2(minimum(exponent, _LOG2_MAX_ALPHA)), 0.0)
    weight = alpha * before
    after = before - weight
    is_open = after > MIN_TRANSMITTANCE
    store(state, at + _TRANSMITTANCE, where(is_open, after, -absolute(before)))
    return dx, dy, exponent, alpha, where(is_open, weight, 0.0)


@inlined
def _clear(state: NDArray, rgba: NDArray, left: int, top: int) -> None:
    for at in range(0, _BLOCK_COUNT * _STATE, _STATE):
        is_inside = (load(state, at + _X) < rgba.shape[2] - left) & (load(state, at + _Y) < rgba.shape[1] - top)
        store(state, at + _TRANSMITTANCE, where(is_inside, 1.0, 0.0))
        for channel in (_R, _G, _B):
            store(state, at + channel, 0.0)


@kernel
def blend(counter: NDArray, ellipses: NDArray, tiles: TileLists, rgba: NDArray) -> None:
    """Fills `rgba` [4, H, W] with premultiplied colour."""
    state = _new_state()
    across, starts, entries, _, reached = tiles
    while True:
        tile = claim(counter)
        if tile >= len(starts) - 1:
            return
        left, top, end = tile % across * TILE, tile // across * TILE, starts[tile + 1]
        corner = np.float32(left), np.float32(top)
        _clear(state, rgba, left, top)
        unfinished = with_gradient = -1
        for first in range(starts[tile], end, _BATCH):
            batch, touched = range(first, min(first + _BATCH, end)), 0
            for entry in batch:  # apart from the blending, whose branches would wait for it
                upcoming = entries[np.uintp(min(entry + _BATCH, len(entries) - 1)), 0]
                prefetch(ellipses, np.intp(upcoming) * ELLIPSE_WIDTH)
                reached[np.uintp(entry)] = _blocks_reached(ellipses, entries[np.uintp(entry), 0], *corner)
            for entry in batch:
                blocks = reached[np.uintp(entry)] & unfinished
                reached[np.uintp(entry)], touched = blocks & with_gradient, touched | blocks
                shape, colour = _read_ellipse(ellipses, entries[np.uintp(entry), 0], *corner)
                while blocks:
                    at = trailing_zeros(blocks) * _STATE
                    blocks &= blocks - 1
                    weight = _cover(state, at, shape)[4]
                    store(state, at + _R, load(state, at + _R) + weight * colour[0])
                    store(state, at + _G, load(state, at + _G) + weight * colour[1])
                    store(state, at + _B, load(state, at + _B) + weight * colour[2])
            unfinished &= ~touched | _still_open(state, touched, 0.0)
            with_gradient &= ~touched | _still_open(state, touched & with_gradient, _GRADIENT_TRANSMITTANCE)
        for block in range(_BLOCK_COUNT):
            at, y, x = block * _STATE, top + block // BLOCKS * BLOCK, left + block % BLOCKS * BLOCK
            for channel in range(3):
                store_block(rgba, channel, y, x, load(state, at + _R + channel * LANES))
            store_block(rgba, 3, y, x, 1.0 - absolute(load(state, at + _TRANSMITTANCE)))


@inlined
def _load_gradient(state: NDArray, rgba: NDArray, rgba_grad: NDArray, left: int, top: int) -> None:
    _clear(state, rgba, left, top)
    for block in range(_BLOCK_COUNT):
        at, y, x = block * _STATE, top + block // BLOCKS * BLOCK, left + block % BLOCKS * BLOCK
        remainder = broadcast(0.0)
        for channel in range(4):
            grad = load_block(rgba_grad, channel, y, x)
            store(state, at + _R + channel * LANES, grad)
            remainder += grad * load_block(rgba, channel, y, x)
        store(state, at + _REMAINDER, remainder)


@kernel
def blend_backward(
    counter: NDArray, ellipses: NDArray, tiles: TileLists, rgba: NDArray, rgba_grad: NDArray, sums: NDArray
) -> None:
    """Goes front to back like `blend`: the contribution behind a splat is the final image minus those in front."""
    state = _new_state()
    across, starts, entries, _, reached = tiles
    while True:
        tile = claim(counter)
        if tile >= len(starts) - 1:
            return
        if starts[tile] == starts[tile + 1]:
            continue
        left, top = tile % across * TILE, tile // across * TILE
        _load_gradient(state, rgba, rgba_grad, left, top)
        for entry in range(starts[tile], starts[tile + 1]):
            upcoming = np.uintp(min(entry + _LOOKAHEAD, len(entries) - 1))  # depth order is random in memory
            prefetch(ellipses, np.intp(entries[upcoming, 0]) * ELLIPSE_WIDTH)
            prefetch(sums, np.intp(entries[upcoming, 1]) * SUMS_WIDTH)
            splat, slot, blocks = entries[np.uintp(entry), 0], entries[np.uintp(entry), 1], reached[np.uintp(entry)]
            if not blocks:
                store(sums, np.intp(slot) * SUMS_WIDTH, 0.0)
                continue
            shape, colour = _read_ellipse(ellipses, splat, np.float32(left), np.float32(top))
            low = high = colour_grad = (broadcast(0.0), broadcast(0.0), broadcast(0.0))
            while blocks:
                at = trailing_zeros(blocks) * _STATE
                blocks &= blocks - 1
                dx, dy, exponent, alpha, weight = _cover(state, at, shape)
                pixel_grad = load(state, at + _R), load(state, at + _G), load(state, at + _B)
                own = weight * (dot(pixel_grad, colour) + load(state, at + _A))
                behind = load(state, at + _REMAINDER) - own
                store(state, at + _REMAINDER, behind)
                s = where((weight > 0.0) & (exponent < _LOG2_MAX_ALPHA), own - behind * (alpha / (1.0 - alpha)), 0.0)
                sx, sy = s * dx, s * dy
                low = plus(low, (s, sx, sy))
                high = plus(high, (sx * dx, sx * dy, sy * dy))
                colour_grad = plus(colour_grad, times(pixel_grad, weight))
            store(sums, np.intp(slot) * SUMS_WIDTH, reduce_sums(low + high + colour_grad))
