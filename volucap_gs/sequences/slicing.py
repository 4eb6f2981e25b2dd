"""A part of a sequence: some frames, some of the stage, another SH degree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame


class SequenceSlice(SplatSequence):
    """Keeps the splats whose centres are in any `crop` box, if there is one, and in no `remove` box."""

    def __init__(
        self,
        whole: SplatSequence,
        frames: Sequence[int],
        sh_degree: int | None = None,
        crop: Sequence[Box] = (),
        remove: Sequence[Box] = (),
    ) -> None:
        self._whole, self._crop, self._remove = whole, crop, remove
        self.facts = whole.facts.starting_later(frames[0] - whole.frames[0])
        self.frames, self.sound, self.is_continuous = frames, whole.sound, whole.is_continuous
        self.sh_degree = whole.sh_degree if sh_degree is None else sh_degree

    def at(self, frame: float) -> SplatFrame:
        found = self._whole.at(frame)
        splats, ids = found.splats, found.ids
        if self._crop or self._remove:
            kept = np.full(len(splats), not self._crop)
            for box in self._crop:
                kept |= box.holds(splats.means)
            for box in self._remove:
                kept &= ~box.holds(splats.means)
            splats, ids = splats.rows(kept), None if ids is None else ids[kept]
        if splats.sh_degree != self.sh_degree:
            splats = splats.with_sh_degree(self.sh_degree)
        return replace(found, splats=splats, ids=ids)
