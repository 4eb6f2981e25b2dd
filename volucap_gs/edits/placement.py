"""Where a take stands: moved, turned, put on the origin, or held there."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import UP, subject_sample
from volucap_gs.sequences.derived import DerivedSequence

_LEVEL = 1 - UP
_FEET = 0.12  # of the performer's height
_FLOOR_SAMPLES, _FLOOR_STRIDE = 4, 25  # a stride of one group reads key frames, which are the quickest


def _feet(splats: Splats) -> NDArray:
    """The point on the ground between them."""
    points = subject_sample(splats)
    floor, top = np.quantile(points[:, 1], [0.001, 0.999], method="nearest")
    feet = points[points[:, 1] <= floor + _FEET * (top - floor)]
    return np.quantile(feet, [0.02, 0.98], axis=0).mean(0) * _LEVEL + floor * UP


class Placed(DerivedSequence):
    """First the feet go to the origin, if wanted; then it turns about the vertical through the origin, and moves."""

    def __init__(self, source: SplatSequence, is_on_origin: bool, degrees: float, offset: tuple[float, ...]) -> None:
        super().__init__(source)
        rotation = Rotation.from_rotvec(degrees * UP, degrees=True).as_matrix()
        self._is_on_origin, self._from_origin = is_on_origin, Similarity(1.0, rotation, np.array(offset))

    @cached_property
    def _transform(self) -> Similarity:
        first = next((frame for frame in self.source if len(frame.splats)), None) if self._is_on_origin else None
        if first is None:
            return self._from_origin
        feet = _feet(first.splats)
        for number in self.frames[_FLOOR_STRIDE::_FLOOR_STRIDE][:_FLOOR_SAMPLES]:  # the take may start in a jump
            if len(splats := self.source.at(number).splats):
                feet[1] = min(feet[1], _feet(splats)[1])
        return self._from_origin @ Similarity(translation=-feet)

    def at(self, frame: float) -> SplatFrame:
        transform = self._transform
        found = self.source.at(frame)
        return replace(found, splats=found.splats.moved(transform))


class HeldInPlace(DerivedSequence):
    """The body's centre stays over the origin. Heights are kept, so a jump is still one."""

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(frame)
        areas, means = found.splats.areas, found.splats.means
        if not areas.any():
            return found
        return replace(found, splats=replace(found.splats, means=means - areas @ means / areas.sum() * _LEVEL))
