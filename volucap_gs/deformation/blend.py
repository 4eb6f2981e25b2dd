"""A take's windows as one moving set of splats."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from volucap_gs.deformation.layout import shares_at
from volucap_gs.deformation.window import Window
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

_ROW_BITS = 26  # more than any window's splats


class Blend:
    """It holds two windows in memory. `read` gives a window by its place in `windows`."""

    def __init__(self, windows: Sequence[Sequence[int]], read: Callable[[int], Window]) -> None:
        self._windows, self._read = windows, lru_cache(2)(read)

    def at(self, time: float, whole: bool = False) -> SplatFrame:
        """`whole` adds the splats that a crop hides."""
        shares, parts, ids = shares_at(self._windows, time), [], []
        for index, share in shares.items():
            window = self._read(index)
            splats = window.at(time, share)
            rows = slice(None) if whole or not len(splats) else window.shown_at(time)
            parts.append(splats.rows(rows))
            serial = 2 * window.frames[0] + index % 2  # after lost frames, two windows may start together
            ids.append((serial << _ROW_BITS) + np.arange(len(splats), dtype=np.int64)[rows])
        is_key = time == self._windows[min(shares)][0]
        return SplatFrame(math.floor(time), Splats.joined(*parts), np.concatenate(ids), is_key)
