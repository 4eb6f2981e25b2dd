"""Parts that some masks include and others omit: triangulates each, and classifies it as subject or shadow.

The images and the clean plate decide, whichever side has the majority.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from volucap_gs.imaging.morphology import dilate, thick_components
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.masks.coarse_image import CoarseImage, ImageLoader
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.masks.plate_mattes import SHADOW_HEIGHT
from volucap_gs.masks.voxel_vote import OUTLIER_TOLERANCE, VoxelProjection, VoxelVote, count_outliers, octree_search
from volucap_gs.scene.stage import StageSpace

COLOUR_CAMERAS = 7  # of those that include a part: their images give its colours
MIN_MASKS_FOR_HEIGHT = 10  # the hull of fewer masks is too tall to tell a shoe from a shadow
_SPARE_FRACTION = 0.03  # of a part's pixels: correct masks may leave this many uncovered
_NEEDED_FRACTION = 0.75  # of a part's pixels: the voxels that cover these set how many outliers are allowed
MIN_MASKS = 2
MAX_PARTS = 12  # in a frame: bounds the time spent on ragged masks
_MAX_PART_VOXELS = 400_000
_BEAM = 400  # voxels kept at each level of the search for a part's seed
_JOINT_VOXELS = 2  # a part extends this far past its unexplained pixels, to meet the unanimous shape
_SUPPORT_FRACTION = 0.5  # of the masks that include a part, this many must have unexplained pixels near each voxel


@dataclass(frozen=True, eq=False)
class AmbiguousPart:
    vote: VoxelVote  # on the voxels that it may fill
    included: dict[int, NDArray]  # by mask index: the pixels of each mask that only this part explains
    seed: NDArray  # its best supported point


def find_ambiguous_parts(
    vote: VoxelVote, masks: Sequence[CoarseMask], unexplained: Sequence[NDArray], stage: StageSpace, min_area: float
) -> Iterator[AmbiguousPart]:
    """The best supported first. `unexplained` is each mask's region outside the shape that no camera rejects."""
    remaining = {index: region for index, region in enumerate(unexplained) if region.any()}
    for _ in range(MAX_PARTS):
        if len(remaining) < MIN_MASKS:
            return
        regions = Silhouettes([masks[index].with_region(region).view() for index, region in remaining.items()])
        seed, support = _best_supported(regions, vote.size, stage)
        if support < MIN_MASKS:
            return
        quorum = max(MIN_MASKS, min(_SUPPORT_FRACTION * support, OUTLIER_TOLERANCE * len(masks)))
        part = vote.with_voxels(_voxels_around(seed, regions, quorum, vote.size, stage))
        covered = {index: part.project(masks[index]).covered(margin=1) for index in remaining}
        included = {index: own for index in covered if (own := remaining[index] & covered[index]).any()}
        if len(included) < MIN_MASKS:
            return
        yield AmbiguousPart(part, included, seed)
        remaining |= {index: thick_components(remaining[index] & ~covered[index], min_area) for index in included}
        remaining = {index: region for index, region in remaining.items() if region.any()}


def _best_supported(regions: Silhouettes, size: float, stage: StageSpace) -> tuple[NDArray, int]:
    """The point that lies in the most cameras' regions, and their number."""

    def best(voxels: NDArray, slack: float) -> NDArray:
        distances = regions.all_distances(voxels)
        is_in = distances <= slack
        depths = np.where(is_in, -distances, 0).sum(0)
        return np.lexsort((-depths, -is_in.sum(0)))[:_BEAM]

    voxels, _ = octree_search(stage, size, best)
    return voxels[0], int(np.count_nonzero(regions.all_distances(voxels[:1]) <= size))


def _voxels_around(seed: NDArray, regions: Silhouettes, quorum: float, finest: float, stage: StageSpace) -> NDArray:
    """The voxels connected to the seed that project on or beside at least `quorum` regions."""

    def is_near(voxels: NDArray, slack: float) -> NDArray:
        return (regions.all_distances(voxels) <= slack + _JOINT_VOXELS * finest).sum(0) >= quorum

    voxels, size = octree_search(stage, finest, is_near, _MAX_PART_VOXELS)
    if not len(voxels) or size > 1.5 * finest:
        return seed[None]
    indices = np.rint((voxels - voxels.min(0)) / size).astype(int)
    grid = np.zeros(indices.max(0) + 1, bool)
    grid[*indices.T] = True
    labels = ndimage.label(grid, np.ones((3, 3, 3)))[0][*indices.T]
    return voxels[labels == labels[np.linalg.norm(voxels - seed, axis=1).argmin()]]


class PartLabel(Enum):
    SUBJECT = auto()
    SHADOW = auto()
    UNDECIDED = auto()
    BY_VOTE = auto()  # nothing contradicts the majority


@dataclass(frozen=True, eq=False)
class LabelledPart:
    label: PartLabel
    included: dict[int, NDArray]  # as in `AmbiguousPart`
    omitted_by: Sequence[int] = ()  # the indices of the masks that omit it
    vote: VoxelVote | None = None  # on its voxels, if it is the subject


@dataclass(frozen=True, eq=False)
class PartClassifier:
    masks: Sequence[CoarseMask]
    projections: Sequence[VoxelProjection]  # of the shape that most masks include
    load_image: ImageLoader
    stage: StageSpace
    floor: float  # its height
    min_area: float  # of a fault that is reported

    def classify(self, part: AmbiguousPart) -> LabelledPart:
        vote, included = part.vote, part.included
        clearest = sorted(included, key=lambda index: -np.count_nonzero(included[index]))[:COLOUR_CAMERAS]
        samples = [(found, included[index]) for index in clearest if (found := self.load_image(self.masks[index]))]
        if not samples:
            return LabelledPart(PartLabel.BY_VOTE, included)
        is_darkened, is_soft = np.mean([image.shading(region) for image, region in samples], 0) > 0.5
        if is_darkened and is_soft and self._may_lie_on_floor(part):
            return LabelledPart(PartLabel.SHADOW, included)
        projections = dict(enumerate(map(vote.project, self.masks)))
        palette = KDTree(np.concatenate([image.colours(region) for image, region in samples]))
        visible = [self._visible_region(index, vote, projection, palette) for index, projection in projections.items()]
        rejects = vote.rejects.copy()
        for rejected, projection, region in zip(rejects, projections.values(), visible, strict=True):
            rejected[projection.voxels] &= ~projection.sample(dilate(region, projection.radius))
        voxels = _least_rejected(part, projections, count_outliers(rejects))
        if _fraction_covered(included, projections, voxels) < 0.5:
            return self._classify_unseen(part, samples)
        kept = vote.with_voxels(vote.voxels[voxels])
        carved = self._carve(kept, {index: included[index] for index in clearest}, visible)
        kept = kept.with_voxels(kept.voxels[carved])
        omitted_by = np.flatnonzero(kept.rejects.any(1)).tolist()
        if self._is_flat(kept.voxels, vote.size) and (is_darkened or self.stage.has_floor):
            # A hard shadow, a reflection or a mark on the floor. An estimated floor may be at the ankles.
            is_shadow = is_darkened and self.stage.has_floor
            return LabelledPart(PartLabel.SHADOW if is_shadow else PartLabel.UNDECIDED, included, omitted_by)
        return LabelledPart(PartLabel.SUBJECT, included, omitted_by, kept)

    def _carve(self, vote: VoxelVote, included: dict[int, NDArray], visible: Sequence[NDArray]) -> NDArray:
        """The colour test passes too many voxels, so they are carved again with the masks that are correct.

        A mask is correct if the part stays covered without the voxels it rejects, and its image shows little there.
        """
        projections = {index: vote.project(self.masks[index]) for index in included}
        voxels = np.ones(len(vote.voxels), bool)
        min_covered = _fraction_covered(included, projections, voxels) - _SPARE_FRACTION
        is_off_floor = vote.voxels[:, 1] > self.floor + vote.size  # a mark on the floor shows in every image
        for index in np.argsort(vote.rejects.sum(1), kind="stable"):
            rejected = voxels & vote.rejects[index]
            if not rejected.any() or _fraction_covered(included, projections, voxels & ~rejected) < min_covered:
                continue
            seen = visible[index] & vote.project(self.masks[index]).covered(rejected & is_off_floor)
            if not thick_components(seen, 2 * self.min_area).any():
                voxels &= ~rejected
        return voxels

    def _is_flat(self, voxels: NDArray, size: float) -> bool:
        """The hull of a patch of floor is a double cone, as deep as it is tall."""
        return bool(np.median(voxels[:, 1]) < self.floor + size)

    def _may_lie_on_floor(self, part: AmbiguousPart) -> bool:
        vote = part.vote
        if vote.voxels[:, 1].min() > self.floor + SHADOW_HEIGHT * self.stage.radius:
            return False
        if len(part.included) < MIN_MASKS_FOR_HEIGHT:
            return True
        projections = {index: vote.project(self.masks[index]) for index in part.included}
        voxels = _least_rejected(part, projections, count_outliers(vote.rejects[list(part.included)]))
        return not voxels.any() or self._is_flat(vote.voxels[voxels], vote.size)

    def _visible_region(self, index: int, vote: VoxelVote, projection: VoxelProjection, palette: KDTree) -> NDArray:
        """Where a camera's image shows the part and its mask omits it."""
        mask = self.masks[index]
        if vote.rejects[index].any() and (image := self.load_image(mask)):
            return image.matching(projection.covered() & ~mask.touched & mask.valid, palette)
        return np.zeros_like(mask.solid)

    def _classify_unseen(self, part: AmbiguousPart, samples: Sequence[tuple[CoarseImage, NDArray]]) -> LabelledPart:
        """Classifies a part that is not visible in the images of the cameras that omit it."""
        omitted_by = np.flatnonzero(part.vote.with_voxels(part.seed[None]).rejects[:, 0]).tolist()
        changes = [each.against_plate.possible[region].mean() for each, region in samples if each.against_plate]
        is_in_plate = bool(changes) and np.median(changes) < OUTLIER_TOLERANCE
        is_chance = len(part.included) == MIN_MASKS  # two unrelated objects whose rays cross
        is_small = np.median([np.count_nonzero(region) for _, region in samples]) < self.min_area
        is_outvoted = _fraction_covered(part.included, dict(enumerate(self.projections))) > 0.5
        is_decided = is_in_plate or is_chance or is_small or is_outvoted or not omitted_by
        return LabelledPart(PartLabel.BY_VOTE if is_decided else PartLabel.UNDECIDED, part.included, omitted_by)


def _least_rejected(part: AmbiguousPart, projections: dict[int, VoxelProjection], outliers: NDArray) -> NDArray:
    """The contested voxels that are needed to cover the part's pixels, and that pass the vote."""
    pairs = ((projections[index], region) for index, region in part.included.items())
    needed = np.concatenate([each.ray_minimum(outliers)[each.sample(region)] for each, region in pairs])
    allowed = np.quantile(needed, _NEEDED_FRACTION) if len(needed) else 0
    return (outliers <= np.minimum(allowed, OUTLIER_TOLERANCE * part.vote.seen.sum(0))) & (part.vote.outlier_counts > 0)


def _fraction_covered(
    included: dict[int, NDArray], projections: dict[int, VoxelProjection], voxels: NDArray | None = None
) -> float:
    """The fraction of the part's pixels that these voxels cover."""
    covered = [projections[index].covered(voxels)[region] for index, region in included.items()]
    return float(np.concatenate(covered).mean())
