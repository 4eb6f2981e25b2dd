"""Voxel voting: a visual hull that tolerates outlier views."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.hull_surface import HALF_DIAGONAL, subdivide
from volucap_gs.imaging.morphology import dilate, erode, window_minimum
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.scene.stage import StageSpace

OUTLIER_TOLERANCE = 0.2  # of the cameras that see a voxel, this many may reject it
MAX_VOXELS = 80_000
_VOXEL_PIXELS = 2.6
_GRID_SIZE = 12


def octree_search(
    stage: StageSpace, finest: float, select: Callable[[NDArray, float], NDArray], max_voxels: int = MAX_VOXELS
) -> tuple[NDArray, float]:
    """The centres and size of the voxels found. `select` selects at each level, from centres and half diagonal."""
    size = finest * 2 ** max(0, math.floor(math.log2(2 * stage.radius / _GRID_SIZE / finest)))
    ticks = np.arange(-stage.radius, stage.radius + size, size)
    voxels = stage.focus + np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3)
    while True:
        voxels = voxels[select(voxels, HALF_DIAGONAL * size)]
        if size < 1.5 * finest or not 0 < 5 * len(voxels) < max_voxels:
            return voxels, size
        voxels, size = subdivide(voxels, size), size / 2


def count_outliers(rejects: NDArray) -> NDArray:
    return np.minimum(rejects.sum(0), 254).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class VoxelProjection:
    """Where the voxels project in one coarse mask."""

    shape: tuple[int, ...]
    voxels: NDArray  # the indices of those in the image
    pixels: NDArray  # their flat pixel indices
    radius: int  # half a voxel's width, in pixels

    def centres(self, chosen: NDArray | None = None) -> NDArray:
        image = np.zeros(self.shape, bool)
        image.reshape(-1)[self.pixels if chosen is None else self.pixels[chosen[self.voxels]]] = True
        return image

    def covered(self, chosen: NDArray | None = None, margin: int = 0) -> NDArray:
        """The pixels that these voxels, or else all, may cover."""
        return dilate(self.centres(chosen), self.radius + margin)

    def silhouette(self, chosen: NDArray | None = None) -> NDArray:
        """`covered`, without the rim that the voxels' size adds."""
        return erode(self.covered(chosen, 1), 2 * self.radius + 1)

    def ray_minimum(self, counts: NDArray) -> NDArray:
        """For each voxel in the image, the least of the `counts` of the voxels on or beside its ray."""
        return window_minimum(self.shape, self.pixels, counts[self.voxels], self.radius)

    def sample(self, region: NDArray) -> NDArray:
        return region.reshape(-1)[self.pixels]


class VoxelVote:
    """A camera rejects a voxel only if no part of it can touch the mask, so thin objects keep their voxels."""

    def __init__(self, masks: Sequence[CoarseMask], stage: StageSpace, tolerance: float = OUTLIER_TOLERANCE) -> None:
        self._silhouettes = silhouettes = Silhouettes([mask.view() for mask in masks], tolerance)
        voxels, self.size = octree_search(
            stage, _VOXEL_PIXELS * silhouettes.pixel_size(stage.focus), silhouettes.contain
        )
        self._count(voxels)

    def _count(self, voxels: NDArray) -> None:
        distances = self._silhouettes.all_distances(voxels)
        self.voxels = voxels
        self.seen = ~np.isnan(distances)  # [cameras, voxels]
        self.rejects = distances > HALF_DIAGONAL * self.size  # [cameras, voxels]
        self.outlier_counts = count_outliers(self.rejects)  # [voxels]
        self._xyz = np.ascontiguousarray(voxels.T, np.float32)

    def with_voxels(self, voxels: NDArray) -> Self:
        """The same cameras' vote on other voxels of this size."""
        other = copy.copy(self)
        other._count(voxels)
        return other

    def project(self, mask: CoarseMask) -> VoxelProjection:
        voxels, pixels, depths = mask.camera.pixels_in_image(self._xyz)
        radius = math.ceil(0.6 * self.size * mask.camera.lens.fx / np.median(depths[::16])) if len(voxels) else 1
        return VoxelProjection(mask.valid.shape, voxels, pixels, min(radius, 16))

    def agreed(self, masks: Sequence[CoarseMask], projections: Sequence[VoxelProjection]) -> NDArray:
        """The voxels that no camera rejects, and those that many masks need to explain their pixels.

        A plain majority would also fill the gap between two legs that few cameras look through. But no mask needs
        those voxels, while many need the voxels of an arm that a few masks omit.
        """
        needed_by = np.zeros(len(self.voxels), int)
        for mask, projection in zip(masks, projections, strict=True):
            is_best = self.outlier_counts[projection.voxels] <= projection.ray_minimum(self.outlier_counts)
            needed_by[projection.voxels] += is_best & projection.sample(mask.solid)
        quorum = np.maximum(np.maximum(self.outlier_counts, 2), 0.12 * self.seen.sum(0))
        return (self.outlier_counts == 0) | (needed_by > quorum)
