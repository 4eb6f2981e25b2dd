"""Poses of our own joints, on a body with other proportions."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from volucap_gs.core.errors import UserError
from volucap_gs.retargeting.legs import LEG_JOINTS, Leg, leg_length, legs_of
from volucap_gs.scene.pose import Motion, Pose
from volucap_gs.scene.viewpoint import UP

# In leg lengths. Over these ranges a foot goes from held to free as it rises, and from free to held as its hip does.
_FOOT_HEIGHTS, _HIP_HEIGHTS = (0.06, 0.45), (0.2, 0.45)
_SOFTNESS = 0.008  # metres, of the minimum over both legs


def chosen_id(ids: Collection[int], performer: int | None, source: str) -> int:
    """`source` names the motion in errors."""
    choices = ", ".join(map(str, sorted(ids)))
    if not ids:
        raise UserError(f"{source} has no performer: check it with `volucap-gs skeleton --sheet`.")
    if performer is None and len(ids) > 1:
        raise UserError(f"{source} has performers {choices}: choose one with --performer.")
    if performer is not None and performer not in ids:
        raise UserError(f"{source} has no performer {performer}, only {choices}: correct --performer.")
    return min(ids) if performer is None else performer


def choose_performer(motion: Motion, performer: int | None, source: str) -> dict[int, Pose]:
    """By frame, leaving out those that the performer is absent from."""
    id = chosen_id({pose.id for poses in motion.values() for pose in poses}, performer, source)
    return {frame: pose for frame in sorted(motion) for pose in motion[frame] if pose.id == id}


def retargeted(poses: Mapping[int, Pose], rest: NDArray) -> dict[int, Pose]:
    """One performer's poses on `rest`, with the same footprints. Only the legs and the pelvis's place change.

    Each frame is a continuous function of that frame alone, so gaps do not matter and no contact switches on or off.
    """
    if not poses:
        return {}
    roots, quats = np.array([p.root for p in poses.values()]), np.array([p.quats_wxyz for p in poses.values()], float)
    old_rest = next(iter(poses.values())).rest
    old, new = legs_of(old_rest, roots, quats), legs_of(rest, roots, quats)
    scale = _hip_height(rest) / _hip_height(old_rest)
    shift = (old[0].hip + old[1].hip) / 2 * [1, scale, 1] - (new[0].hip + new[1].hip) / 2
    roots, new = roots + shift, [replace(leg, hip=leg.hip + shift) for leg in new]

    holds = np.array([_hold(leg, leg_length(old_rest)) for leg in old])
    steps = holds[..., None] * [_to_footprint(before, after, scale) for before, after in zip(old, new, strict=True)]
    lift = _pelvis_lift(new, steps, holds)[:, None] * UP
    pelvis = Rotation.from_quat(quats[:, 0], scalar_first=True)
    for joints, leg, step, hold in zip(LEG_JOINTS, new, steps, holds, strict=True):
        leg = replace(leg, hip=leg.hip + lift).reaching(leg.ankle + step + (1 - hold[:, None]) * lift)
        chain = pelvis, leg.thigh, leg.shin, leg.foot
        for joint, parent, own in zip(joints, chain, chain[1:], strict=False):
            quats[:, joint] = (parent.inv() * own).as_quat(scalar_first=True)
    return {
        frame: replace(pose, rest=rest, root=root, quats_wxyz=rotations)
        for (frame, pose), root, rotations in zip(poses.items(), roots + lift, quats, strict=True)
    }


def _hip_height(rest: NDArray) -> float:
    return float(rest[LEG_JOINTS][:, 0, 1].mean())


def smoothstep(values: NDArray, low: float, high: float) -> NDArray:
    part = np.clip((values - low) / (high - low), 0, 1)
    return part * part * (3 - 2 * part)


def _hold(leg: Leg, length: float) -> NDArray:
    """1 for a foot that may bear weight; 0 for one that is raised, or belongs to someone lying down."""
    is_low = 1 - smoothstep(leg.clearance / length, *_FOOT_HEIGHTS)
    return is_low * smoothstep(leg.hip[:, 1] / length, *_HIP_HEIGHTS)


def _to_footprint(old: Leg, new: Leg, scale: float) -> NDArray:
    """What moves the ball of the new foot over that of the old, and its sole to the old one's height."""
    step = old.sole[1] - new.sole[1]
    step[:, 1] = scale * old.clearance - new.clearance
    return step


def _pelvis_lift(legs: list[Leg], steps: NDArray, holds: NDArray) -> NDArray:
    """The change of height at which the feet can move by `steps`, and no knee is straighter than it was."""
    spans = np.array([leg.hip - leg.ankle for leg in legs])
    lengths, lifts = np.linalg.norm(spans, axis=2), np.zeros_like(holds)
    for _ in range(4):  # Gauss-Newton, damped because height does little for a leg that is nearly level
        moved = spans - steps + lifts[..., None] * UP
        distances = np.maximum(np.linalg.norm(moved, axis=2), 1e-9)
        slopes = np.maximum(moved[..., 1] / distances, 0)
        lifts += (lengths - distances) * slopes / (slopes**2 + 0.2 * (1 - slopes) ** 2)
    lifts += (1 - holds) * np.maximum(lifts.max(0) - lifts, 0)  # a free leg does not keep the pelvis down
    return (softmax(-lifts / _SOFTNESS, axis=0) * lifts).sum(0)
