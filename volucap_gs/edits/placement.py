"""Where a take stands: moved, turned, put on the origin, or held there."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.pose import Pose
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


def _turned(degrees: float) -> Similarity:
    return Similarity(rotation=Rotation.from_rotvec(degrees * UP, degrees=True).as_matrix())


class Placed(DerivedSequence):
    """First, if wanted, the feet go to the origin and a skeleton faces +Z. Then it turns about Y, and moves."""

    def __init__(self, source: SplatSequence, is_on_origin: bool, degrees: float, offset: tuple[float, ...]) -> None:
        super().__init__(source)
        self._is_on_origin, self._from_origin = (
            is_on_origin,
            Similarity(translation=np.array(offset)) @ _turned(degrees),
        )

    @cached_property
    def _transform(self) -> Similarity:
        first = next((frame for frame in self.source if len(frame.splats)), None) if self._is_on_origin else None
        if first is None:
            return self._from_origin
        feet = _feet(first.splats)
        for number in self.frames[_FLOOR_STRIDE::_FLOOR_STRIDE][:_FLOOR_SAMPLES]:  # the take may start in a jump
            if len(splats := self.source.at(number).splats):
                feet[1] = min(feet[1], _feet(splats)[1])
        poses = next(filter(None, map(self.source.poses_at, self.frames)), None) if self.has_skeleton else None
        return self._from_origin @ _turned(-poses[0].heading if poses else 0) @ Similarity(translation=-feet)

    def at(self, frame: float) -> SplatFrame:
        transform = self._transform
        found = self.source.at(frame)
        return replace(found, splats=found.splats.moved(transform))

    def poses_at(self, frame: float) -> list[Pose]:
        return [pose.moved(self._transform) for pose in self.source.poses_at(frame)]


def _centre(splats: Splats) -> NDArray:
    return areas @ splats.means / areas.sum() * _LEVEL if (areas := splats.areas).any() else np.zeros(3)


class HeldInPlace(DerivedSequence):
    """The body's centre stays over the origin. Heights are kept, so a jump is still one."""

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(frame)
        return replace(found, splats=replace(found.splats, means=found.splats.means - _centre(found.splats)))

    def poses_at(self, frame: float) -> list[Pose]:
        poses = self.source.poses_at(frame)
        shift = Similarity(translation=-_centre(self.source.at(frame).splats)) if poses else Similarity()
        return [pose.moved(shift) for pose in poses]
