"""One camera's image of one frame, ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera

Box = tuple[float, float, float, float]  # left, top, right, bottom


class PlateBackground(NamedTuple):
    """What lies behind the subject, so that the photograph itself can say how much shows through.

    All but the colour are coarse maps, of any size that spans the view.
    """

    colour: NDArray  # [H, W, 3] uint8
    matte_weight: NDArray  # uint8: how firmly alpha is held to the matte
    legible: NDArray  # uint8, 255 or 0 where a light behind burns out whatever half covers it
    traces: NDArray  # int8: 1 where something shows outside the matte, -1 where nothing does, 0 where none can tell


@dataclass(frozen=True, eq=False)
class View:
    """Undistorted and cropped to the subject. A camera that sees no subject has a view of no pixels."""

    camera: Camera  # a pinhole whose image is the crop
    colour: NDArray  # [H, W, 3] uint8 RGB, not premultiplied
    matte: NDArray  # [H, W] uint8
    valid: NDArray  # [H, W] bool; False where the sensor saw nothing: unknown, not empty
    seen_box: Box  # in the crop's pixels: outside the crop but inside this box, the stage is known to be empty
    is_masked: bool = True  # if not, the matte is full and says nothing about what is solid
    plate: PlateBackground | None = None

    @property
    def without_plate(self) -> "View":
        return replace(self, plate=None) if self.plate else self

    @cached_property
    def subject_pixels(self) -> int:
        return int(np.count_nonzero(self.matte >= 128))

    @property
    def sensor_pixels(self) -> float:
        left, top, right, bottom = self.seen_box
        return (right - left) * (bottom - top)


def mean_subject_pixels(views: Sequence[View]) -> float:
    """Over the views that see the subject."""
    return float(np.mean([view.subject_pixels for view in views if view.subject_pixels] or [0]))


def subject_size(views: Sequence[View], positions: NDArray) -> float:
    """The side of a square as large as the subject's silhouette: the length that rates and sizes are measured in."""
    sample = positions[:: max(1, len(positions) // 1000)]
    sides = [
        view.subject_pixels**0.5 * np.median(np.linalg.norm(sample - view.camera.centre, axis=1)) / view.camera.lens.fx
        for view in views
        if view.subject_pixels
    ]
    return float(np.median(sides))
