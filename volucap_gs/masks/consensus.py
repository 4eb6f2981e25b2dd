"""The subject's voxels according to all masks: the voxel vote, with each ambiguous part classified."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import components_touching, thick_components
from volucap_gs.masks.ambiguous_parts import LabelledPart, PartClassifier, PartLabel, find_ambiguous_parts
from volucap_gs.masks.coarse_image import CoarseImage, ImageLoader
from volucap_gs.masks.coarse_mask import CoarseMask, min_fault_area
from volucap_gs.masks.floor_patches import FloorSearch
from volucap_gs.masks.plate_mattes import SHADOW_HEIGHT
from volucap_gs.masks.voxel_vote import VoxelVote
from volucap_gs.scene.stage import StageSpace

MIN_CAMERAS_TO_REPAIR = 6
MIN_VOXELS = 10
_AMBIGUOUS_FRACTION = 0.5  # of the smallest fault: a smaller region counts if several cameras agree on it


class Consensus:
    """A mask is identified by its index in `masks`. Regions are [H, W] bool, on that mask's pixels."""

    def __init__(self, masks: Sequence[CoarseMask], stage: StageSpace, load_image: ImageLoader) -> None:
        self.masks, self._stage, self._load_image = masks, stage, load_image
        self.vote = vote = VoxelVote(masks, stage)
        self.projections = [vote.project(mask) for mask in masks]
        self.min_area = min_fault_area(masks)
        self.can_repair = len(masks) >= MIN_CAMERAS_TO_REPAIR and len(vote.voxels) >= MIN_VOXELS
        self._floor = _floor_height(vote, stage) if self.can_repair else -np.inf
        self._is_raised = vote.voxels[:, 1] > self._floor + SHADOW_HEIGHT * stage.radius
        self._unanimous = vote.outlier_counts == 0
        self.unexplained = self._uncovered(self._unanimous)
        self._parts = self._classify_parts() if self.can_repair else []
        self._patches: list[NDArray] = []
        if self.can_repair:
            self._remove_bare_floor()
        if restored := [part.vote.voxels for part in self._parts if part.vote]:
            self.vote = vote.with_voxels(np.concatenate([vote.voxels, *restored]))
            self.projections = [self.vote.project(mask) for mask in masks]

    def _remove_bare_floor(self) -> None:
        heights = (self.vote.voxels[:, 1] - self._floor) / (SHADOW_HEIGHT * self._stage.radius)
        low, raised, lowest = (self._unanimous & each for each in (heights < 2, heights >= 2, heights < 0.5))
        # Skip masks that omit a part: a missing foot would be taken for the floor round the ankle.
        omitted = self.parts(PartLabel.SUBJECT, PartLabel.UNDECIDED)
        incomplete = {self.masks[index] for part in omitted for index in part.omitted_by}

        def load_if_whole(mask: CoarseMask) -> CoarseImage | None:
            return None if mask in incomplete else self._load_image(mask)

        search = FloorSearch(self.masks, self.projections, load_if_whole, low, raised, lowest)
        if self.parts(PartLabel.SHADOW) or search.is_promising(self.min_area):
            bare, self._patches = search.patches()
            self._unanimous &= ~bare

    def _uncovered(self, voxels: NDArray) -> list[NDArray]:
        """The regions of each mask that these voxels do not cover."""
        return [
            thick_components(mask.solid & ~projection.covered(voxels, 1), _AMBIGUOUS_FRACTION * self.min_area)
            for mask, projection in zip(self.masks, self.projections, strict=True)
        ]

    def _classify_parts(self) -> list[LabelledPart]:
        masks, stage = self.masks, self._stage
        classifier = PartClassifier(masks, self.projections, self._load_image, stage, self._floor, self.min_area)
        parts = find_ambiguous_parts(self.vote, masks, self.unexplained, stage, _AMBIGUOUS_FRACTION * self.min_area)
        return [classifier.classify(part) for part in parts]

    @cached_property
    def agreed(self) -> NDArray:
        """Which of the vote's voxels are the subject."""
        agreed, voted = self.vote.agreed(self.masks, self.projections), len(self._is_raised)
        # Near the floor a majority is not enough, since it may include a shadow.
        agreed[:voted] &= self._unanimous | self._is_raised & (self.vote.outlier_counts[:voted] > 0)
        agreed[voted:] = True
        return agreed

    def outvoted_on(self, index: int) -> NDArray:
        """The voxels that this mask rejects and that the majority vote alone gives to the subject."""
        voxels = self.agreed & self.vote.rejects[index]
        voxels[len(self._is_raised) :] = False
        return voxels & all(index not in part.omitted_by for part in self.parts(PartLabel.UNDECIDED))

    def parts(self, *labels: PartLabel) -> list[LabelledPart]:
        return [part for part in self._parts if part.label in labels]

    def _components_of(self, index: int, *labels: PartLabel) -> NDArray:
        """The connected components of a mask that overlap the parts with these labels."""
        seeds = [part.included[index] for part in self.parts(*labels) if index in part.included]
        if not seeds:
            return np.zeros_like(self.unexplained[index])
        uncovered = self.masks[index].solid & ~self.projections[index].covered(self._padded_unanimous, 1)
        return components_touching(uncovered, np.any(seeds, 0))

    @cached_property
    def _padded_unanimous(self) -> NDArray:
        return np.pad(self._unanimous, (0, len(self.vote.voxels) - len(self._unanimous)))

    def protected(self, index: int) -> NDArray:
        """The region that must not be erased from a mask, even if the vote rejects it."""
        return self._components_of(index, PartLabel.SUBJECT, PartLabel.UNDECIDED)

    def shadow(self, index: int) -> NDArray:
        return self._components_of(index, PartLabel.SHADOW) & ~self.protected(index)

    def bare_floor(self, index: int) -> NDArray:
        """The floor pixels of a mask that no other mask contradicts."""
        if not self._patches:
            return np.zeros_like(self.unexplained[index])
        return self._patches[index] & self.masks[index].touched & ~self.protected(index)

    def omitted(self, index: int) -> NDArray:
        """Where a mask omits the parts that were classified as subject."""
        region = np.zeros_like(self.unexplained[index])
        for part in self._parts:
            if part.vote and index in part.omitted_by:
                region |= part.vote.project(self.masks[index]).covered(part.vote.rejects[index])
        return region

    def looks_like_shadow(self, index: int, region: NDArray) -> bool:
        """The shadow test for a region that only one mask includes, and that therefore cannot be triangulated."""
        mask = self.masks[index]
        camera, (rows, columns) = mask.camera, np.nonzero(region)
        rays = np.column_stack([camera.lens.unproject(np.column_stack([columns, rows]) + 0.5), np.ones(len(rows))])
        x, y, z = (rays @ camera.rotation).T
        with np.errstate(all="ignore"):
            depths = (self._floor - camera.centre[1]) / y
            across = (camera.centre - self._stage.focus)[[0, 2], None] + depths * np.array([x, z])
        if np.mean((depths > 0) & (np.hypot(*across) < self._stage.radius)) < 0.5:
            return False
        image = self._load_image(mask)
        return image is not None and all(image.shading(region))


def _floor_height(vote: VoxelVote, stage: StageSpace) -> float:
    """If the calibration gives no floor, the subject is assumed to stand on it."""
    if stage.has_floor:
        return 0.0
    return float(np.quantile(vote.voxels[vote.outlier_counts == vote.outlier_counts.min(), 1], 0.002))
