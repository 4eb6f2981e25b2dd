"""One camera's image of one frame, ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera

Rect = tuple[float, float, float, float]  # left, top, right, bottom
MATTE_THRESHOLD = 128  # a pixel with at least this matte level counts as subject


class PlateBackground(NamedTuple):
    """The relit clean plate that a render is composited over, so that the image itself constrains alpha.

    All but `colour` are low-resolution maps that span the view.
    """

    colour: NDArray  # [H, W, 3] uint8
    matte_weight: NDArray  # uint8: the weight of the alpha loss
    legible: NDArray  # uint8: 255, or 0 where a clipped light behind makes edge colours unusable
    traces: NDArray  # int8: 1 where a pixel outside the matte differs from the plate, -1 where not, 0 if unknown


@dataclass(frozen=True, eq=False)
class View:
    """Undistorted and cropped to the subject. A camera that sees no subject has a view of no pixels."""

    camera: Camera  # a pinhole whose image is the crop
    colour: NDArray  # [H, W, 3] uint8 RGB, not premultiplied
    matte: NDArray  # [H, W] uint8
    valid: NDArray  # [H, W] bool; False where the sensor saw nothing: unknown, not empty
    seen_box: Rect  # in the crop's pixels: outside the crop but inside this box, the stage is known to be empty
    is_masked: bool = True  # if not, the matte is full and says nothing about what is solid
    plate: PlateBackground | None = None

    @property
    def without_plate(self) -> "View":
        return replace(self, plate=None) if self.plate else self

    @cached_property
    def subject_pixels(self) -> int:
        return int(np.count_nonzero(self.matte >= MATTE_THRESHOLD))


def mean_subject_pixels(views: Sequence[View]) -> float:
    """Over the views that see the subject."""
    return float(np.mean([view.subject_pixels for view in views if view.subject_pixels] or [0]))


def subject_size(views: Sequence[View], positions: NDArray) -> float:
    """The square root of the silhouette's area, in world units: the scale of learning rates and splat sizes."""
    sample = positions[:: max(1, len(positions) // 1000)]
    sides = [
        view.subject_pixels**0.5 * np.median(np.linalg.norm(sample - view.camera.centre, axis=1)) / view.camera.lens.fx
        for view in views
        if view.subject_pixels
    ]
    return float(np.median(sides))
