"""Compares each mask with the agreed shape: what to add, what to erase, and what to mark unknown."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import components_touching, dilate, erode, large_components, thick_components
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.masks.consensus import Consensus
from volucap_gs.masks.voxel_vote import VoxelProjection

MISPLACED_FRACTION = 0.04  # a mask with this much both missing and extra is in the wrong place
MAX_OUTLIER_MASKS = 0.3  # a fault in more than this fraction of the masks is not blamed on them


class Fault(Enum):
    MISSING = auto()
    EXTRA = auto()
    SHADOW = auto()


@dataclass(frozen=True, eq=False)
class MaskRepair:
    """What is wrong with one mask. The regions are [H, W] bool, on its coarse mask's pixels."""

    mask: CoarseMask
    missing: NDArray
    extra: NDArray
    unknown: NDArray | None = None  # where a repair cannot place the edge; None if the mask is beyond repair
    faults: Collection[Fault] = ()  # that were repaired


def unrepairable(mask: CoarseMask, projection: VoxelProjection, agreed: NDArray) -> MaskRepair:
    shape = projection.silhouette(agreed)
    return MaskRepair(mask, shape & ~mask.solid, mask.solid & ~shape)


def find_repairs(consensus: Consensus) -> list[MaskRepair]:
    extras = [_extra(consensus, index) for index in range(len(consensus.masks))]
    # A region that many masks include and the shape lacks is no fault: a stand that too few cameras see, say.
    typical = np.quantile([np.count_nonzero(extra) for extra in extras], 1 - MAX_OUTLIER_MASKS)
    repairs = []
    for index, (mask, extra) in enumerate(zip(consensus.masks, extras, strict=True)):
        extra, shadow = extra & (np.count_nonzero(extra) > 3 * typical), consensus.shadow(index)
        if 0 < np.count_nonzero(extra) < MISPLACED_FRACTION * mask.area and consensus.looks_like_shadow(index, extra):
            extra, shadow = np.zeros_like(extra), shadow | extra
        regions = {
            Fault.MISSING: _missing(consensus, index),
            Fault.EXTRA: extra,
            Fault.SHADOW: shadow | consensus.bare_floor(index),
        }
        if any(region.any() for region in regions.values()):
            repairs.append(_repair(consensus, index, regions))
    return repairs


def _extra(consensus: Consensus, index: int) -> NDArray:
    if not consensus.unexplained[index].any():
        return consensus.unexplained[index]
    beyond = consensus.masks[index].solid & ~consensus.projections[index].covered(margin=1)
    classified = consensus.protected(index) | consensus.shadow(index)
    return thick_components(beyond & ~classified, consensus.min_area)


def _missing(consensus: Consensus, index: int) -> NDArray:
    mask, projection = consensus.masks[index], consensus.projections[index]
    outvoted = consensus.outvoted_on(index)
    missed = projection.covered(outvoted) & ~mask.touched & mask.valid
    missing = large_components(missed, 2 * consensus.min_area)
    if missing.any():  # a sliver along the edge is only a rough mask or calibration
        missing = components_touching(missing, ~dilate(mask.touched, 3 * projection.radius))
    # Even a small omission carves a part away if many masks have it.
    return missing | consensus.omitted(index) & ~mask.touched & mask.valid


def _repair(consensus: Consensus, index: int, regions: dict[Fault, NDArray]) -> MaskRepair:
    mask, projection, agreed = consensus.masks[index], consensus.projections[index], consensus.agreed
    missing, extra = regions[Fault.MISSING], regions[Fault.EXTRA]
    if min(np.count_nonzero(missing), np.count_nonzero(extra)) > MISPLACED_FRACTION * mask.area:
        return unrepairable(mask, projection, agreed)
    shape, radius = projection.silhouette(agreed), projection.radius
    gap = dilate(components_touching(projection.covered(consensus.vote.rejects[index]), missing), radius) & ~mask.solid
    bare = consensus.bare_floor(index)
    extra = extra | regions[Fault.SHADOW] & ~bare
    # An object that touches the subject extends into the rim that is finer than the voxels.
    rim = dilate(extra, 6 * radius) & mask.touched & ~erode(shape, radius)
    erased = dilate(extra | rim, 1) & ~dilate(shape, 1) & ~consensus.protected(index) | bare
    faults = [fault for fault, region in regions.items() if region.any()]
    return MaskRepair(mask, gap & dilate(shape, 1), erased, gap | (rim & projection.covered(agreed) & ~bare), faults)
