"""Finds bare floor that every mask includes, such as a shadow that all cameras see alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import dilate, thick_components
from volucap_gs.masks.coarse_image import ImageLoader
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.masks.voxel_vote import VoxelProjection

MIN_CAMERAS = 3
PROBE_CAMERAS = 4  # whose images are read when no mask is known to include shadow
_FOOT_FRACTION = 0.1  # of the voxels that touch the floor, this many must clearly differ from it


@dataclass(frozen=True, eq=False)
class FloorSearch:
    """Voxel sets are [N] bool, over the vote's voxels."""

    masks: Sequence[CoarseMask]
    projections: Sequence[VoxelProjection]
    load_image: ImageLoader
    low: NDArray  # the shape's voxels that a shadow may have added
    raised: NDArray  # its other voxels
    lowest: NDArray  # its voxels that touch the floor

    def _in_view(self, index: int) -> NDArray:
        """A mask's pixels that only low voxels cover. Clothes in front of them may have the floor's colour."""
        projection = self.projections[index]
        return self.masks[index].touched & projection.covered(self.low, 1) & ~projection.silhouette(self.raised)

    def _bare(self, index: int) -> NDArray:
        region = self._in_view(index)
        image = self.load_image(self.masks[index]) if region.any() else None
        return image.bare_floor(region) if image else np.zeros_like(region)

    def is_promising(self, min_area: float) -> bool:
        """Whether half of the cameras with the best view of the floor have a patch of it in their masks."""
        areas = [np.count_nonzero(each.centres(self.lowest)) for each in self.projections]
        best = np.argsort(areas, kind="stable")[-PROBE_CAMERAS:]
        return 2 * sum(bool(thick_components(self._bare(index), min_area).any()) for index in best) >= PROBE_CAMERAS

    def patches(self) -> tuple[NDArray, list[NDArray]]:
        """The low voxels that look like floor to most cameras with a clear view, and their pixels in each mask."""
        clear, bare = np.zeros((2, len(self.low)), int)
        regions = [self._bare(index) for index in range(len(self.masks))]
        for mask, projection, region in zip(self.masks, self.projections, regions, strict=True):
            bare[projection.voxels] += projection.sample(region)
            clear[projection.voxels] += projection.sample(region | mask.touched & ~projection.covered(self.raised))
        voxels = self.low & (bare >= MIN_CAMERAS) & (2 * bare > clear)
        # If nothing differs from the floor, the shoes have its colour and cannot be told from shadow.
        if np.count_nonzero(self.lowest & (4 * bare < clear)) < _FOOT_FRACTION * np.count_nonzero(self.lowest):
            voxels[:] = False
        included = (region & each.covered(voxels, 1) for region, each in zip(regions, self.projections, strict=True))
        return voxels, [dilate(region, 1) for region in included]
