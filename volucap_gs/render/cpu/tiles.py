"""Sorts ellipses by depth and lists them by tile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.backend import TILE
from volucap_gs.render.cpu.kernel_pool import KernelPool, claim
from volucap_gs.render.cpu.projection import DEPTH, REACH_X, REACH_Y, U, V
from volucap_gs.render.cpu.simd import inlined, kernel
from volucap_gs.render.cpu.simd_memory import BLOCK, prefetch

BLOCKS = TILE // BLOCK
_SPLAT_BITS = 0xFFFFFFFF  # of a sorting key
_LOOKAHEAD = 16  # for prefetching: depth order is random in memory


class TileLists(NamedTuple):
    across: int
    starts: NDArray  # [tiles + 1], into `entries`
    entries: NDArray  # [M, 2]: a splat, nearest first in each tile, and the slot for its gradient there
    first_slots: NDArray  # [N + 1]: a splat's slots are adjacent, so no two threads add to one gradient
    reached: NDArray  # [M] int64: a bit for each block of the tile in which the entry has a gradient. `blend` fills it


def list_by_tile(pool: KernelPool, ellipses: NDArray, width: int, height: int, drawn: NDArray | None) -> TileLists:
    """A tile that is not `drawn` gets an empty list."""
    across, down = -(-width // TILE), -(-height // TILE)
    drawn = np.ones((down, across), bool) if drawn is None else np.ascontiguousarray(drawn).reshape(down, across)
    keys, starts, first_slots, spans = _measure(ellipses, width, height, drawn)
    keys.sort()  # numpy's vectorised sort is several times faster than numba's
    tiles = TileLists(across, starts, np.empty((starts[-1], 2), np.uint32), first_slots, np.empty(starts[-1], np.int64))
    pool.run(_fill, keys, spans, drawn.reshape(-1), tiles)
    return tiles


@inlined
def _tile_range(centre: float, reach: float, size: int) -> tuple:
    """Of the pixel centres within reach. It is never empty: `blend` finds what reaches none."""
    half, last = np.float32(0.5), np.float32(size - 1)
    first = min(max(centre - reach + half, np.float32(0)), last)
    end = min(max(centre + reach - half, first), last)
    return np.uintp(np.int32(first)) // np.uintp(TILE), np.uintp(np.int32(end)) // np.uintp(TILE) + np.uintp(1)


@kernel
def _measure(ellipses: NDArray, width: int, height: int, drawn: NDArray) -> tuple:
    (down, across), keys = drawn.shape, np.empty(len(ellipses), np.int64)
    totals = np.zeros((down + 1, across + 1), np.int32)  # a summed-area table of `drawn`
    for row in range(down):
        totals[row + 1, 1:] = totals[row, 1:] + np.cumsum(drawn[row])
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
            count = totals[y1, x1] - totals[y0, x1] - totals[y1, x0] + totals[y0, x0]
            visible += count > 0
            corners[y0, x0] += 1
            corners[y0, x1] -= 1
            corners[y1, x0] -= 1
            corners[y1, x1] += 1
            slots += count
        first_slots[splat + 1] = slots
    starts, counts = np.zeros(across * down + 1, np.int64), np.zeros(across, np.int64)
    for row in range(down):
        counts += np.cumsum(corners[row, :across])
        starts[1 + row * across : 1 + (row + 1) * across] = counts * drawn[row]
    return keys[:visible], np.cumsum(starts), first_slots, spans


@kernel
def _fill(counter: NDArray, keys: NDArray, spans: NDArray, drawn: NDArray, tiles: TileLists) -> None:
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
            column, slot, end = left, first_slots[splat], first_slots[splat + np.uintp(1)]
            while slot < end:  # one loop, since the processor mispredicts the end of each
                tile = np.uintp(row * across + column)
                if drawn[tile]:
                    place = np.uintp(places[tile])
                    entries[place, 0], entries[place, 1] = splat, slot
                    places[tile] += step
                    slot += 1
                is_last = column + 1 == right
                column, row = left if is_last else column + 1, row + is_last
