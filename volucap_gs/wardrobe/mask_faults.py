"""Where one camera's mask differs from what the rest of the rig agrees on."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import dilate, distance_to, large_components
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.wardrobe.annotations import Annotation
from volucap_gs.wardrobe.surface_samples import project_to_pixels, unproject_depth
from volucap_gs.wardrobe.view_comparison import ViewComparison

MAX_OMITTING_FRACTION = 0.4  # a point is inside if fewer than this fraction of the masks omit it
_EDGE_TOLERANCE = 4  # pixels by which a mask's edge may be off
_MIN_PIXELS = 60  # about two fingers, beyond that
_MAX_FAULT_FRACTION = 0.25  # of the subject


@dataclass(frozen=True, eq=False)
class MaskFault:
    comparison: ViewComparison
    missing: NDArray  # [H, W] bool
    extra: NDArray

    @classmethod
    def of(cls, comparison: ViewComparison, majority: Silhouettes, hull: NDArray) -> Self:
        """The render and the other masks must both disagree with a mask: a floater or clear glass is not its fault."""
        mask = comparison.matte >= 0.5
        missing = np.isfinite(comparison.depth) & comparison.valid & (distance_to(mask) > _EDGE_TOLERANCE)
        missing[missing.copy()] = majority.contain(unproject_depth(comparison.camera, comparison.depth, missing))
        occupied = comparison.alpha > 0.1
        (rows, columns), depths = project_to_pixels(comparison.camera, comparison.valid, hull)
        occupied[rows[depths > 0], columns[depths > 0]] = True
        extra = mask & comparison.valid & (distance_to(occupied) > _EDGE_TOLERANCE)
        return cls(comparison, large_components(missing, _MIN_PIXELS), large_components(extra, _MIN_PIXELS))

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.missing | self.extra))

    def annotation(self) -> Annotation:
        """Around the largest connected component."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats((self.missing | self.extra).astype(np.uint8))
        piece = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        return Annotation.around(np.argwhere(piece)[:, ::-1] + 0.5, self.comparison.camera, self.comparison)

    def without_faults(self) -> ViewComparison | None:
        """The comparison without the faulty pixels, which would count against the outfit; None if too many are."""
        if not self.area:
            return self.comparison
        if self.area > _MAX_FAULT_FRACTION * np.count_nonzero(self.comparison.alpha >= 0.5):
            return None
        faulty = dilate(self.missing | self.extra, 2 * _EDGE_TOLERANCE)
        return replace(self.comparison, valid=self.comparison.valid & ~faulty)
