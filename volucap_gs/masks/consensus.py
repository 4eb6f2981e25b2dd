"""The subject's shape: the cameras' vote, with a ruling on each part that they dispute."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import components_touching, thick_components
from volucap_gs.masks.disputes import disputed_parts
from volucap_gs.masks.floor_patches import FloorSearch
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.photo_evidence import Photograph, Photographs
from volucap_gs.masks.plate_mattes import SHADOW_HEIGHT
from volucap_gs.masks.rulings import Arbiter, RuledPart, Ruling
from volucap_gs.masks.voxel_vote import VoxelVote
from volucap_gs.scene.stage import StageSpace

MIN_FAULT_SHARE, MIN_FAULT_PIXELS = 0.004, 6  # of the subject's area: about a hand
MIN_CAMERAS_TO_REPAIR = 6
MIN_CELLS = 10
_DISPUTED_SHARE = 0.5  # of the least fault: a smaller region counts where several cameras agree on it


class Consensus:
    """Masks are named by their index in `outlines`. Regions are [H, W] bool, in that outline's image."""

    def __init__(self, outlines: Sequence[Outline], stage: StageSpace, photographs: Photographs) -> None:
        self.outlines, self._stage, self._photographs = outlines, stage, photographs
        self.ballot = ballot = VoxelVote(outlines, stage)
        self.footprints = [ballot.footprint(outline) for outline in outlines]
        self.least_area = max(MIN_FAULT_PIXELS, MIN_FAULT_SHARE * float(np.median([each.area for each in outlines])))
        self.can_repair = len(outlines) >= MIN_CAMERAS_TO_REPAIR and len(ballot.cells) >= MIN_CELLS
        self._floor = _floor_height(ballot, stage) if self.can_repair else -np.inf
        self._is_raised = ballot.cells[:, 1] > self._floor + SHADOW_HEIGHT * stage.radius
        self._undisputed = ballot.dissent == 0
        self.unexplained = self._beyond(self._undisputed)
        self._parts = self._ruled(self.unexplained)
        self._patches: list[NDArray] = []
        if self.can_repair:
            self._remove_bare_floor()
        if restored := [part.ballot.cells for part in self._parts if part.ballot]:
            self.ballot = ballot.on(np.concatenate([ballot.cells, *restored]))
            self.footprints = [self.ballot.footprint(outline) for outline in outlines]

    def _remove_bare_floor(self) -> None:
        heights = (self.ballot.cells[:, 1] - self._floor) / (SHADOW_HEIGHT * self._stage.radius)
        low, raised, lowest = (self._undisputed & each for each in (heights < 2, heights >= 2, heights < 0.5))
        # Where a mask lacks a foot, the foot would pass for the floor round the ankle.
        lacking = {
            self.outlines[each] for part in self.parts(Ruling.SUBJECT, Ruling.UNDECIDED) for each in part.deniers
        }

        def photographs(outline: Outline) -> Photograph | None:
            return None if outline in lacking else self._photographs(outline)

        search = FloorSearch(self.outlines, self.footprints, photographs, low, raised, lowest)
        if self.parts(Ruling.SHADOW) or search.is_promising(self.least_area):
            bare, self._patches = search.patches()
            self._undisputed &= ~bare

    def _beyond(self, cells: NDArray) -> list[NDArray]:
        """What each mask holds that these cells do not explain."""
        return [
            thick_components(outline.solid & ~footprint.covered(cells, 1), _DISPUTED_SHARE * self.least_area)
            for outline, footprint in zip(self.outlines, self.footprints, strict=True)
        ]

    def _ruled(self, unexplained: Sequence[NDArray]) -> list[RuledPart]:
        if not self.can_repair:
            return []
        arbiter = Arbiter(self.outlines, self.footprints, self._photographs, self._stage, self._floor, self.least_area)
        parts = disputed_parts(self.ballot, self.outlines, unexplained, self._stage, _DISPUTED_SHARE * self.least_area)
        return [arbiter.ruled(part) for part in parts]

    @cached_property
    def agreed(self) -> NDArray:
        """Which of the ballot's cells are the subject."""
        agreed, voted = self.ballot.agreed(self.outlines, self.footprints), len(self._is_raised)
        # Near the floor a majority is not enough, since it may be holding a shadow.
        agreed[:voted] &= self._undisputed | self._is_raised & (self.ballot.dissent[:voted] > 0)
        agreed[voted:] = True
        return agreed

    def outvoted_on(self, index: int) -> NDArray:
        """The cells that a mask denies, and the vote alone gives to the subject."""
        cells = self.agreed & self.ballot.against[index]
        cells[len(self._is_raised) :] = False
        return cells & all(index not in part.deniers for part in self.parts(Ruling.UNDECIDED))

    def parts(self, *rulings: Ruling) -> list[RuledPart]:
        return [part for part in self._parts if part.ruling in rulings]

    def _held(self, index: int, *rulings: Ruling) -> NDArray:
        """The whole pieces of a mask in which it holds the parts with these rulings."""
        seeds = [part.holders[index] for part in self.parts(*rulings) if index in part.holders]
        if not seeds:
            return np.zeros_like(self.unexplained[index])
        beyond = self.outlines[index].solid & ~self.footprints[index].covered(self._undisputed_so_far, 1)
        return components_touching(beyond, np.any(seeds, 0))

    @cached_property
    def _undisputed_so_far(self) -> NDArray:
        return np.pad(self._undisputed, (0, len(self.ballot.cells) - len(self._undisputed)))

    def protected(self, index: int) -> NDArray:
        """What must not be cut from a mask, though the vote may be against it."""
        return self._held(index, Ruling.SUBJECT, Ruling.UNDECIDED)

    def shadow(self, index: int) -> NDArray:
        return self._held(index, Ruling.SHADOW) & ~self.protected(index)

    def bare_floor(self, index: int) -> NDArray:
        """What a mask holds of the floor, where no other mask disputes it."""
        if not self._patches:
            return np.zeros_like(self.unexplained[index])
        return self._patches[index] & self.outlines[index].touched & ~self.protected(index)

    def denied(self, index: int) -> NDArray:
        """Where a mask denies the parts that were ruled to be the subject."""
        region = np.zeros_like(self.unexplained[index])
        for part in self._parts:
            if part.ballot and index in part.deniers:
                region |= part.ballot.footprint(self.outlines[index]).covered(part.ballot.against[index])
        return region

    def looks_like_shadow(self, index: int, region: NDArray) -> bool:
        """For what one mask alone holds, and so cannot be triangulated."""
        outline = self.outlines[index]
        camera, (rows, columns) = outline.camera, np.nonzero(region)
        rays = np.column_stack([camera.lens.unproject(np.column_stack([columns, rows]) + 0.5), np.ones(len(rows))])
        x, y, z = (rays @ camera.rotation).T
        with np.errstate(all="ignore"):
            depths = (self._floor - camera.centre[1]) / y
            across = (camera.centre - self._stage.focus)[[0, 2], None] + depths * np.array([x, z])
        if np.mean((depths > 0) & (np.hypot(*across) < self._stage.radius)) < 0.5:
            return False
        photograph = self._photographs(outline)
        return photograph is not None and all(photograph.shading(region))


def _floor_height(ballot: VoxelVote, stage: StageSpace) -> float:
    """Where the calibration does not give it, the subject is taken to stand on it."""
    if stage.has_floor:
        return 0.0
    return float(np.quantile(ballot.cells[ballot.dissent == ballot.dissent.min(), 1], 0.002))
