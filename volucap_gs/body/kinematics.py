"""A posed body by linear blend skinning, and the derivatives of its points."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.joint_limits import AXIS, JOINT, SIGN, USUAL
from volucap_gs.body.model import BodyModel
from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.pose import forward_kinematics

PARAMETERS = 3 + len(JOINT)  # the pelvis's translation, then the angles


def _descendants() -> NDArray:
    """[j, k] is 1 if j is k or hangs from it."""
    matrix = np.eye(len(JOINTS))
    for joint, parent in enumerate(PARENTS[1:], 1):
        matrix[joint] += matrix[parent]
    return matrix


_DESCENDANTS = _descendants()


class Articulation(NamedTuple):
    root: NDArray
    orientation: NDArray  # [3, 3], of the pelvis. Its three angles stay 0, so that it can turn without limit
    angles: NDArray = USUAL

    def stepped(self, step: NDArray) -> Self:
        orientation = self.orientation @ Rotation.from_rotvec(step[3:6]).as_matrix()
        return self._replace(
            root=self.root + step[:3], orientation=orientation, angles=self.angles + step[3:] * (JOINT > 0)
        )

    @property
    def rotation_vectors(self) -> NDArray:
        vectors = np.zeros((len(JOINTS), 3))
        vectors[JOINT, AXIS] = SIGN * self.angles
        return vectors

    @property
    def local_rotations(self) -> NDArray:
        rotations = Rotation.from_rotvec(self.rotation_vectors).as_matrix()
        rotations[0] = self.orientation
        return rotations


class ShapedBody:
    def __init__(self, model: BodyModel, shape: NDArray) -> None:
        self.model, self.bind, self.rest = model, model.bind_points(shape), model.rest_joints(shape)


class PosedBody:
    def __init__(self, body: ShapedBody, articulation: Articulation, with_surface: bool = True) -> None:
        self._model = model = body.model
        self._articulation = articulation
        self._joints, self._rotations = forward_kinematics(body.rest, articulation.root, articulation.local_rotations)
        self._from_bind = self._rotations @ model.rest_from_bind
        offsets = self._joints - np.einsum("jab,jb->ja", self._from_bind, body.bind[: len(JOINTS)])
        rows = slice(None if with_surface else model.surface.start)
        self._blended = (model.weights[rows] @ self._from_bind.reshape(-1, 9)).reshape(-1, 3, 3)
        self.points = np.einsum("pab,pb->pa", self._blended, body.bind[rows]) + model.weights[rows] @ offsets
        self.normals = np.einsum("pab,pb->pa", self._blended, model.normals[rows])

    def _axes(self) -> NDArray:
        """[angles, 3]: the angular velocity on the stage that each gives, by SO(3)'s right Jacobian."""
        vectors, axes = self._articulation.rotation_vectors[JOINT], SIGN[:, None] * np.eye(3)[AXIS]
        angle, once = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-3), np.cross(vectors, axes)
        own = (
            axes - (1 - np.cos(angle)) / angle**2 * once + (angle - np.sin(angle)) / angle**3 * np.cross(vectors, once)
        )
        return np.einsum("dab,db->da", self._rotations[JOINT], own)

    def pose_jacobian(self, rows: NDArray, directions: NDArray) -> NDArray:
        """[rows, PARAMETERS], of each point's position along its direction."""
        axes, moved = self._axes(), (self._model.weights[rows] @ _DESCENDANTS)[:, JOINT]
        turning = np.cross(self.points[rows], directions) @ axes.T - directions @ np.cross(axes, self._joints[JOINT]).T
        return np.hstack([directions, moved * turning])

    def shape_jacobian(self, rows: NDArray, directions: NDArray) -> NDArray:
        """[rows, shapes], likewise."""
        shapes, count = self._model.shapes[..., 1:], len(JOINTS)
        bones = self._from_bind[PARENTS[1:]] @ (shapes[1:count] - shapes[PARENTS[1:]])
        offsets = np.tensordot(_DESCENDANTS[:, 1:], bones, 1) - self._from_bind @ shapes[:count]
        moves = self._blended[rows] @ shapes[rows] + np.tensordot(self._model.weights[rows], offsets, 1)
        return (directions[:, None] @ moves)[:, 0]
