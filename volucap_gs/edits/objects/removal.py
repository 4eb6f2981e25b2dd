"""A sequence with picked objects removed, or with only those kept."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.edits.objects import picking
from volucap_gs.edits.objects.following import follow
from volucap_gs.edits.objects.segmentation import ColourModel, segment
from volucap_gs.edits.options import Pick
from volucap_gs.edits.selection import RowMasks, Selection
from volucap_gs.runs.events import Listener, Planned, Progressed
from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

# Ratios of surface areas.
_TOUCHING, _SAME_SIZE, _EVERYTHING = 0.02, (0.4, 1.4), 0.95


class PickedObject:
    """The pick is checked at once. The object is followed when its masks are first needed."""

    def __init__(self, sequence: SplatSequence, pick: Pick, flag: str, listener: Listener) -> None:
        self._sequence, self._pick, self._listener = sequence, pick, listener
        self.summary: Planned | None = None  # once it has been followed
        self._number = sequence.frames[0] if pick.frame is None else pick.frame
        if self._number not in sequence.frames:
            raise UserError(f"{flag} {pick} names no frame: choose from {listed_ranges(sequence.frames)}.")
        splats = sequence.at(self._number).splats
        self._voxel_size = size = picking.voxel_size_of(splats)
        if self._is_box:
            self._picked = picking.in_box(splats, Box.between(pick.numbers), size)
        else:
            self._picked = picking.seed_at(splats, np.array(pick.numbers), size)
        if not self._picked.any():
            raise UserError(f"{flag} {pick} finds no splats in frame {self._number}: pick it in the viewer.")

    @property
    def _is_box(self) -> bool:
        return len(self._pick.numbers) == 6

    def _on_frame(self, number: int) -> None:
        self._listener(Progressed(f"following the object, frame {number}", 0))

    def _whole_object(self) -> tuple[SplatFrame, NDArray]:
        """The frame to follow it from, and its splats there."""
        start, picked, size = self._sequence.at(self._number), self._picked, self._voxel_size
        own = picking.surface_share(start.splats, picked)
        if (
            self._is_box
            and picking.surface_share(start.splats, picking.connected_to(start.splats, picked, size) & ~picked)
            < _TOUCHING * own
        ):
            return start, picked
        frame, connected = picking.where_apart(self._sequence, start, picked, size, self._on_frame)
        share = picking.surface_share(frame.splats, connected)
        if self._is_box:
            return (
                (frame, connected)
                if frame is not start and _SAME_SIZE[0] < share / own < _SAME_SIZE[1]
                else (start, picked)
            )
        return (
            (frame, connected) if share < _EVERYTHING else (start, picking.of_like_colour(start.splats, picked, size))
        )

    @cached_property
    def masks(self) -> RowMasks:
        (start, picked), sequence, size = self._whole_object(), self._sequence, self._voxel_size
        masks, found, colours = RowMasks(), [], ColourModel(start.splats, picked)

        def decide(splats: Splats, odds: NDArray) -> NDArray:
            return segment(splats, odds, colours, size)

        for frame, mask in follow(sequence, start, picked, size, decide):
            self._on_frame(frame.number)
            masks.put(frame.number, mask)
            found += [frame.number] * bool(mask.any())
        sides = " x ".join(f"{side:.2f}" for side in np.ptp(start.splats.means[picked], axis=0))
        text = f"{self._pick}: {picked.sum():,} splats, {sides} m, found in frames {listed_ranges(sorted(found))}"
        self.summary = Planned({"Object": text})
        self._listener(self.summary)
        return masks


class WithoutObjects(Selection):
    def __init__(self, source: SplatSequence, kept: Sequence[PickedObject], removed: Sequence[PickedObject]) -> None:
        super().__init__(source)
        self._kept, self._removed = kept, removed

    def kept(self, frame: SplatFrame) -> NDArray:
        mask = np.full(len(frame.splats), not self._kept)
        for each in self._kept:
            mask |= each.masks.of(frame)
        for each in self._removed:
            mask &= ~each.masks.of(frame)
        return mask
