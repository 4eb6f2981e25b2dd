"""Finds bare floor that every mask holds, as they do a shadow that all the cameras see alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import grown, thick_components
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.photo_evidence import Photographs
from volucap_gs.masks.voxel_vote import VoxelProjection

MIN_WITNESSES = 3
PROBES = 4  # cameras whose photographs are read when no mask is known to hold shadow
_FOOT_SHARE = 0.1  # of the cells that touch the floor: this many must be plainly something else


@dataclass(frozen=True, eq=False)
class FloorSearch:
    """Cells are given as [N] bool, of those in the footprints."""

    outlines: Sequence[Outline]
    footprints: Sequence[VoxelProjection]
    photographs: Photographs
    low: NDArray  # the shape's cells that a shadow may have added
    raised: NDArray  # its others
    lowest: NDArray  # its cells that touch the floor

    def _in_view(self, index: int) -> NDArray:
        """A mask's pixels on the low cells alone. Clothes before them may have the floor's colour."""
        footprint = self.footprints[index]
        return self.outlines[index].touched & footprint.covered(self.low, 1) & ~footprint.silhouette(self.raised)

    def _bare(self, index: int) -> NDArray:
        region = self._in_view(index)
        photograph = self.photographs(self.outlines[index]) if region.any() else None
        return photograph.bare_floor(region) if photograph else np.zeros_like(region)

    def is_promising(self, least_area: float) -> bool:
        """Whether half of the cameras with the best view of the floor have a patch of it in their masks."""
        areas = [np.count_nonzero(each.centres(self.lowest)) for each in self.footprints]
        best = np.argsort(areas, kind="stable")[-PROBES:]
        return 2 * sum(bool(thick_components(self._bare(index), least_area).any()) for index in best) >= PROBES

    def patches(self) -> tuple[NDArray, list[NDArray]]:
        """The low cells that look like floor to most cameras with a clear view, and each mask's pixels of them."""
        clear, bare = np.zeros((2, len(self.low)), int)
        regions = [self._bare(index) for index in range(len(self.outlines))]
        for outline, footprint, region in zip(self.outlines, self.footprints, regions, strict=True):
            bare[footprint.cells] += footprint.lie_in(region)
            clear[footprint.cells] += footprint.lie_in(region | outline.touched & ~footprint.covered(self.raised))
        cells = self.low & (bare >= MIN_WITNESSES) & (2 * bare > clear)
        # If nothing stands out from the floor, the shoes have its colour, and cannot be told from shadow.
        if np.count_nonzero(self.lowest & (4 * bare < clear)) < _FOOT_SHARE * np.count_nonzero(self.lowest):
            cells[:] = False
        held = (region & each.covered(cells, 1) for region, each in zip(regions, self.footprints, strict=True))
        return cells, [grown(region, 1) for region in held]
