"""Where to point SAM in one camera's image, before the other cameras have had their say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import grown, worn
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.outline import outline_shape
from volucap_gs.masks.plate import Plate
from volucap_gs.masks.plate_mattes import coarse_evidence
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace

_LIKELY_SHARE, _CERTAIN_SHARE = 0.3, 0.75  # of the other frames, that a pixel must be unlike
_CENTRE_REACH = 0.12, 0.3  # across and up, as shares of the cameras' distance


@dataclass(frozen=True, eq=False)
class SamPrompt:
    """Both are [H, W] bool on the small distorted image."""

    likely: NDArray  # about where the subject is
    certain: NDArray  # some places that are on it

    @classmethod
    def from_plate(cls, camera: Camera, image: NDArray, plate: Plate) -> Self:
        sure = coarse_evidence(camera, image, plate).sure
        return cls(grown(worn(sure, 1), 2), worn(sure, 1))

    @classmethod
    def from_motion(cls, camera: Camera, image: NDArray, others: Sequence[NDArray]) -> Self:
        """What is unlike a few other frames is the subject, or where it was then; unlike most, it is the subject."""
        small = fitted(image, outline_shape(camera.lens))
        changes = [coarse_evidence(camera, small, Plate.of([fitted(each, small.shape)])).sure for each in others]
        unlike = np.mean(changes or [np.zeros(small.shape[:2])], 0)
        return cls(grown(worn(unlike >= _LIKELY_SHARE, 1), 2), worn(unlike >= _CERTAIN_SHARE, 1))

    @classmethod
    def at_centre(cls, camera: Camera, stage: StageSpace) -> Self:
        """For a subject that never moves: it stands where the cameras look."""
        likely, certain = np.zeros((2, *outline_shape(camera.lens)), np.uint8)
        across, up = np.array(_CENTRE_REACH) * stage.radius
        corners = [(x, y, z) for x in (-across, across) for y in (-up, up) for z in (-across, across)]
        pinhole = camera.with_lens(camera.lens.resized(*likely.shape[::-1]).without_distortion())
        pixels, depths = pinhole.project(stage.focus + np.array([(0, 0, 0), *corners]))
        if (depths > 0).all():
            places = np.clip(pixels, -1e4, 1e4).astype(np.int32)
            cv2.fillConvexPoly(likely, cv2.convexHull(places), (1,))
            cv2.circle(certain, places[0].tolist(), 2, (1,), -1)
        return cls(likely > 0, certain > 0)

    def after(self, neighbour: NDArray) -> Self:
        """With the mask of the frame before or after, which holds the parts that have not moved."""
        return replace(self, likely=self.likely | (fitted(neighbour, self.likely.shape) >= 128))
