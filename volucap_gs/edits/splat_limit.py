"""A limit on the splats in a frame, for headsets and for deliveries of a given size."""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.probe import SensitivityTracker, detail_size
from volucap_gs.edits.selection import RowMasks, Selection
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import sanitized

_HYSTERESIS = 4.0  # a splat that is shown counts this much more, so that none blinks
_MIN_CONTRAST = 0.06  # a splat that matches what is behind it shows once that has gone


class SplatLimit(Selection):
    """Keeps those that change the image most. A frame's choice follows from the last, so it is made in order."""

    def __init__(self, source: SplatSequence, limit: int) -> None:
        super().__init__(source)
        self._limit, self._masks, self._sensitivity = limit, RowMasks(), SensitivityTracker()
        self._shown, self._pixel = np.zeros(0, np.int64), 0.0

    def kept(self, frame: SplatFrame) -> NDArray:
        for number in self.frames[len(self._masks) : self.frames.index(frame.number) + 1]:
            self._masks.put(number, self._choose(frame if number == frame.number else self.source.at(number)))
        return self._masks.of(frame)

    def _choose(self, frame: SplatFrame) -> NDArray:
        count = len(frame.splats)
        ids, kept = (frame.number << 32) + np.arange(count) if frame.ids is None else frame.ids, np.ones(count, bool)
        if count > self._limit:
            splats = sanitized(frame.splats)
            self._pixel = self._pixel or detail_size(splats)
            found = self._sensitivity.update(splats, ids, self._pixel)
            scores = (found.opacity + _MIN_CONTRAST * found.colour) * np.where(
                np.isin(ids, self._shown), _HYSTERESIS, 1
            )
            kept[np.argpartition(-scores, self._limit)[self._limit :]] = False
        self._shown = ids[kept]
        return kept
