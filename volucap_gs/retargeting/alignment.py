"""Turns another skeleton's rotations, which start from its own rest pose and axes, into rotations from our T-pose."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import normalized
from volucap_gs.retargeting.legs import shortest_arc
from volucap_gs.retargeting.source import SourceJoints
from volucap_gs.scene.humanoid import FINGERS, INDEX, JOINTS, SIDES
from volucap_gs.scene.viewpoint import UP

RIGHT_ANGLES = Rotation.create_group("O")  # the 24 rotations that take axes to axes
_TRUNK = "pelvis", "spine", "chest", "upper_chest", "neck", "head"
_ENDS = {"shoulder": "elbow", "elbow": "wrist", "wrist": "middle_1", "hip": "knee", "knee": "ankle"}
_ENDS |= {f"{finger}_{n}": f"{finger}_{n + 1}" for finger in FINGERS for n in (1, 2)}
# The bones that take the direction of the source's. Those of the trunk, collars and feet do not: their directions
# differ between skeletons in the same posture.
_BONES = {f"{side}_{start}": f"{side}_{end}" for side in SIDES for start, end in _ENDS.items()}
# In the T-pose, the axis about which the next joint bends.
_HINGES = {"left_shoulder": (0, -1, 0), "right_shoulder": (0, 1, 0), "left_hip": (1, 0, 0), "right_hip": (1, 0, 0)}


def aligned_rotations(motion: SourceJoints, source_rest: SourceJoints, rest: NDArray) -> dict[str, Rotation]:
    """Each of our joints' rotations on the stage. `motion` is on the stage; `source_rest` may be in any space."""
    has_rest = source_rest.is_standing
    reference = source_rest if has_rest else motion.frame(int(motion.uprightness.argmax()))
    body = _from_axes(reference.up[0], UP, reference.left[0], np.array([1, 0, 0]))
    if has_rest and ((square := nearest_right_angle(body)).inv() * body).magnitude() < np.radians(10):
        body = square  # the shoulders are seldom right above the ankles

    posed: dict[str | None, Rotation] = {None: body}  # what puts our T-pose into the reference pose
    rotations: dict[str, Rotation] = {}
    for name, _, parent in JOINTS:
        posed[name] = posed[parent]
        if name not in motion.rotations:
            rotations[name] = rotations[parent or name]
            continue
        own = reference.rotations[name][0]
        if _BONES.get(name) in motion.positions:
            hinge = None if has_rest else _hinge(motion, name)
            posed[name] = _bone(name, reference, rest, posed[parent], None if hinge is None else own.apply(hinge))
        elif name.endswith("ankle"):
            posed[name] = _foot(name, motion, reference, rest, body, has_rest)
        elif name in _TRUNK and not has_rest:  # its bones lie along axes, so the frame's own bend can be taken out
            posed[name] = own * nearest_right_angle(own.inv() * body)
        rotations[name] = motion.rotations[name] * (own.inv() * posed[name])
    return rotations


def nearest_right_angle(rotation: Rotation) -> Rotation:
    return RIGHT_ANGLES[int((RIGHT_ANGLES.inv() * rotation).magnitude().argmin())]


def _from_axes(first: NDArray, first_at_rest: NDArray, second: NDArray, second_at_rest: NDArray) -> Rotation:
    """Meets the first direction exactly, and the second as well as it can."""
    swing = shortest_arc(first_at_rest, first)
    axis = normalized(first)
    start, end = np.cross(axis, swing.apply(second_at_rest)), np.cross(axis, second)
    return Rotation.from_rotvec(axis * np.arctan2(np.cross(start, end) @ axis, start @ end)) * swing


def _bone(name: str, reference: SourceJoints, rest: NDArray, parent: Rotation, hinge: NDArray | None) -> Rotation:
    theirs, ours = reference.span(name, _BONES[name])[0], rest[INDEX[_BONES[name]]] - rest[INDEX[name]]
    index, pinky = (name.replace("wrist", finger) for finger in ("index_1", "pinky_1"))
    if name.endswith("wrist") and {index, pinky} <= reference.positions.keys():
        return _from_axes(theirs, ours, reference.span(pinky, index)[0], rest[INDEX[index]] - rest[INDEX[pinky]])
    if hinge is not None:
        return _from_axes(theirs, ours, hinge, np.array(_HINGES[name]))
    return shortest_arc(parent.apply(ours), theirs) * parent


def _hinge(motion: SourceJoints, name: str) -> NDArray | None:
    """In the space of an upper arm or thigh, the axis about which its elbow or knee bends, if that ever does."""
    if name not in _HINGES:
        return None
    middle = _BONES[name]
    normals = np.cross(normalized(motion.span(name, middle)), normalized(motion.span(middle, _BONES[middle])))
    axis = motion.rotations[name].apply(normals, inverse=True).mean(0)
    return axis if np.linalg.norm(axis) > 0.05 else None


def _foot(
    name: str, motion: SourceJoints, reference: SourceJoints, rest: NDArray, body: Rotation, has_rest: bool
) -> Rotation:
    """Flat on the floor as at rest; but where the legs rest wide apart, as CMU's do, as it is when it is lowest."""
    knee, toes = name.replace("ankle", "knee"), name.replace("ankle", "toes")
    up, forward = body.apply(UP), body.apply([0, 0, 1])
    is_flat = has_rest and normalized(reference.span(name, knee)[0]) @ up > np.cos(np.radians(14))
    is_upright = normalized(motion.span(name, knee))[:, 1] > 0.8
    if not is_flat and is_upright.any():
        heights = motion.positions[name][:, 1]
        is_planted = is_upright & (heights < np.percentile(heights[is_upright], 10) + 0.02)
        up = reference.rotations[name][0].apply(np.median(motion.rotations[name].inv().apply(UP)[is_planted], 0))
    if toes not in reference.positions:
        return _from_axes(up, UP, forward, np.array([0, 0, 1]))
    return _from_axes(up, UP, reference.span(name, toes)[0], rest[INDEX[toes]] - rest[INDEX[name]])
