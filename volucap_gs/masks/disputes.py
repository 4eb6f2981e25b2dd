"""Triangulates the parts that some masks hold and others lack, however many masks are on each side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from volucap_gs.imaging.morphology import thick_components
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.voxel_vote import TOLERANCE, VoxelVote, subdivided
from volucap_gs.scene.stage import StageSpace

MIN_HOLDERS = 2
MAX_PARTS = 12  # in a frame: bounds the time spent on ragged masks
_MAX_CELLS = 400_000
_BEAM = 400  # cells kept at each level of the search for a part's seed
_JOINT_CELLS = 2  # a part goes on this far past its unexplained pixels, to where the undisputed shape ends
_SUPPORT_SHARE = 0.5  # of its holders, this many must have unexplained pixels near each cell


@dataclass(frozen=True, eq=False)
class DisputedPart:
    ballot: VoxelVote  # on the cells that it may fill
    holders: dict[int, NDArray]  # by index in the outlines: the pixels of each mask that only this part explains
    seed: NDArray  # its best supported point


def disputed_parts(
    ballot: VoxelVote, outlines: Sequence[Outline], unexplained: Sequence[NDArray], stage: StageSpace, least_area: float
) -> Iterator[DisputedPart]:
    """The best supported first. `unexplained` is what each mask holds beyond the shape that no camera denies."""
    left = {index: region for index, region in enumerate(unexplained) if region.any()}
    for _ in range(MAX_PARTS):
        if len(left) < MIN_HOLDERS:
            return
        regions = Silhouettes([outlines[index].of_region(region).view() for index, region in left.items()])
        seed, support = _best_supported(regions, ballot.size, stage)
        if support < MIN_HOLDERS:
            return
        quorum = max(MIN_HOLDERS, min(_SUPPORT_SHARE * support, TOLERANCE * len(outlines)))
        part = ballot.on(_cells_round(seed, regions, quorum, ballot.size, stage))
        covered = {index: part.footprint(outlines[index]).covered(margin=1) for index in left}
        holders = {index: held for index in covered if (held := left[index] & covered[index]).any()}
        if len(holders) < MIN_HOLDERS:
            return
        yield DisputedPart(part, holders, seed)
        left |= {index: thick_components(left[index] & ~covered[index], least_area) for index in holders}
        left = {index: region for index, region in left.items() if region.any()}


def _distances(regions: Silhouettes, points: NDArray) -> NDArray:
    return np.array([regions.distances(points, index) for index in range(len(regions.views))])


def _best_supported(regions: Silhouettes, size: float, stage: StageSpace) -> tuple[NDArray, int]:
    """The point that lies in most cameras' regions, and in how many."""

    def best(cells: NDArray, slack: float) -> NDArray:
        distances = _distances(regions, cells)
        is_in = distances <= slack
        depths = np.where(is_in, -distances, 0).sum(0)
        return np.lexsort((-depths, -is_in.sum(0)))[:_BEAM]

    cells, _ = subdivided(stage, size, best)
    return cells[0], int(np.count_nonzero(_distances(regions, cells[:1]) <= size))


def _cells_round(seed: NDArray, regions: Silhouettes, quorum: float, finest: float, stage: StageSpace) -> NDArray:
    """The cells that are joined to the seed, and fall on or beside so many of the regions."""

    def is_near(cells: NDArray, slack: float) -> NDArray:
        return (_distances(regions, cells) <= slack + _JOINT_CELLS * finest).sum(0) >= quorum

    cells, size = subdivided(stage, finest, is_near, _MAX_CELLS)
    if not len(cells) or size > 1.5 * finest:
        return seed[None]
    places = np.rint((cells - cells.min(0)) / size).astype(int)
    grid = np.zeros(places.max(0) + 1, bool)
    grid[*places.T] = True
    labels = ndimage.label(grid, np.ones((3, 3, 3)))[0][*places.T]
    return cells[labels == labels[np.linalg.norm(cells - seed, axis=1).argmin()]]
