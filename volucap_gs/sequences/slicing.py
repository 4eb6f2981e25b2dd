"""A subset of a sequence: selected frames, crop boxes, or another SH degree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.scene.box import Box, parse_box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame


class SequenceSlice(SplatSequence):
    """Keeps the splats whose centres are in any `crop` box, if there is one, and in no `remove` box."""

    def __init__(
        self,
        source: SplatSequence,
        frames: Sequence[int],
        sh_degree: int | None = None,
        crop: Sequence[Box] = (),
        remove: Sequence[Box] = (),
    ) -> None:
        self._source, self._crop, self._remove = source, crop, remove
        self.facts = source.facts.starting_later(frames[0] - source.frames[0])
        self.frames, self.sound, self.is_continuous = frames, source.sound, source.is_continuous
        self.sh_degree = source.sh_degree if sh_degree is None else sh_degree
        self._has_splats = False

    @classmethod
    def from_flags(
        cls,
        source: SplatSequence,
        frames: Sequence[int],
        crop: Sequence[str],
        remove: Sequence[str],
        sh_degree: int | None = None,
    ) -> Self:
        crop_boxes = [parse_box("--crop", text) for text in crop]
        return cls(source, frames, sh_degree, crop_boxes, [parse_box("--remove", text) for text in remove])

    @property
    def is_whole(self) -> bool:
        """Whether it leaves its source as it is."""
        is_same = list(self.frames) == list(self._source.frames) and self.sh_degree == self._source.sh_degree
        return is_same and not (self._crop or self._remove)

    def require_splats(self) -> None:
        """Call it after reading the frames: boxes that leave nothing of any are a mistake."""
        if (self._crop or self._remove) and not self._has_splats:
            raise UserError("--crop and --remove leave no splats: give boxes in metres, Y up, as inspect shows them.")

    def at(self, frame: float) -> SplatFrame:
        found = self._source.at(frame)
        splats, ids = found.splats, found.ids
        if self._crop or self._remove:
            kept = np.full(len(splats), not self._crop)
            for box in self._crop:
                kept |= box.holds(splats.means)
            for box in self._remove:
                kept &= ~box.holds(splats.means)
            splats, ids = splats.rows(kept), None if ids is None else ids[kept]
            self._has_splats |= bool(len(splats))
        if splats.sh_degree != self.sh_degree:
            splats = splats.with_sh_degree(self.sh_degree)
        return replace(found, splats=splats, ids=ids)
