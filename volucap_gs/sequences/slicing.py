"""A subset of a sequence: selected frames, crop boxes, or another SH degree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence


class SequenceSlice(DerivedSequence):
    """Keeps the splats whose centres are in any `crop` box, if there is one, and in no `remove` box."""

    def __init__(
        self,
        source: SplatSequence,
        frames: Sequence[int],
        sh_degree: int | None = None,
        crop: Sequence[Box] = (),
        remove: Sequence[Box] = (),
    ) -> None:
        super().__init__(source)
        self.use_frames(frames)
        self._crop, self._remove = crop, remove
        self.sh_degree = source.sh_degree if sh_degree is None else sh_degree

    @property
    def keeps_splats(self) -> bool:
        """Whether each of its frames is as the source has it."""
        return self.sh_degree == self.source.sh_degree and not (self._crop or self._remove)

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(self.checked(frame))
        if self._crop or self._remove:
            kept = np.full(len(found.splats), not self._crop)
            for box in self._crop:
                kept |= box.holds(found.splats.means)
            for box in self._remove:
                kept &= ~box.holds(found.splats.means)
            found = found.rows(kept)
        return replace(found, splats=found.splats.with_sh_degree(self.sh_degree))
