"""One leg through many frames: forward kinematics, the sole, and two-bone inverse kinematics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.humanoid import INDEX, SIDES

LEG_JOINTS = [[INDEX[f"{side}_{name}"] for name in ("hip", "knee", "ankle", "toes")] for side in SIDES]
_HEEL = 0.35  # how far it is behind the ankle, in distances from ankle to toes
# Metres by which an ankle may miss its target. Shortening a straight leg by 1 mm would move its knee by 2 cm.
_SLACK = 0.003


def leg_length(joints: NDArray) -> float:
    """From hip to ankle along the bones, as the mean of both legs."""
    return float(np.linalg.norm(np.diff(joints[LEG_JOINTS][:, :3], axis=1), axis=2).sum() / 2)


def shortest_arc(start: NDArray, end: NDArray) -> Rotation:
    """Turns one direction onto another. A vector of no length gives no rotation."""
    start, end = normalized(start), normalized(end)
    cosine = np.vecdot(start, end)[..., None]
    across = np.cross(start, np.eye(3)[np.abs(start).argmin(-1)])  # opposite directions have no axis of their own
    axis = np.where(cosine < 1e-12 - 1, across, np.cross(start, end))
    return Rotation.from_quat(np.concatenate([axis, 1 + cosine], -1))


@dataclass(frozen=True, eq=False)
class Leg:
    """Rotations are on the stage, one for each frame."""

    rest: NDArray  # [4, 3]: hip, knee, ankle and toes, standing on y = 0
    hip: NDArray  # [frames, 3]
    thigh: Rotation
    shin: Rotation
    foot: Rotation

    @property
    def ankle(self) -> NDArray:
        hip, knee, ankle, _ = self.rest
        return self.hip + self.thigh.apply(knee - hip) + self.shin.apply(ankle - knee)

    @property
    def sole(self) -> NDArray:
        """[2, frames, 3]: the heel and the ball of the foot."""
        ankle, toes = self.rest[2:]
        points = np.array([ankle + _HEEL * (ankle - toes), toes]) * [1, 0, 1]
        return self.ankle + np.array([self.foot.apply(point - ankle) for point in points])

    @property
    def clearance(self) -> NDArray:
        """The height of the sole's lowest point."""
        return self.sole[..., 1].min(0)

    def reaching(self, target: NDArray) -> Self:
        """With the ankle as near to `target` as it gets. The foot keeps its rotation."""
        length = np.linalg.norm(self.ankle - self.hip, axis=1)
        change = np.linalg.norm(target - self.hip, axis=1) - length
        flexion = self._flexion(change - _SLACK * np.tanh(change / _SLACK), length)
        bent = replace(self, shin=Rotation.from_rotvec(flexion[:, None] * self.thigh.apply([1, 0, 0])) * self.shin)
        swing = shortest_arc(bent.ankle - self.hip, target - self.hip)
        return replace(self, thigh=swing * bent.thigh, shin=swing * bent.shin)

    def _flexion(self, change: NDArray, length: NDArray) -> NDArray:
        """The turn about the thigh's X axis that changes the distance from hip to ankle by `change`."""
        hip, knee, ankle, _ = self.rest
        thigh, shin = knee - hip, (self.thigh.inv() * self.shin).apply(ankle - knee)
        # As complex numbers in the plane of the hinge, whose product has the knee's angle.
        product = (shin[:, 1] + 1j * shin[:, 2]) * (thigh[1] - 1j * thigh[2])
        angle, gain = np.angle(product), (length + change) ** 2 - length**2
        wanted = np.arccos(np.clip(np.cos(angle) + gain / np.maximum(2 * np.abs(product), 1e-12), -1, 1))
        # A hyperextended knee stays so under a small change, and bends the usual way under a large one.
        kept = np.clip(-angle / np.maximum(wanted, 1e-9), 0, 1) ** 3
        return wanted * (1 - 2 * kept) - angle


def legs_of(rest: NDArray, roots: NDArray, quats_wxyz: NDArray) -> list[Leg]:
    """Left and right. `quats_wxyz` is [frames, joints, 4], each relative to its parent."""
    pelvis, legs = Rotation.from_quat(quats_wxyz[:, 0], scalar_first=True), []
    for joints in LEG_JOINTS:
        hip, knee, ankle = (Rotation.from_quat(quats_wxyz[:, joint], scalar_first=True) for joint in joints[:3])
        thigh = pelvis * hip
        position = roots + pelvis.apply(rest[joints[0]] - rest[0])
        legs.append(Leg(rest[joints], position, thigh, thigh * knee, thigh * knee * ankle))
    return legs
