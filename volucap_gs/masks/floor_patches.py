"""Finds bare floor that every mask holds, as they do a shadow that all the cameras see alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from volucap_gs.masks.ballot import Footprint
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.photo_evidence import Photographs
from volucap_gs.masks.regions import grown

MIN_WITNESSES = 3


def floor_patches(
    outlines: Sequence[Outline],
    footprints: Sequence[Footprint],
    photographs: Photographs,
    shape: NDArray,
    is_low: NDArray,
) -> tuple[NDArray, list[NDArray]]:
    """The low cells of the `shape` that look like floor to most cameras with a clear view, and each mask's pixels."""
    clear, bare = np.zeros((2, len(shape)), int)
    regions = []
    for outline, footprint in zip(outlines, footprints, strict=True):
        region = np.zeros_like(outline.solid)
        low = footprint.covered(shape & is_low, 1)
        if (low & outline.touched).any() and (photograph := photographs(outline)):
            region = photograph.bare_floor(low & outline.touched)
            bare[footprint.cells] += footprint.lie_in(region)
            clear[footprint.cells] += footprint.lie_in(region | outline.touched & ~footprint.covered(shape & ~is_low))
        regions.append(region)
    cells = shape & is_low & (bare >= MIN_WITNESSES) & (2 * bare > clear)
    return cells, [grown(region & each.covered(cells, 1), 1) for region, each in zip(regions, footprints, strict=True)]
