"""Bones, and two-bone inverse kinematics for limbs.

At rest the figure stands at the origin with straight limbs hanging down: x to its right, y forward, z up.
A pose is one `world_from_rest` matrix a bone.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.transforms import normalized, rigid, transform_points


class Bone(IntEnum):
    ROOT = 0
    CHEST = 1
    HEAD = 2
    LEFT_UPPER_ARM = 3
    LEFT_FOREARM = 4
    LEFT_HAND = 5
    RIGHT_UPPER_ARM = 6
    RIGHT_FOREARM = 7
    RIGHT_HAND = 8
    LEFT_THIGH = 9
    LEFT_SHIN = 10
    LEFT_FOOT = 11
    RIGHT_THIGH = 12
    RIGHT_SHIN = 13
    RIGHT_FOOT = 14


@dataclass(frozen=True)
class Limb:
    """Two long bones and a hand or foot, with the rest heights of the joint above each."""

    upper: Bone
    lower: Bone
    tip: Bone
    x: float
    heights: tuple[float, float, float]
    folds_forward: bool  # an elbow does, a knee does not

    @property
    def side(self) -> float:
        return math.copysign(1.0, self.x)

    @property
    def joints(self) -> NDArray:
        return np.array([(self.x, 0.0, height) for height in self.heights])


ARM_HEIGHTS = (1.378, 1.105, 0.86)
LEG_HEIGHTS = (0.91, 0.5, 0.085)
LEFT_ARM = Limb(Bone.LEFT_UPPER_ARM, Bone.LEFT_FOREARM, Bone.LEFT_HAND, -0.168, ARM_HEIGHTS, True)
RIGHT_ARM = Limb(Bone.RIGHT_UPPER_ARM, Bone.RIGHT_FOREARM, Bone.RIGHT_HAND, 0.168, ARM_HEIGHTS, True)
LEFT_LEG = Limb(Bone.LEFT_THIGH, Bone.LEFT_SHIN, Bone.LEFT_FOOT, -0.083, LEG_HEIGHTS, False)
RIGHT_LEG = Limb(Bone.RIGHT_THIGH, Bone.RIGHT_SHIN, Bone.RIGHT_FOOT, 0.083, LEG_HEIGHTS, False)
WAIST = np.array([0.0, 0.0, 1.08])
NECK = np.array([0.0, 0.0, 1.53])


def rotated_about(joint: NDArray, rotation: NDArray) -> NDArray:
    return rigid(rotation, joint - rotation @ joint)


def reach(pose: NDArray, limb: Limb, parent: Bone, target: NDArray, bend_towards: NDArray) -> None:
    """Puts the wrist or ankle on `target`, or as near as it goes, with the elbow or knee pointing `bend_towards`."""
    upper_length, lower_length = -np.diff(limb.heights)
    start = transform_points(pose[parent], limb.joints[0])
    line = normalized(target - start)
    span = min(float(np.linalg.norm(target - start)), 0.9995 * (upper_length + lower_length))
    outward = normalized(bend_towards - line * (bend_towards @ line))
    along = (span**2 + upper_length**2 - lower_length**2) / (2 * span)
    middle = start + along * line + math.sqrt(upper_length**2 - along**2) * outward
    end = start + span * line
    hinge = np.cross(outward, line) * (1 if limb.folds_forward else -1)
    for bone, joint, top, bottom in (
        (limb.upper, limb.joints[0], start, middle),
        (limb.lower, limb.joints[1], middle, end),
    ):
        up = normalized(top - bottom)
        rotation = np.column_stack([hinge, np.cross(up, hinge), up])
        pose[bone] = rigid(rotation, top - rotation @ joint)
    pose[limb.tip] = pose[limb.lower]


def aim_tip(pose: NDArray, limb: Limb, rotation: NDArray) -> None:
    """Gives the hand or foot a rotation in the world, leaving its joint where it is."""
    joint = limb.joints[2]
    pose[limb.tip] = rigid(rotation, transform_points(pose[limb.lower], joint) - rotation @ joint)
