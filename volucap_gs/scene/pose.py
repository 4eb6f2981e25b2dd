"""A performer's pose, and every performer's poses through a take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry import quaternions
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.humanoid import INDEX, PARENTS, SEGMENTS, SIDES


def forward_kinematics(rest: NDArray, root: NDArray, local: NDArray) -> tuple[NDArray, NDArray]:
    """Each joint's position, and its rotation matrix from the rest pose. `local` are relative to the parents'."""
    positions, rotations = np.empty_like(rest), local.copy()
    positions[0] = root
    for joint, parent in enumerate(PARENTS[1:].tolist(), 1):
        positions[joint] = positions[parent] + rotations[parent] @ (rest[joint] - rest[parent])
        rotations[joint] = rotations[parent] @ local[joint]
    return positions, rotations


def segment_distances(points: NDArray, starts: NDArray, ends: NDArray) -> NDArray:
    """[points, segments]."""
    spans, offsets = ends - starts, points[:, None] - starts
    along = ((offsets * spans).sum(2) / np.maximum(np.square(spans).sum(1), 1e-12)).clip(0, 1)
    return np.linalg.norm(offsets - along[..., None] * spans, axis=2)


@dataclass(frozen=True, eq=False)
class Pose:
    """Arrays have a row for each joint of `humanoid.JOINTS`."""

    id: int  # the performer's
    rest: NDArray  # [J, 3]: the T-pose, standing on the origin
    root: NDArray  # [3]: where the pelvis is
    quats_wxyz: NDArray  # [J, 4], each relative to its parent
    confidence: NDArray  # [J], from 0 (hidden) to 1
    expression: NDArray | None = None  # by `expression.EXPRESSION_NAMES`; None if the face was not found

    @cached_property
    def positions(self) -> NDArray:
        """[J, 3]."""
        local = Rotation.from_quat(self.quats_wxyz, scalar_first=True).as_matrix()
        return forward_kinematics(self.rest, self.root, local)[0]

    @property
    def offsets(self) -> NDArray:
        """[J, 3]: at rest, each joint from its parent, and the pelvis from the origin."""
        return self.rest - self.rest[PARENTS] * (PARENTS >= 0)[:, None]

    @property
    def segments(self) -> tuple[NDArray, NDArray]:
        """The two ends of each of `humanoid.SEGMENTS`."""
        starts = self.positions[[INDEX[segment.start] for segment in SEGMENTS]]
        ends = self.positions[[INDEX[segment.end] for segment in SEGMENTS]]
        return starts, starts + np.array([[segment.reach] for segment in SEGMENTS]) * (ends - starts)

    @property
    def heading(self) -> float:
        """Where hips and shoulders face, in degrees about Y from +Z."""
        left, right = (self.positions[[INDEX[f"{side}_hip"], INDEX[f"{side}_shoulder"]]].sum(0) for side in SIDES)
        x, _, z = left - right
        return math.degrees(math.atan2(-z, x))

    def moved(self, new_from_world: Similarity) -> Self:
        turned = quaternions.multiply(quaternions.from_matrix(new_from_world.rotation), self.quats_wxyz[:1])
        quats = np.concatenate([turned, self.quats_wxyz[1:]])
        return replace(
            self, rest=new_from_world.scale * self.rest, root=new_from_world.apply(self.root), quats_wxyz=quats
        )

    def towards(self, other: "Pose", weight: float) -> Self:
        quats = quaternions.nlerp(self.quats_wxyz, other.quats_wxyz, weight)
        root, confidence = self.root + weight * (other.root - self.root), np.minimum(self.confidence, other.confidence)
        expression = self.expression
        if expression is not None and other.expression is not None:
            expression = expression + weight * (other.expression - expression)
        return replace(self, root=root, quats_wxyz=quats, confidence=confidence, expression=expression)


Motion = Mapping[int, Sequence[Pose]]  # by frame, in ascending order


def blended(own: Sequence[Pose], others: Sequence[Pose], weight: float) -> list[Pose]:
    """A performer whom `others` lack stays as they are."""
    by_id = {pose.id: pose for pose in others}
    return [pose.towards(by_id.get(pose.id, pose), weight) for pose in own]


def by_performer(motion: Motion) -> dict[int, list[Pose]]:
    """A pose for every frame from the first to the last. Gaps are interpolated, and an absence is held."""
    filled, places = {}, np.interp(range(min(motion), max(motion) + 1), list(motion), range(len(motion)))
    for id in sorted({pose.id for poses in motion.values() for pose in poses}):
        own = [next((pose for pose in poses if pose.id == id), None) for poses in motion.values()]
        poses = list(accumulate(own, lambda last, pose: pose or last, initial=next(filter(None, own))))[1:]
        filled[id] = [poses[math.floor(at)].towards(poses[math.ceil(at)], at % 1) for at in places]
    return filled


def moved_motion(motion: Motion, new_from_world: Similarity) -> Motion:
    return {frame: [pose.moved(new_from_world) for pose in poses] for frame, poses in motion.items()}


def poses_at(motion: Motion, time: float) -> list[Pose]:
    """Between two consecutive frames they are interpolated."""
    return blended(motion.get(math.floor(time), ()), motion.get(math.ceil(time), ()), time % 1)


def part_along(origin: NDArray, directions: NDArray, poses: Sequence[Pose]) -> str | None:
    """The name of the part that most of these rays pass through."""
    if not poses:
        return None
    starts, ends = (np.concatenate(each) - origin for each in zip(*(pose.segments for pose in poses), strict=True))
    points = starts + np.linspace(0, 1, 9)[:, None, None] * (ends - starts)
    radii = np.tile([segment.radius for segment in SEGMENTS], len(poses))
    gaps = np.linalg.norm(np.cross(points[:, :, None], directions), axis=3).min(0) / radii[:, None]
    if not (is_hit := gaps.min(0) < 2).mean() > 0.5:
        return None
    pose, segment = divmod(int(np.bincount(gaps.argmin(0)[is_hit]).argmax()), len(SEGMENTS))
    return f"performer {poses[pose].id}'s {SEGMENTS[segment].name}" if poses[1:] else f"the {SEGMENTS[segment].name}"
