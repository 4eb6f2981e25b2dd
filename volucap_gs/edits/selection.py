"""A sequence with some splats of each frame left out."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from threading import RLock

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence


class RowMasks:
    """By frame, which rows are chosen. A bit a splat is all that grows with a take's length."""

    def __init__(self) -> None:
        self._packed: dict[int, NDArray] = {}

    def __len__(self) -> int:
        return len(self._packed)

    def put(self, number: int, mask: NDArray) -> None:
        self._packed[number] = np.packbits(mask)

    def of(self, frame: SplatFrame) -> NDArray:
        return np.unpackbits(self._packed[frame.number], count=len(frame.splats)).view(bool)


class Selection(DerivedSequence):
    """A subclass says which rows of each stored frame are kept."""

    def __init__(self, source: SplatSequence) -> None:
        super().__init__(source)
        self._lock, self._kept_ids = RLock(), lru_cache(2)(lambda number: self.at(number).ids)

    def kept(self, frame: SplatFrame) -> NDArray:
        raise NotImplementedError

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(self.checked(frame))
        with self._lock:
            if frame in self.frames:
                return found.rows(self.kept(found))
            if found.ids is None:
                return self.at(self._neighbours(frame)[0])
            return found.rows(np.isin(found.ids, np.concatenate(list(map(self._kept_ids, self._neighbours(frame))))))

    def _neighbours(self, time: float) -> Sequence[int]:
        after = bisect_left(self.frames, time)
        return self.frames[after - 1 : after + 1]
