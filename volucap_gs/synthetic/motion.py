"""The performance: stepping along a route, swaying, waving, and resting a hand on the hip.

The large movements come round about every five seconds, so that a 125-frame take ends as hard as it began.
Their periods share no multiple, so that no pose comes twice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import rigid, transform_points
from volucap_gs.synthetic import skeleton
from volucap_gs.synthetic.skeleton import LEFT_ARM, LEFT_LEG, RIGHT_ARM, RIGHT_LEG, Bone, Limb

Route = Callable[[float], tuple[float, float, float]]  # seconds to x, y and heading

SWING_FRACTION = 0.42  # of a stride, the part that a foot spends in the air
STEP_HEIGHT = 0.055
CROUCH = 0.02  # bent knees leave the legs some reach for a step
WAVE_SECONDS = 0.4643
HIP_TOUCH_SECONDS = 2.4817
WRIST_ON_HIP = np.array([-0.184, 0.012, 1.05])
WRIST_OFF_HIP = np.array([-0.36, 0.13, 0.95])


@dataclass(frozen=True)
class Dance:
    route: Route
    stride_seconds: float = 0.8317
    phase: float = 0.0  # radians; shifts the small movements


def swing(seconds: float, period: float, phase: float = 0.0) -> float:
    return math.sin(math.tau * seconds / period + phase)


def pose_at(dance: Dance, seconds: float) -> NDArray:
    """[bones, 4, 4] `world_from_rest`."""
    pose = np.empty((len(Bone), 4, 4))
    _sway(pose, dance, seconds)
    _step(pose, LEFT_LEG, dance, seconds, lead=0.0)
    _step(pose, RIGHT_LEG, dance, seconds, lead=0.5)
    _wave(pose, dance, seconds)
    _touch_hip(pose, seconds)
    return pose


def _ease(fraction: float) -> float:
    fraction = min(max(fraction, 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


def _rotation(pitch: float = 0.0, lean: float = 0.0, yaw: float = 0.0) -> NDArray:
    return Rotation.from_euler("xyz", [pitch, lean, yaw]).as_matrix()


def _standing_place(dance: Dance, seconds: float) -> NDArray:
    x, y, heading = dance.route(seconds)
    return rigid(_rotation(yaw=heading), np.array([x, y, 0.0]))


def _sway(pose: NDArray, dance: Dance, seconds: float) -> None:
    weight_to_right = swing(seconds, dance.stride_seconds)
    shift = np.array([0.018 * weight_to_right, 0.0, -CROUCH + 0.006 * swing(seconds, dance.stride_seconds / 2)])
    tilt = skeleton.rotated_about(skeleton.WAIST, _rotation(lean=-0.025 * weight_to_right))
    pose[Bone.ROOT] = _standing_place(dance, seconds) @ rigid(np.eye(3), shift) @ tilt
    chest = _rotation(
        0.03 * swing(seconds, 2.31, dance.phase),
        -0.04 + 0.05 * swing(seconds, 1.63, dance.phase),
        0.12 * swing(seconds, 2.57, dance.phase),
    )
    pose[Bone.CHEST] = pose[Bone.ROOT] @ skeleton.rotated_about(skeleton.WAIST, chest)
    head = _rotation(0.05 * swing(seconds, 1.27), 0.05 + 0.06 * swing(seconds, 1.71), -0.25 * swing(seconds, 2.39))
    pose[Bone.HEAD] = pose[Bone.CHEST] @ skeleton.rotated_about(skeleton.NECK, head)


def _step(pose: NDArray, leg: Limb, dance: Dance, seconds: float, lead: float) -> None:
    stride, fraction = divmod(seconds / dance.stride_seconds + lead, 1.0)
    travelled = _ease(fraction / SWING_FRACTION)
    # The foot waits where the body will be halfway through the wait, so it never slides.
    strides = stride - lead + travelled - (1 - SWING_FRACTION) / 2
    place = _standing_place(dance, strides * dance.stride_seconds)
    lift = math.sin(math.pi * min(fraction / SWING_FRACTION, 1.0)) ** 2
    ankle = transform_points(place, leg.joints[2] + (0.042 * leg.side, 0.0, STEP_HEIGHT * lift))
    foot = place[:3, :3] @ _rotation(pitch=-0.2 * lift, yaw=-0.12 * leg.side)
    skeleton.reach(pose, leg, Bone.ROOT, ankle, bend_towards=foot[:, 1] + pose[Bone.ROOT, :3, 1])
    skeleton.aim_tip(pose, leg, foot)


def _wave(pose: NDArray, dance: Dance, seconds: float) -> None:
    vigour = 1.04 + 0.04 * swing(seconds, 1.693, dance.phase + math.pi / 2)
    beat = vigour * swing(seconds, WAVE_SECONDS)
    upper_angle, lower_angle = 1.3 + 0.15 * beat, 2.8 + 0.54 * beat  # from hanging down, out to the side
    upper = 0.27 * np.array([math.sin(upper_angle), 0.25, -math.cos(upper_angle)])
    lower = 0.24 * np.array([math.sin(lower_angle), 0.2, -math.cos(lower_angle)])
    chest = pose[Bone.CHEST]
    wrist = transform_points(chest, RIGHT_ARM.joints[0] + upper + lower)
    skeleton.reach(pose, RIGHT_ARM, Bone.CHEST, wrist, bend_towards=chest[:3, :3] @ upper)
    trailing = _rotation(pitch=0.2 * swing(seconds, WAVE_SECONDS, -1.2))
    skeleton.aim_tip(pose, RIGHT_ARM, pose[RIGHT_ARM.lower, :3, :3] @ trailing)


def _touch_hip(pose: NDArray, seconds: float) -> None:
    away = _ease((0.92 - math.cos(math.tau * seconds / HIP_TOUCH_SECONDS)) / 1.6)
    root = pose[Bone.ROOT]
    wrist = transform_points(root, WRIST_ON_HIP + away * (WRIST_OFF_HIP - WRIST_ON_HIP))
    skeleton.reach(pose, LEFT_ARM, Bone.CHEST, wrist, bend_towards=root[:3, :3] @ (-1 + 0.6 * away, -0.55, 0.0))
    skeleton.aim_tip(pose, LEFT_ARM, root[:3, :3] @ _rotation(pitch=0.35 + 0.35 * away, lean=-0.02 + 0.5 * away))
