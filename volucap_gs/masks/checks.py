"""Checks each mask against the shape that the other cameras agree on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import FrameError
from volucap_gs.masks.ambiguous_parts import PartLabel
from volucap_gs.masks.coarse_image import ImageLoader
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.masks.consensus import MIN_VOXELS, Consensus
from volucap_gs.masks.repairs import MAX_OUTLIER_MASKS, Fault, MaskRepair, find_repairs, unrepairable
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import Take

# A mask is an outlier if it covers too little of the shape, or the shape explains too little of it.
MIN_SHAPE_COVERED, MIN_MASK_EXPLAINED = 0.6, 0.3


@dataclass(frozen=True, eq=False)
class Undecided:
    """A part that some masks include and others omit, where the images do not show which are right."""

    regions: dict[str, NDArray]  # by camera: [H, W] bool, on its coarse mask's pixels
    omitted_by: list[str]


@dataclass(frozen=True, eq=False)
class MaskCheck:
    repairs: list[MaskRepair] = field(default_factory=list)
    undecided: Undecided | None = None
    empty_reason: str | None = None  # why the frame has no subject
    outvoted: list[str] = field(default_factory=list)  # trusted cameras whose masks the others contradict


def check_masks(
    masks: Sequence[CoarseMask], take: Take, stage: StageSpace, load_image: ImageLoader, trusted: Collection[str] = ()
) -> MaskCheck:
    """The `trusted` cameras vote, but are never repaired or left out. If the masks agree, few images are read."""
    if sum(map(_looks_inverted, masks)) > len(masks) / 2:
        raise FrameError(f"the masks in {take.folder} are white all round; make the subject white on black")
    consensus = Consensus(masks, stage, load_image)
    outliers = _outlier_masks(consensus)
    if outliers is None:
        return MaskCheck(empty_reason=_empty_reason(masks, take))
    left_out = [mask for mask in compress(masks, outliers) if mask.name not in trusted]
    if left_out:
        consensus = Consensus([each for each in masks if each not in left_out], stage, load_image)
    repairs = [unrepairable(each, consensus.vote.project(each), consensus.agreed) for each in left_out]
    outvoted = [mask.name for mask in compress(masks, outliers) if mask.name in trusted]
    if not consensus.can_repair:
        return MaskCheck(repairs, outvoted=outvoted)
    for repair in find_repairs(consensus):
        if repair.mask.name not in trusted:
            repairs.append(repair)
        elif set(repair.faults) != {Fault.SHADOW}:
            outvoted.append(repair.mask.name)
    return MaskCheck(repairs, _undecided(consensus), outvoted=list(dict.fromkeys(outvoted)))


def _undecided(consensus: Consensus) -> Undecided | None:
    if not (parts := consensus.parts(PartLabel.UNDECIDED)):
        return None
    part, masks = max(parts, key=lambda each: len(each.included)), consensus.masks
    regions = {masks[index].name: region for index, region in part.included.items()}
    return Undecided(regions, [masks[index].name for index in part.omitted_by])


def _looks_inverted(mask: CoarseMask) -> bool:
    if mask.area < 0.5 * np.count_nonzero(mask.valid):
        return False
    rim = mask.valid.copy()
    height, width = rim.shape
    rim[height // 8 : -height // 8, width // 8 : -width // 8] = False
    return bool(np.mean(mask.solid[rim]) > 0.85 and np.mean(~mask.solid[mask.valid]) > 0.002)


def _outlier_masks(consensus: Consensus) -> NDArray | None:
    """Which masks have little in common with the shared shape; None if there is no such shape."""
    vote, masks, projections = consensus.vote, consensus.masks, consensus.projections
    if len(vote.voxels) < MIN_VOXELS:
        return None
    areas = np.array([mask.area for mask in masks])
    covered = [np.count_nonzero(mask.solid & each.covered()) for mask, each in zip(masks, projections, strict=True)]
    explained = np.where(areas > 0, covered / np.maximum(areas, 1), 1)
    if not areas.any() or np.median(explained[areas > 0]) < 0.6:
        return None
    core = vote.outlier_counts <= np.median(vote.outlier_counts)
    seen = vote.seen[:, core].sum(1)
    coverage = np.where(seen > 0.05 * core.sum(), 1 - vote.rejects[:, core].sum(1) / np.maximum(seen, 1), 1)
    covers_little = coverage < MIN_SHAPE_COVERED * np.median(coverage)
    outliers = covers_little | (explained < MIN_MASK_EXPLAINED)
    # A performer half out of the volume is in the masks but not in the shape. If many masks are so, none is wrong.
    return covers_little if outliers.mean() > MAX_OUTLIER_MASKS else outliers


def _empty_reason(masks: Sequence[CoarseMask], take: Take) -> str:
    showing = sum(mask.area > 0.002 * mask.valid.size for mask in masks)
    if showing > len(masks) / 2:
        raise FrameError(
            f"its masks agree on no shape; check that {take.calibration} is this take's calibration "
            "and that each camera's images are named after it"
        )
    return "Too few cameras see anything: the frame is empty." if showing else "The stage is empty."
