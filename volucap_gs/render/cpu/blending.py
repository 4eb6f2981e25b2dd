"""Alpha-blends depth-sorted 2D Gaussians into an image, and the backward pass.

A thread takes one tile at a time. Each splat visits only the 4 x 4 blocks that it reaches, so small splats waste
few SIMD lanes, and its gradient sums stay in registers until it leaves the tile.
"""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.columns import Lanes, Vector, dot, plus, times
from volucap_gs.render.cpu.kernel_pool import claim
from volucap_gs.render.cpu.projection import (
    BLUE,
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    ELLIPSE_WIDTH,
    GREEN,
    OPACITY,
    RED,
    SUMS_WIDTH,
    U,
    V,
)
from volucap_gs.render.cpu.simd import (
    LANES,
    LOG2_E,
    any_lane,
    broadcast,
    exp2,
    inlined,
    kernel,
    load,
    minimum,
    prefetch,
    reduce_sum,
    store,
    where,
)
from volucap_gs.render.cpu.tiles import BLOCK, BLOCKS, TILE, TileLists
from volucap_gs.render.gsplat_constants import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE

# A block's state is six vectors: RGBA (or its gradient), the transmittance, and, going backward, what the splats
# still to come add to the loss.
_R, _G, _B, _A, _TRANSMITTANCE, _REMAINDER = range(0, 6 * LANES, LANES)
_STATE = 6 * LANES
_LOOKAHEAD = 4
_OFFSETS = np.array([np.arange(LANES) % BLOCK + 0.5, np.arange(LANES) // BLOCK + 0.5], np.float32)


@inlined
def _new_state() -> NDArray:
    """Aligned, because a vector that straddles two cache lines costs twice as much."""
    memory = np.zeros(BLOCKS * BLOCKS * _STATE + LANES, np.float32)
    return memory[(-np.int64(memory.ctypes.data) % 64) // 4 :]


@inlined
def _state_index(x: int, y: int) -> int:
    return (y // BLOCK * BLOCKS + x // BLOCK) * _STATE + y % BLOCK * BLOCK + x % BLOCK


@inlined
def _blocks_in_tile(blocks: NDArray, splat: int, left: int, top: int) -> tuple[int, int, int, int]:
    column, row = left // BLOCK, top // BLOCK
    return (
        max(blocks[splat, 0] - column, 0),
        min(blocks[splat, 1] - column + 1, BLOCKS),
        max(blocks[splat, 2] - row, 0),
        min(blocks[splat, 3] - row + 1, BLOCKS),
    )


@inlined
def _fetch_ahead(ellipses: NDArray, blocks: NDArray, entries: NDArray, entry: int) -> int:
    """Prefetches an upcoming splat, since depth order is random in memory. Returns that splat's gradient slot."""
    upcoming = np.uintp(min(entry + _LOOKAHEAD, len(entries) - 1))
    splat = np.intp(entries[upcoming, 0])
    prefetch(ellipses, splat * ELLIPSE_WIDTH)
    prefetch(ellipses, splat * ELLIPSE_WIDTH + BLUE)
    prefetch(blocks, splat * 4)
    return np.intp(entries[upcoming, 1])  # type: ignore[return-value]


@inlined
def _read_ellipse(ellipses: NDArray, splat: int, left: int, top: int) -> tuple:
    """Offsets of the tile's first block from the centre, the exponent's terms, the opacity and the colour."""
    exponent = (
        broadcast(ellipses[splat, CONIC_XX]) * (-0.5 * LOG2_E),
        broadcast(ellipses[splat, CONIC_XY]) * -LOG2_E,
        broadcast(ellipses[splat, CONIC_YY]) * (-0.5 * LOG2_E),
    )
    dx, dy = load(_OFFSETS, 0) + left - ellipses[splat, U], load(_OFFSETS, LANES) + top - ellipses[splat, V]
    colour = broadcast(ellipses[splat, RED]), broadcast(ellipses[splat, GREEN]), broadcast(ellipses[splat, BLUE])
    return dx, dy, exponent, broadcast(ellipses[splat, OPACITY]), colour


@inlined
def _cover(dx: Lanes, dy: Lanes, exponent: Vector, opacity: Lanes, before: Lanes) -> tuple:
    """A splat's alpha, its weight in the pixel, and the transmittance after it: 0 once the pixel is finished."""
    alpha = minimum(opacity * exp2(dx * (exponent[0] * dx + exponent[1] * dy) + exponent[2] * dy * dy), MAX_ALPHA)
    alpha = where(alpha < MIN_ALPHA, 0.0, alpha)
    weight = alpha * before
    after = before - weight
    is_open = after > MIN_TRANSMITTANCE
    return alpha, where(is_open, weight, 0.0), where(is_open, after, 0.0)


@kernel
def blend(counter: NDArray, ellipses: NDArray, tiles: TileLists, rgba: NDArray) -> None:
    """Fills `rgba` [4, H, W], which starts as zeros, with premultiplied colour."""
    state = _new_state()
    across, starts, entries, _, blocks = tiles
    while True:
        tile = claim(counter)
        if tile >= len(starts) - 1:
            return
        if starts[tile] == starts[tile + 1]:
            continue
        left, top = tile % across * TILE, tile // across * TILE
        state[:] = 0
        for block in range(BLOCKS * BLOCKS):
            store(state, block * _STATE + _TRANSMITTANCE, 1.0)
        for entry in range(starts[tile], starts[tile + 1]):
            _fetch_ahead(ellipses, blocks, entries, entry)
            splat = entries[np.uintp(entry), 0]
            x0, x1, y0, y1 = _blocks_in_tile(blocks, splat, left, top)
            dx, dy, exponent, opacity, colour = _read_ellipse(ellipses, splat, left, top)
            for y in range(y0, y1):
                for x in range(x0, x1):
                    at = (y * BLOCKS + x) * _STATE
                    before = load(state, at + _TRANSMITTANCE)
                    if not any_lane(before > 0.0):
                        continue
                    _, weight, after = _cover(dx + x * BLOCK, dy + y * BLOCK, exponent, opacity, before)
                    store(state, at + _TRANSMITTANCE, after)
                    store(state, at + _R, load(state, at + _R) + weight * colour[0])
                    store(state, at + _G, load(state, at + _G) + weight * colour[1])
                    store(state, at + _B, load(state, at + _B) + weight * colour[2])
                    store(state, at + _A, load(state, at + _A) + weight)
        for y in range(min(TILE, rgba.shape[1] - top)):
            for x in range(min(TILE, rgba.shape[2] - left)):
                at = _state_index(x, y)
                for channel in range(4):
                    rgba[channel, np.uintp(top + y), np.uintp(left + x)] = state[np.uintp(at + channel * LANES)]


@inlined
def _load_gradient(state: NDArray, rgba: NDArray, rgba_grad: NDArray, left: int, top: int) -> None:
    state[:] = 0
    for y in range(min(TILE, rgba.shape[1] - top)):
        for x in range(min(TILE, rgba.shape[2] - left)):
            at, row, column = _state_index(x, y), np.uintp(top + y), np.uintp(left + x)
            remainder = np.float32(0)
            for channel in range(4):
                state[np.uintp(at + channel * LANES)] = rgba_grad[channel, row, column]
                remainder += rgba_grad[channel, row, column] * rgba[channel, row, column]
            state[np.uintp(at + _TRANSMITTANCE)], state[np.uintp(at + _REMAINDER)] = 1, remainder


@kernel
def blend_backward(
    counter: NDArray, ellipses: NDArray, tiles: TileLists, rgba: NDArray, rgba_grad: NDArray, sums: NDArray
) -> None:
    """Goes front to back like `blend`: the contribution behind a splat is the final image minus those in front."""
    state = _new_state()
    across, starts, entries, _, blocks = tiles
    while True:
        tile = claim(counter)
        if tile >= len(starts) - 1:
            return
        if starts[tile] == starts[tile + 1]:
            continue
        left, top = tile % across * TILE, tile // across * TILE
        _load_gradient(state, rgba, rgba_grad, left, top)
        for entry in range(starts[tile], starts[tile + 1]):
            prefetch(sums, _fetch_ahead(ellipses, blocks, entries, entry) * SUMS_WIDTH + SUMS_WIDTH // 2)
            splat, slot = entries[np.uintp(entry), 0], entries[np.uintp(entry), 1]
            x0, x1, y0, y1 = _blocks_in_tile(blocks, splat, left, top)
            first_dx, first_dy, exponent, opacity, colour = _read_ellipse(ellipses, splat, left, top)
            low = high = colour_grad = (broadcast(0.0), broadcast(0.0), broadcast(0.0))
            for y in range(y0, y1):
                for x in range(x0, x1):
                    at = (y * BLOCKS + x) * _STATE
                    before = load(state, at + _TRANSMITTANCE)
                    if not any_lane(before > 0.0):
                        continue
                    dx, dy = first_dx + x * BLOCK, first_dy + y * BLOCK
                    alpha, weight, after = _cover(dx, dy, exponent, opacity, before)
                    pixel_grad = load(state, at + _R), load(state, at + _G), load(state, at + _B)
                    own = weight * (dot(pixel_grad, colour) + load(state, at + _A))
                    behind = load(state, at + _REMAINDER) - own
                    store(state, at + _TRANSMITTANCE, after)
                    store(state, at + _REMAINDER, behind)
                    s = where((weight > 0.0) & (alpha < MAX_ALPHA), own - behind * alpha / (1.0 - alpha), 0.0)
                    sx, sy = s * dx, s * dy
                    low = plus(low, (s, sx, sy))
                    high = plus(high, (sx * dx, sx * dy, sy * dy))
                    colour_grad = plus(colour_grad, times(pixel_grad, weight))
            for index in range(3):
                sums[slot, index] = reduce_sum(low[index])
                sums[slot, 3 + index] = reduce_sum(high[index])
                sums[slot, 6 + index] = reduce_sum(colour_grad[index])
