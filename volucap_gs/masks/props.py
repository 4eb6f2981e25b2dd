"""Finds a prop that the clean plate shows and the given masks omit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import grown, large_pieces, worn
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.plate_mattes import above_shadows
from volucap_gs.masks.voxel_vote import VoxelVote
from volucap_gs.scene.stage import StageSpace

PROP_CAMERAS = 10  # enough to tell a thing from a shadow, and few enough to ask in every frame
MIN_PROP_SHARE, MIN_PROP_PIXELS = 0.004, 6  # of the subject's area


def omitted_prop(masks: Sequence[Outline], changes: Sequence[Outline], stage: StageSpace) -> tuple[int, NDArray] | None:
    """The index of the camera that shows it best, and its region there. `changes` are what differs from the plate."""
    least = max(MIN_PROP_PIXELS, MIN_PROP_SHARE * float(np.median([mask.area for mask in masks])))
    extras = [
        large_pieces(each.solid & ~grown(mask.touched, 2), least) for mask, each in zip(masks, changes, strict=True)
    ]
    if len(masks) < 3 or np.mean([extra.any() for extra in extras]) < 0.5:
        return None
    both = [
        Outline(mask.sensor, mask.camera, mask.solid | each.solid, mask.touched | each.touched, mask.valid)
        for mask, each in zip(masks, changes, strict=True)
    ]
    ballot = VoxelVote(both, stage)
    footprints = [ballot.footprint(outline) for outline in both]
    showing = np.zeros(len(ballot.cells))
    for footprint, extra in zip(footprints, extras, strict=True):
        showing[footprint.cells] += footprint.lie_in(extra)
    cells = showing >= np.maximum(3, 0.5 * ballot.seen.sum(0))
    # A deep shadow passes for a thing, but lies flat.
    if not (cells & above_shadows(ballot.cells[:, 1], showing == 0, stage)).any():
        return None
    regions = [extra & footprint.covered(cells, 2) for footprint, extra in zip(footprints, extras, strict=True)]
    areas = [np.count_nonzero(grown(worn(region, 1), 1)) for region in regions]
    return (int(np.argmax(areas)), regions[np.argmax(areas)]) if np.median(areas) >= least else None
