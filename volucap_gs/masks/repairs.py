"""Compares each mask with the shape that the cameras agree on: what to add, what to erase, and what is unknown."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import components_touching, grown, large_pieces, thick_components, worn
from volucap_gs.masks.consensus import Consensus
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.voxel_vote import VoxelProjection

MISPLACED_SHARE = 0.04  # a mask that both lacks and adds this much is in the wrong place
MAX_BLAMED_SHARE = 0.3


class Fault(Enum):
    LACKING = auto()
    STRAY = auto()
    SHADOW = auto()


@dataclass(frozen=True, eq=False)
class MaskRepair:
    """What is wrong with one mask. The regions are [H, W] bool, in its outline's image."""

    outline: Outline
    lacking: NDArray
    stray: NDArray
    unknown: NDArray | None = None  # where a repair cannot place the edge; None if the mask is beyond repair
    faults: Collection[Fault] = ()  # that were repaired


def beyond_repair(outline: Outline, footprint: VoxelProjection, agreed: NDArray) -> MaskRepair:
    shape = footprint.silhouette(agreed)
    return MaskRepair(outline, shape & ~outline.solid, outline.solid & ~shape)


def repairs(consensus: Consensus, trusted: Collection[str]) -> list[MaskRepair]:
    strays = [_stray(consensus, index) for index in range(len(consensus.outlines))]
    # What many masks hold and the shape lacks is no one mask's fault: a stand, say, that too few cameras see.
    usual = np.quantile([np.count_nonzero(stray) for stray in strays], 1 - MAX_BLAMED_SHARE)
    findings = []
    for index, (outline, stray) in enumerate(zip(consensus.outlines, strays, strict=True)):
        stray, shadow = stray & (np.count_nonzero(stray) > 3 * usual), consensus.shadow(index)
        if 0 < np.count_nonzero(stray) < MISPLACED_SHARE * outline.area and consensus.looks_like_shadow(index, stray):
            stray, shadow = np.zeros_like(stray), shadow | stray
        regions = {
            Fault.LACKING: _lacking(consensus, index),
            Fault.STRAY: stray,
            Fault.SHADOW: shadow | consensus.bare_floor(index),
        }
        if outline.name not in trusted and any(region.any() for region in regions.values()):
            findings.append(_repair(consensus, index, regions))
    return findings


def _stray(consensus: Consensus, index: int) -> NDArray:
    if not consensus.unexplained[index].any():
        return consensus.unexplained[index]
    beyond = consensus.outlines[index].solid & ~consensus.footprints[index].covered(margin=1)
    ruled_on = consensus.protected(index) | consensus.shadow(index)
    return thick_components(beyond & ~ruled_on, consensus.least_area)


def _lacking(consensus: Consensus, index: int) -> NDArray:
    outline, footprint = consensus.outlines[index], consensus.footprints[index]
    denied = consensus.outvoted_on(index)
    missed = footprint.covered(denied) & ~outline.touched & outline.valid
    lacking = large_pieces(missed, 2 * consensus.least_area)
    if lacking.any():  # a sliver along the edge comes of a rough mask or calibration
        lacking = components_touching(lacking, ~grown(outline.touched, 3 * footprint.reach))
    # A little that each of many masks lacks would still carve the part away.
    return lacking | consensus.denied(index) & ~outline.touched & outline.valid


def _repair(consensus: Consensus, index: int, regions: dict[Fault, NDArray]) -> MaskRepair:
    outline, footprint, agreed = consensus.outlines[index], consensus.footprints[index], consensus.agreed
    lacking, stray = regions[Fault.LACKING], regions[Fault.STRAY]
    if min(np.count_nonzero(lacking), np.count_nonzero(stray)) > MISPLACED_SHARE * outline.area:
        return beyond_repair(outline, footprint, agreed)
    shape, reach = footprint.silhouette(agreed), footprint.reach
    gap = (
        grown(components_touching(footprint.covered(consensus.ballot.against[index]), lacking), reach) & ~outline.solid
    )
    bare = consensus.bare_floor(index)
    stray = stray | regions[Fault.SHADOW] & ~bare
    # An object that touches the subject reaches into the rim that the vote cannot judge.
    rim = grown(stray, 6 * reach) & outline.touched & ~worn(shape, reach)
    erased = grown(stray | rim, 1) & ~grown(shape, 1) & ~consensus.protected(index) | bare
    faults = [fault for fault, region in regions.items() if region.any()]
    return MaskRepair(outline, gap & grown(shape, 1), erased, gap | (rim & footprint.covered(agreed) & ~bare), faults)
