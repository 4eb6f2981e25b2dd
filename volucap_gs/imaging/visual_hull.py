"""The visual hull without its ghost volumes.

Where few cameras see a place, their silhouette cones can cross with nothing there: between two opposite stereo pairs,
say. Each of those cameras then has a part of the hull on the same ray that many more cameras agree on.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.hull_surface import HALF_DIAGONAL, divided, stage_cells
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import View

_HALVINGS = 2  # cells are then about 5 cm wide on a 6 m rig
_WEAK_SHARE = 0.6  # of another place's cameras: a place with fewer than this is outranked by it
_NEEDED_BY = 2  # views; one alone may hold a shadow
_REACH = 3  # cells: a limb that leaves most images is kept this far beyond what the masks need


class VisualHull(Silhouettes):
    def __init__(self, views: Sequence[View], stage: StageSpace) -> None:
        super().__init__(views)
        cells, self._size = stage_cells(stage)
        for _ in range(_HALVINGS):
            cells = divided(cells[super().support(cells, HALF_DIAGONAL * self._size) > 0], self._size)
            self._size /= 2
        support = super().support(cells, HALF_DIAGONAL * self._size)
        cells, support = cells[support > 0], support[support > 0]
        self._enough = _WEAK_SHARE * support.max(initial=0)
        is_real = support >= self._enough
        if not is_real.all():
            is_real |= sum(self._needs(index, cells, support) for index in range(len(views))) >= _NEEDED_BY
        self._real = KDTree(cells[is_real])

    def _needs(self, index: int, cells: NDArray, support: NDArray) -> NDArray:
        """The cells in this view's mask that nothing on their ray outranks."""
        view, is_needed = self.views[index], np.zeros(len(cells), int)
        distances = self.distances(cells, index)
        if not (distances < 0).any():
            return is_needed
        seen = np.flatnonzero(distances < HALF_DIAGONAL * self._size)
        pixels, depths = view.camera.project(cells[seen])
        # In squares as wide as a cell looks, so that a solid's cells leave no gaps.
        width = self._size * view.camera.lens.fx / np.median(depths)
        columns, rows = (pixels.clip(0, view.matte.shape[::-1]) / width).astype(int).T
        best = np.zeros((rows.max() + 1, columns.max() + 1), np.int16)
        np.maximum.at(best, (rows, columns), support[seen])
        rivals = cv2.dilate(best, np.ones((3, 3), np.uint8))[rows, columns]
        is_needed[seen] = (distances[seen] < 0) & (support[seen] >= _WEAK_SHARE * rivals)
        return is_needed

    def support(self, points: NDArray, slack: float = 0.0, depth: float = math.inf) -> NDArray:
        support = super().support(points, slack, depth)
        weak = np.flatnonzero((support > 0) & (support < self._enough))
        gaps, _ = self._real.query(points[weak], distance_upper_bound=slack + _REACH * self._size)
        support[weak[np.isinf(gaps)]] = 0
        return support
