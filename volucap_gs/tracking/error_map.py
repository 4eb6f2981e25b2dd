"""Where the moved splats still disagree with the photographs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.views import shrunk_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.view import View
from volucap_gs.tracking.visibility import pixel_errors, visible_points

MIN_WITNESSES = 3
_SUBJECT_PIXELS = 1e5  # larger images are shrunk to this: finer errors are the refinement's job
_VISIBLE_ERROR = 0.05  # of full scale, averaged over a few pixels
_TIMES_USUAL = 3
_EDGE_WEIGHT = 0.25


class ErrorMap:
    def __init__(self, splats: SplatTensors, views: Sequence[View], backend: Backend) -> None:
        self._views = in_parallel(lambda view: shrunk_to(view, _SUBJECT_PIXELS), views)
        self._errors = []
        for view in self._views:
            errors = pixel_errors(splats, view, backend)
            # A matte's edge is never met exactly, and on fingers every point is near one.
            errors[cv2.morphologyEx(view.matte, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 64] *= _EDGE_WEIGHT
            errors = cv2.blur(errors, (3, 3))
            usual = np.median(errors[view.matte >= 128]) if view.subject_pixels else 0.0
            self._errors.append(errors / max(_VISIBLE_ERROR, _TIMES_USUAL * usual))

    def at(self, positions: NDArray) -> NDArray:
        """For each point of a surface, the share of the cameras that see it which see an error there."""
        sample = positions[:: max(1, len(positions) // 20_000)]
        spacing = float(np.median(KDTree(sample).query(sample[::10], [min(len(sample), 6)])[0])) or 1e-6
        seen, wrong = np.zeros((2, len(positions)), np.float32)
        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            sightings = pool.map(lambda view: visible_points(view, positions, spacing, 3 * spacing), self._views)
            for (indices, rows, columns, _), errors in zip(sightings, self._errors, strict=True):
                seen[indices] += 1
                wrong[indices] += errors[rows, columns] > 1
        return wrong / np.maximum(seen, 1) * (wrong >= min(MIN_WITNESSES, len(self._views) // 4))
