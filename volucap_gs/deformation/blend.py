"""How a take is cut into overlapping windows, and how they are cross-faded into one sequence."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from volucap_gs.deformation.window import Window
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

DEFAULT_WINDOW = 12  # frames
_MAX_OVERLAP = 4
_ROW_BITS = 26  # more than any window's splats


def cut_windows(frames: Sequence[int], longest: int) -> list[list[int]]:
    """As few as can be, of nearly one length. No frame is in more than two."""
    overlap = min(_MAX_OVERLAP, longest // 3)
    count = max(1, math.ceil((len(frames) - overlap) / (longest - overlap)))
    starts = [index * (len(frames) - overlap) // count for index in range(count + 1)]
    return [list(frames[starts[index] : starts[index + 1] + overlap]) for index in range(count)]


def blend_weights(windows: Sequence[Sequence[int]], time: float) -> dict[int, float]:
    """By window, its weight in the image. It changes evenly across the frames that two have in common."""
    inside = [index for index, frames in enumerate(windows) if frames[0] <= time <= frames[-1]]
    if not inside:  # the frame before a gap holds
        return {max(index for index, frames in enumerate(windows) if frames[-1] < time): 1.0}
    if len(inside) == 1:
        return {inside[0]: 1.0}
    earlier, later = inside[-2:]
    start, end = windows[later][0], windows[earlier][-1]
    weight = float(np.interp(time, (start, end), (0, 1))) if start < end else 1.0
    return {index: part for index, part in ((earlier, 1 - weight), (later, weight)) if part}


class Blend:
    """It holds two windows in memory. `read` gives a window by its place in `windows`."""

    def __init__(self, windows: Sequence[Sequence[int]], read: Callable[[int], Window]) -> None:
        self._windows, self._read = windows, lru_cache(2)(read)

    def at(self, time: float, whole: bool = False) -> SplatFrame:
        """`whole` adds the splats that a crop hides."""
        weights, parts, ids = blend_weights(self._windows, time), [], []
        for index, weight in weights.items():
            window = self._read(index)
            splats = window.at(time, weight)
            rows = slice(None) if whole or not len(splats) else window.shown_at(time)
            parts.append(splats.rows(rows))
            serial = 2 * window.frames[0] + index % 2  # after lost frames, two windows may start together
            ids.append((serial << _ROW_BITS) + np.arange(len(splats), dtype=np.int64)[rows])
        is_key = time == self._windows[min(weights)][0]
        return SplatFrame(math.floor(time), Splats.joined(*parts), np.concatenate(ids), is_key)
