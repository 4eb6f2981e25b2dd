"""Decides from the clean plate or the photographs whether a disputed part belongs to the subject."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.morphology import grown, thick_components
from volucap_gs.masks.disputes import MIN_HOLDERS, DisputedPart
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.photo_evidence import Photograph, Photographs
from volucap_gs.masks.plate_mattes import SHADOW_HEIGHT
from volucap_gs.masks.voxel_vote import TOLERANCE, VoxelProjection, VoxelVote
from volucap_gs.scene.stage import StageSpace

WITNESSES = 7  # of the holders, whose photographs give the part's colours
MIN_HOLDERS_FOR_HEIGHT = 10  # the hull of fewer masks is too tall to tell a shoe from a shadow
_SPARE_SHARE = 0.03  # of the holders' pixels: right masks may leave so many uncovered
_NEEDED_SHARE = 0.75  # of the holders' pixels: the cells that account for these set how much dissent is allowed


class Ruling(Enum):
    SUBJECT = auto()
    SHADOW = auto()
    UNDECIDED = auto()
    BY_VOTE = auto()  # nothing speaks against the majority


@dataclass(frozen=True, eq=False)
class RuledPart:
    ruling: Ruling
    holders: dict[int, NDArray]  # as in `DisputedPart`
    deniers: Sequence[int] = ()  # whose masks lack it
    ballot: VoxelVote | None = None  # on its cells, if it is the subject


@dataclass(frozen=True, eq=False)
class Arbiter:
    outlines: Sequence[Outline]
    footprints: Sequence[VoxelProjection]  # of the shape that most masks hold
    photographs: Photographs
    stage: StageSpace
    floor: float  # its height
    least_area: float  # of a fault that is named

    def ruled(self, part: DisputedPart) -> RuledPart:
        ballot, holders = part.ballot, part.holders
        clearest = sorted(holders, key=lambda index: -np.count_nonzero(holders[index]))[:WITNESSES]
        held = [(found, holders[index]) for index in clearest if (found := self.photographs(self.outlines[index]))]
        if not held:
            return RuledPart(Ruling.BY_VOTE, holders)
        is_darkened, is_soft = np.mean([photograph.shading(region) for photograph, region in held], 0) > 0.5
        if is_darkened and is_soft and self._may_lie_on_floor(part):
            return RuledPart(Ruling.SHADOW, holders)
        footprints = dict(enumerate(map(ballot.footprint, self.outlines)))
        palette = KDTree(np.concatenate([photograph.colours(region) for photograph, region in held]))
        shown = [self._shown(index, ballot, footprint, palette) for index, footprint in footprints.items()]
        against = ballot.against.copy()
        for denied, footprint, region in zip(against, footprints.values(), shown, strict=True):
            denied[footprint.cells] &= ~footprint.lie_in(grown(region, footprint.reach))
        cells = _least_denied(part, footprints, _counted(against))
        if _share_covered(holders, footprints, cells) < 0.5:
            return self._unconfirmed(part, held)
        kept = ballot.on(ballot.cells[cells])
        kept = kept.on(
            kept.cells[self._carved_by_right_masks(kept, {index: holders[index] for index in clearest}, shown)]
        )
        deniers = np.flatnonzero(kept.against.any(1)).tolist()
        if self._is_flat(kept.cells, ballot.size) and (is_darkened or self.stage.has_floor):
            # A hard shadow, a reflection or a mark on the floor. A floor that is only guessed may be at the ankles.
            is_shadow = is_darkened and self.stage.has_floor
            return RuledPart(Ruling.SHADOW if is_shadow else Ruling.UNDECIDED, holders, deniers)
        return RuledPart(Ruling.SUBJECT, holders, deniers, kept)

    def _carved_by_right_masks(
        self, ballot: VoxelVote, holders: dict[int, NDArray], shown: Sequence[NDArray]
    ) -> NDArray:
        """The photographs pass too many cells, so the masks that are right carve them again.

        A mask is right if the holders can do without the cells that it denies, and its photograph shows little there.
        """
        footprints = {index: ballot.footprint(self.outlines[index]) for index in holders}
        cells = np.ones(len(ballot.cells), bool)
        least = _share_covered(holders, footprints, cells) - _SPARE_SHARE
        is_off_floor = ballot.cells[:, 1] > self.floor + ballot.size  # a mark on the floor shows in every photograph
        for index in np.argsort(ballot.against.sum(1), kind="stable"):
            denied = cells & ballot.against[index]
            if not denied.any() or _share_covered(holders, footprints, cells & ~denied) < least:
                continue
            seen = shown[index] & ballot.footprint(self.outlines[index]).covered(denied & is_off_floor)
            if not thick_components(seen, 2 * self.least_area).any():
                cells &= ~denied
        return cells

    def _is_flat(self, cells: NDArray, size: float) -> bool:
        """The hull of a patch of floor is a double cone, as deep as it is tall."""
        return bool(np.median(cells[:, 1]) < self.floor + size)

    def _may_lie_on_floor(self, part: DisputedPart) -> bool:
        ballot = part.ballot
        if ballot.cells[:, 1].min() > self.floor + SHADOW_HEIGHT * self.stage.radius:
            return False
        if len(part.holders) < MIN_HOLDERS_FOR_HEIGHT:
            return True
        footprints = {index: ballot.footprint(self.outlines[index]) for index in part.holders}
        cells = _least_denied(part, footprints, _counted(ballot.against[list(part.holders)]))
        return not cells.any() or self._is_flat(ballot.cells[cells], ballot.size)

    def _shown(self, index: int, ballot: VoxelVote, footprint: VoxelProjection, palette: KDTree) -> NDArray:
        """Where a camera's photograph shows the part, and its mask does not."""
        outline = self.outlines[index]
        if ballot.against[index].any() and (photograph := self.photographs(outline)):
            return photograph.shown(footprint.covered() & ~outline.touched & outline.valid, palette)
        return np.zeros_like(outline.solid)

    def _unconfirmed(self, part: DisputedPart, held: Sequence[tuple[Photograph, NDArray]]) -> RuledPart:
        """Of a part that the photographs of the cameras that deny it do not show."""
        deniers = np.flatnonzero(part.ballot.on(part.seed[None]).against[:, 0]).tolist()
        changes = [each.against_plate.possible[region].mean() for each, region in held if each.against_plate]
        is_in_plate = bool(changes) and np.median(changes) < TOLERANCE
        is_chance = len(part.holders) == MIN_HOLDERS  # two stray objects whose rays cross
        is_small = np.median([np.count_nonzero(region) for _, region in held]) < self.least_area
        is_outvoted = _share_covered(part.holders, dict(enumerate(self.footprints))) > 0.5
        is_settled = is_in_plate or is_chance or is_small or is_outvoted or not deniers
        return RuledPart(Ruling.BY_VOTE if is_settled else Ruling.UNDECIDED, part.holders, deniers)


def _counted(against: NDArray) -> NDArray:
    return np.minimum(against.sum(0), 254).astype(np.uint8)


def _least_denied(part: DisputedPart, footprints: dict[int, VoxelProjection], dissent: NDArray) -> NDArray:
    """Which disputed cells are needed to account for the holders' pixels, and pass the vote."""
    needed = np.concatenate(
        [footprints[index].least(dissent)[footprints[index].lie_in(held)] for index, held in part.holders.items()]
    )
    allowed = np.quantile(needed, _NEEDED_SHARE) if len(needed) else 0
    return (dissent <= np.minimum(allowed, TOLERANCE * part.ballot.seen.sum(0))) & (part.ballot.dissent > 0)


def _share_covered(
    holders: dict[int, NDArray], footprints: dict[int, VoxelProjection], cells: NDArray | None = None
) -> float:
    """Of the holders' pixels."""
    covered = [footprints[index].covered(cells)[held] for index, held in holders.items()]
    return float(np.concatenate(covered).mean())
