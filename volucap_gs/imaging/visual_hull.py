"""The visual hull without its phantom volumes.

Where few cameras see a region, their silhouette cones can intersect in empty space, as between two opposite stereo
pairs. Each of those cameras then has a much better supported part of the hull on the same ray.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.hull_surface import HALF_DIAGONAL, subdivide, voxel_grid
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import View

_HALVINGS = 2  # voxels are then about 5 cm wide on a 6 m rig
_WEAK_FRACTION = 0.6  # a voxel is weak if it has less than this fraction of another's support
_NEEDED_BY = 2  # views; a single one may include a shadow
_MARGIN = 3  # voxels: a limb that leaves most images is kept this far beyond what the masks need


class VisualHull(Silhouettes):
    def __init__(self, views: Sequence[View], stage: StageSpace) -> None:
        super().__init__(views)
        voxels, self._size = voxel_grid(stage)
        for _ in range(_HALVINGS):
            voxels = subdivide(voxels[super().support(voxels, HALF_DIAGONAL * self._size) > 0], self._size)
            self._size /= 2
        support = super().support(voxels, HALF_DIAGONAL * self._size)
        voxels, support = voxels[support > 0], support[support > 0]
        self._min_support = _WEAK_FRACTION * support.max(initial=0)
        is_real = support >= self._min_support
        if not is_real.all():
            is_real |= sum(self._needs(index, voxels, support) for index in range(len(views))) >= _NEEDED_BY
        self._real = KDTree(voxels[is_real])

    def _needs(self, index: int, voxels: NDArray, support: NDArray) -> NDArray:
        """The voxels in this view's mask that have no much better supported voxel on their ray."""
        view, is_needed = self.views[index], np.zeros(len(voxels), int)
        distances = self.distances(voxels, index)
        if not (distances < 0).any():
            return is_needed
        seen = np.flatnonzero(distances < HALF_DIAGONAL * self._size)
        pixels, depths = view.camera.project(voxels[seen])
        # Bins as wide as a projected voxel, so that a solid's voxels leave no gaps.
        width = self._size * view.camera.lens.fx / np.median(depths)
        columns, rows = (pixels.clip(0, view.matte.shape[::-1]) / width).astype(int).T
        best = np.zeros((rows.max() + 1, columns.max() + 1), np.int16)
        np.maximum.at(best, (rows, columns), support[seen])
        best_nearby = cv2.dilate(best, np.ones((3, 3), np.uint8))[rows, columns]
        is_needed[seen] = (distances[seen] < 0) & (support[seen] >= _WEAK_FRACTION * best_nearby)
        return is_needed

    def support(self, points: NDArray, slack: float = 0.0, depth: float = math.inf) -> NDArray:
        support = super().support(points, slack, depth)
        weak = np.flatnonzero((support > 0) & (support < self._min_support))
        gaps, _ = self._real.query(points[weak], distance_upper_bound=slack + _MARGIN * self._size)
        support[weak[np.isinf(gaps)]] = 0
        return support
