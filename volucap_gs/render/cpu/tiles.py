"""Sorts ellipses by depth and lists them by tile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.kernel_pool import KernelPool, claim
from volucap_gs.render.cpu.projection import DEPTH, REACH_X, REACH_Y, U, V
from volucap_gs.render.cpu.simd import inlined, kernel, prefetch

TILE = 32  # a tile's pixels stay in the first-level cache
BLOCK = 4  # 4 x 4 pixels fill the lanes
BLOCKS = TILE // BLOCK
_SPLAT_BITS = 0xFFFFFFFF  # of a sorting key
_LOOKAHEAD = 16  # for prefetching: depth order is random in memory


class TileLists(NamedTuple):
    across: int
    starts: NDArray  # [tiles + 1], into `entries`
    entries: NDArray  # [M, 2]: a splat, nearest first in each tile, and the slot for its gradient there
    first_slots: NDArray  # [N + 1]: a splat's slots are adjacent, so no two threads add to one gradient
    blocks: NDArray  # [N, 4]: the first and last column, then row, of the blocks that a splat reaches


def list_by_tile(pool: KernelPool, ellipses: NDArray, width: int, height: int) -> TileLists:
    across, down = -(-width // TILE), -(-height // TILE)
    keys, starts, first_slots, blocks = _measure(ellipses, width, height, across, down)
    keys.sort()  # numpy's vectorised sort is several times faster than numba's
    tiles = TileLists(across, starts, np.empty((starts[-1], 2), np.uint32), first_slots, blocks)
    pool.run(_fill, keys, tiles)
    return tiles


@inlined
def _pixel_range(centre: float, reach: float, size: int) -> tuple[int, int]:
    return int(np.ceil(max(centre - reach - 0.5, 0.0))), int(np.floor(min(centre + reach - 0.5, size - 1.0)))


@kernel
def _measure(ellipses: NDArray, width: int, height: int, across: int, down: int) -> tuple:
    keys = np.empty(len(ellipses), np.int64)
    corners = np.zeros((down + 1, across + 1), np.int64)  # summed along both axes, they count each tile's splats
    first_slots = np.zeros(len(ellipses) + 1, np.int64)
    blocks = np.empty((len(ellipses), 4), np.int16)
    bits = ellipses.view(np.int32)  # positive floats sort as their bits do
    visible = slots = 0
    for splat in range(len(ellipses)):
        if ellipses[splat, REACH_X] > 0:
            left, right = _pixel_range(ellipses[splat, U], ellipses[splat, REACH_X], width)
            top, bottom = _pixel_range(ellipses[splat, V], ellipses[splat, REACH_Y], height)
            if left <= right and top <= bottom:
                blocks[splat, 0], blocks[splat, 1] = left // BLOCK, right // BLOCK
                blocks[splat, 2], blocks[splat, 3] = top // BLOCK, bottom // BLOCK
                keys[visible] = (np.int64(bits[splat, DEPTH]) << 32) | splat
                visible += 1
                x0, x1, y0, y1 = left // TILE, right // TILE + 1, top // TILE, bottom // TILE + 1
                corners[y0, x0] += 1
                corners[y0, x1] -= 1
                corners[y1, x0] -= 1
                corners[y1, x1] += 1
                slots += (x1 - x0) * (y1 - y0)
        first_slots[splat + 1] = slots
    starts, counts = np.zeros(across * down + 1, np.int64), np.zeros(across, np.int64)
    for row in range(down):
        counts += np.cumsum(corners[row, :across])
        starts[1 + row * across : 1 + (row + 1) * across] = counts
    return keys[:visible], np.cumsum(starts), first_slots, blocks


@kernel
def _fill(counter: NDArray, keys: NDArray, tiles: TileLists) -> None:
    """The nearer half of the splats fills each tile's list from its start, and the farther half from its end."""
    across, starts, entries, first_slots, blocks = tiles
    while True:
        half = claim(counter)
        if half > 1:
            return
        first, count, step = (len(keys) - 1, (len(keys) + 1) // 2, -1) if half else (0, len(keys) // 2, 1)
        places = starts[1:] - 1 if half else starts.copy()
        for done in range(count):
            splat = keys[first + step * done] & _SPLAT_BITS
            upcoming = keys[first + step * min(done + _LOOKAHEAD, count - 1)] & _SPLAT_BITS
            prefetch(blocks, upcoming * 4)
            prefetch(first_slots, upcoming)
            slot, left, right = first_slots[splat], blocks[splat, 0] // BLOCKS, blocks[splat, 1] // BLOCKS
            for row in range(blocks[splat, 2] // BLOCKS, blocks[splat, 3] // BLOCKS + 1):
                for tile in range(row * across + left, row * across + right + 1):
                    entries[places[tile], 0], entries[places[tile], 1] = splat, slot
                    places[tile] += step
                    slot += 1
