"""Checks each mask against what the other cameras agree on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import FrameError
from volucap_gs.masks.consensus import MIN_CELLS, Consensus
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.photo_evidence import Photographs
from volucap_gs.masks.repairs import MAX_BLAMED_SHARE, MaskRepair, beyond_repair, repairs
from volucap_gs.masks.rulings import Ruling
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import Take

# A mask is outvoted if it holds less of the shape than the first, or the shape explains less of it than the second.
MIN_SHAPE_HELD, MIN_MASK_EXPLAINED = 0.6, 0.3


@dataclass(frozen=True, eq=False)
class Undecided:
    """What some masks hold and others lack, where the evidence does not say which are right."""

    held: dict[str, NDArray]  # by camera: [H, W] bool, in its outline's image
    lacking: list[str]


@dataclass(frozen=True, eq=False)
class MaskCheck:
    findings: list[MaskRepair] = field(default_factory=list)
    undecided: Undecided | None = None
    emptiness: str | None = None  # why the frame has no subject


def check_masks(
    outlines: Sequence[Outline], take: Take, stage: StageSpace, photographs: Photographs, trusted: Collection[str] = ()
) -> MaskCheck:
    """The `trusted` cameras vote, but are never blamed. While the masks agree, only a few photographs are read."""
    if sum(map(_looks_inverted, outlines)) > len(outlines) / 2:
        raise FrameError(f"the masks in {take.folder} are white all round; make the subject white on black")
    consensus = Consensus(outlines, stage, photographs)
    wrong = _outvoted(consensus)
    if wrong is None:
        return MaskCheck(emptiness=_emptiness(outlines, take))
    left_out = [each for each, is_wrong in zip(outlines, wrong, strict=True) if is_wrong and each.name not in trusted]
    if left_out:
        consensus = Consensus([each for each in outlines if each not in left_out], stage, photographs)
    findings = [beyond_repair(each, consensus.ballot.footprint(each), consensus.agreed) for each in left_out]
    if not consensus.can_repair:
        return MaskCheck(findings)
    return MaskCheck(findings + repairs(consensus, trusted), _undecided(consensus))


def _undecided(consensus: Consensus) -> Undecided | None:
    if not (parts := consensus.parts(Ruling.UNDECIDED)):
        return None
    part, outlines = max(parts, key=lambda each: len(each.holders)), consensus.outlines
    held = {outlines[index].name: region for index, region in part.holders.items()}
    return Undecided(held, [outlines[index].name for index in part.deniers])


def _looks_inverted(outline: Outline) -> bool:
    if outline.area < 0.5 * np.count_nonzero(outline.valid):
        return False
    rim = outline.valid.copy()
    height, width = rim.shape
    rim[height // 8 : -height // 8, width // 8 : -width // 8] = False
    return bool(np.mean(outline.solid[rim]) > 0.85 and np.mean(~outline.solid[outline.valid]) > 0.002)


def _outvoted(consensus: Consensus) -> NDArray | None:
    """Which masks have little to do with the common shape; None if there is no such shape."""
    ballot, outlines, footprints = consensus.ballot, consensus.outlines, consensus.footprints
    if len(ballot.cells) < MIN_CELLS:
        return None
    areas = np.array([outline.area for outline in outlines])
    covered = [np.count_nonzero(each.solid & its.covered()) for each, its in zip(outlines, footprints, strict=True)]
    explained = np.where(areas > 0, covered / np.maximum(areas, 1), 1)
    if not areas.any() or np.median(explained[areas > 0]) < 0.6:
        return None
    core = ballot.dissent <= np.median(ballot.dissent)
    seen = ballot.seen[:, core].sum(1)
    held = np.where(seen > 0.05 * core.sum(), 1 - ballot.against[:, core].sum(1) / np.maximum(seen, 1), 1)
    holds_little = held < MIN_SHAPE_HELD * np.median(held)
    wrong = holds_little | (explained < MIN_MASK_EXPLAINED)
    # Half out of the volume, a performer is in masks but not in the shape: only a few masks can be blamed for that.
    return holds_little if wrong.mean() > MAX_BLAMED_SHARE else wrong


def _emptiness(outlines: Sequence[Outline], take: Take) -> str:
    showing = sum(outline.area > 0.002 * outline.valid.size for outline in outlines)
    if showing > len(outlines) / 2:
        raise FrameError(
            f"its masks agree on no shape; check that {take.calibration} is this take's calibration "
            "and that each camera's images bear its name"
        )
    return "Too few cameras see anything: the frame is empty." if showing else "The stage is empty."
