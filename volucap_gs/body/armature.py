"""One performer's skeleton in the A-pose that their surface is bound in, and its poses as bone transforms."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.model import t_pose
from volucap_gs.geometry import quaternions
from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.pose import Pose, forward_kinematics

Bones = NDArray  # [J, 3, 4]: each bone's stage_from_bind. Neighbours may part a little at their joint


class Posture(NamedTuple):
    """All that poses an avatar."""

    bones: Bones
    expression: NDArray | None = None


def transformed(transforms: NDArray, points: NDArray) -> NDArray:
    """[..., 3, 4] transforms, each applied to its own point."""
    return np.einsum("...ab,...b->...a", transforms[..., :3], points) + transforms[..., 3]


def blended_bones(weights: NDArray, bones: Bones) -> NDArray:
    """[points, 3, 4], by linear blend skinning."""
    return (weights @ bones.reshape(len(bones), -1).astype(weights.dtype)).reshape(-1, 3, 4)


@dataclass(frozen=True, eq=False)
class Armature:
    joints: NDArray  # [J, 3], in the A-pose
    rest_from_bind: NDArray  # [J, 3, 3]
    pelvis_height: float  # when it stands

    @cached_property
    def rest(self) -> NDArray:
        return t_pose(self.joints, self.rest_from_bind) + np.array([0, self.pelvis_height, 0])

    def _placed(self, rotations: NDArray, positions: NDArray) -> Bones:
        translations = positions - np.einsum("jab,jb->ja", rotations, self.joints)
        return np.concatenate([rotations, translations[..., None]], 2)

    def bones(self, pose: Pose) -> Bones:
        local = Rotation.from_quat(pose.quats_wxyz, scalar_first=True).as_matrix()
        positions, rotations = forward_kinematics(pose.rest, pose.root, local)
        return self._placed(rotations @ self.rest_from_bind, positions)

    def posture(self, pose: Pose) -> Posture:
        return Posture(self.bones(pose), pose.expression)

    def stepped(self, bones: Bones, rotation_vectors: NDArray, steps: NDArray) -> Bones:
        """Each bone turns about its own joint, and moves."""
        rotations = Rotation.from_rotvec(rotation_vectors).as_matrix() @ bones[..., :3]
        return self._placed(rotations, transformed(bones, self.joints) + steps)

    def local_rotations(self, bones: Bones) -> NDArray:
        """[J, 3, 3], as a `Pose` has them."""
        rotations = bones[..., :3] @ self.rest_from_bind.mT
        return np.concatenate([rotations[:1], rotations[PARENTS[1:]].mT @ rotations[1:]])

    def pose(self, bones: Bones, expression: NDArray | None = None) -> Pose:
        """Without the gaps at the joints."""
        quats = quaternions.from_matrix(self.local_rotations(bones))
        return Pose(1, self.rest, transformed(bones[0], self.joints[0]), quats, np.ones(len(JOINTS)), expression)

    @cached_property
    def standing(self) -> Bones:
        """The A-pose, on the origin."""
        return np.tile(np.column_stack([np.eye(3), self.rest[0] - self.joints[0]]), (len(JOINTS), 1, 1))
