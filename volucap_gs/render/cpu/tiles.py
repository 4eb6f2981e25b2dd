"""Sorts ellipses by depth and lists them by tile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.kernel_pool import KernelPool, claim
from volucap_gs.render.cpu.projection import DEPTH, REACH_X, REACH_Y, U, V
from volucap_gs.render.cpu.simd import inlined, kernel
from volucap_gs.render.cpu.simd_memory import BLOCK, prefetch

TILE = 32  # a tile's pixels stay in the first-level cache
BLOCKS = TILE // BLOCK
_SPLAT_BITS = 0xFFFFFFFF  # of a sorting key
_LOOKAHEAD = 16  # for prefetching: depth order is random in memory


class TileLists(NamedTuple):
    across: int
    starts: NDArray  # [tiles + 1], into `entries`
    entries: NDArray  # [M, 2]: a splat, nearest first in each tile, and the slot for its gradient there
    first_slots: NDArray  # [N + 1]: a splat's slots are adjacent, so no two threads add to one gradient
    reached: NDArray  # [M] int64: a bit for each block of the tile in which the entry has a gradient. `blend` fills it


def list_by_tile(pool: KernelPool, ellipses: NDArray, width: int, height: int) -> TileLists:
    across, down = -(-width // TILE), -(-height // TILE)
    keys, starts, first_slots, spans = _measure(ellipses, width, height, across, down)
    keys.sort()  # numpy's vectorised sort is several times faster than numba's
    tiles = TileLists(across, starts, np.empty((starts[-1], 2), np.uint32), first_slots, np.empty(starts[-1], np.int64))
    pool.run(_fill, keys, spans, tiles)
    return tiles


@inlined
def _tile_range(centre: float, reach: float, size: int) -> tuple:
    """Of the pixel centres within reach. It is never empty: `blend` finds what reaches none."""
    half, last = np.float32(0.5), np.float32(size - 1)
    first = min(max(centre - reach + half, np.float32(0)), last)
    end = min(max(centre + reach - half, first), last)
    return np.uintp(np.int32(first)) // np.uintp(TILE), np.uintp(np.int32(end)) // np.uintp(TILE) + np.uintp(1)


@kernel
def _measure(ellipses: NDArray, width: int, height: int, across: int, down: int) -> tuple:
    keys = np.empty(len(ellipses), np.int64)
    corners = np.zeros((down + 1, across + 1), np.int64)  # summed along both axes, they count each tile's splats
    first_slots = np.zeros(len(ellipses) + 1, np.int64)
    spans = np.empty((len(ellipses), 4), np.uint16)  # the first column of tiles and the one after the last; then rows
    bits = ellipses.view(np.int32)  # positive floats sort as their bits do
    visible = slots = 0
    for splat in range(len(ellipses)):
        if ellipses[splat, REACH_X] > 0:
            x0, x1 = _tile_range(ellipses[splat, U], ellipses[splat, REACH_X], width)
            y0, y1 = _tile_range(ellipses[splat, V], ellipses[splat, REACH_Y], height)
            spans[splat, 0], spans[splat, 1], spans[splat, 2], spans[splat, 3] = x0, x1, y0, y1
            keys[np.uintp(visible)] = (np.int64(bits[splat, DEPTH]) << 32) | splat
            visible += 1
            corners[y0, x0] += 1
            corners[y0, x1] -= 1
            corners[y1, x0] -= 1
            corners[y1, x1] += 1
            slots += int(np.intp(x1 - x0) * np.intp(y1 - y0))
        first_slots[splat + 1] = slots
    starts, counts = np.zeros(across * down + 1, np.int64), np.zeros(across, np.int64)
    for row in range(down):
        counts += np.cumsum(corners[row, :across])
        starts[1 + row * across : 1 + (row + 1) * across] = counts
    return keys[:visible], np.cumsum(starts), first_slots, spans


@kernel
def _fill(counter: NDArray, keys: NDArray, spans: NDArray, tiles: TileLists) -> None:
    """The nearer half of the splats fills each tile's list from its start, and the farther half from its end."""
    across, starts, entries, first_slots, _ = tiles
    while True:
        half = claim(counter)
        if half > 1:
            return
        first, count, step = (len(keys) - 1, (len(keys) + 1) // 2, -1) if half else (0, len(keys) // 2, 1)
        places = starts[1:] - 1 if half else starts.copy()
        for done in range(count):
            splat = np.uintp(keys[np.uintp(first + step * done)] & _SPLAT_BITS)
            upcoming = keys[np.uintp(first + step * min(done + _LOOKAHEAD, count - 1))] & _SPLAT_BITS
            prefetch(spans, upcoming * 4)
            prefetch(first_slots, upcoming)
            left, right, row = np.intp(spans[splat, 0]), np.intp(spans[splat, 1]), np.intp(spans[splat, 2])
            column = left
            # One loop, since the processor mispredicts the end of each.
            for slot in range(first_slots[splat], first_slots[splat + np.uintp(1)]):
                tile = np.uintp(row * across + column)
                place = np.uintp(places[tile])
                entries[place, 0], entries[place, 1] = splat, slot
                places[tile] += step
                is_last = column + 1 == right
                column, row = left if is_last else column + 1, row + is_last
