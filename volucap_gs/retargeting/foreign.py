"""Puts the motion of a BVH or glTF on the stage, as poses of our joints with the file's legs."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import percentile_filter, uniform_filter1d
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.io.skeletons.animation import Animation
from volucap_gs.retargeting.alignment import RIGHT_ANGLES, aligned_rotations
from volucap_gs.retargeting.legs import LEG_JOINTS, leg_length, legs_of
from volucap_gs.retargeting.source import SourceJoints
from volucap_gs.retargeting.transfer import smoothstep
from volucap_gs.scene.humanoid import JOINTS, NAMES, PARENTS
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.viewpoint import UP

_JOINT_DEPTH = 0.03  # metres from a joint to the floor that its part of the body lies on
_FLOOR_NOISE = 0.06  # metres; a lower contact is drawn towards the floor
_FLOOR_SECONDS = 2.0  # longer than any jump


def staged_poses(animation: Animation, nodes: Mapping[str, int], id: int, rest: NDArray, source: str) -> list[Pose]:
    """One for each frame. `nodes` are by our joints' names, and `source` names the file in errors."""
    try:
        motion, source_rest = (SourceJoints.from_transforms(t, nodes) for t in (animation.frames, animation.rest[None]))
    except ValueError as joint:
        raise UserError(f"In {source}, {joint} is scaled to nothing: export it again without scale keys.") from None
    if not motion.leg_length > 1e-9:
        raise UserError(f"The legs of {source} have no length: export it again, or correct --joint-map.")
    is_ours = _is_our_export(animation, nodes, source_rest)
    scale = 1.0 if is_ours else leg_length(rest) / motion.leg_length
    motion = motion.moved(Similarity(scale, _stage_axes(motion, source_rest, animation.up)))
    rotations = motion.rotations if is_ours else aligned_rotations(motion, source_rest, rest)

    own_rest = _with_source_legs(rest, motion, rotations)
    roots = motion.middle("hip") - rotations["pelvis"].apply(own_rest[LEG_JOINTS][:, 0].mean(0) - own_rest[0])
    local = (rotations[parent].inv() * rotations[name] if parent else rotations[name] for name, _, parent in JOINTS)
    quats = np.stack([rotation.as_quat(scalar_first=True) for rotation in local], 1)
    if not is_ours:
        clearance = np.min([leg.clearance for leg in legs_of(own_rest, roots, quats)], 0)
        roots[:, 1] += _to_floor(motion, clearance, animation.facts.fps)
    confidence = np.ones(len(JOINTS))
    return [Pose(id, own_rest, root, each, confidence) for root, each in zip(roots, quats, strict=True)]


def _is_our_export(animation: Animation, nodes: Mapping[str, int], source_rest: SourceJoints) -> bool:
    """What `skeleton` wrote: our joints with no others below them, at rest in our T-pose, and in metres."""
    if any(name not in nodes or animation.names[nodes[name]] != bone for name, bone, _ in JOINTS):
        return False
    own = [nodes[name] for name in NAMES]
    children = (node for node, parent in enumerate(animation.parents) if parent in own and node not in own)
    has_others = any(not animation.names[node].startswith("Timecode_") for node in children)
    is_unrotated = np.allclose(animation.rest[own, :3, :3], np.eye(3), atol=1e-5)
    arm = normalized(source_rest.span("left_shoulder", "left_wrist")[0])
    is_t_pose = is_unrotated and arm[0] > 0.99 and source_rest.up[0, 1] > 0.99
    return is_t_pose and not has_others and 0.2 < source_rest.leg_length < 1.5


def _nearest_axis(direction: NDArray) -> NDArray:
    axis = np.abs(direction).argmax()
    return np.copysign(1, direction[axis]) * np.eye(3)[axis]


def _stage_axes(motion: SourceJoints, source_rest: SourceJoints, stated_up: NDArray | None) -> NDArray:
    """The rotation that makes the file Y up, and turns its rest pose to face +Z."""
    standing = _nearest_axis(motion.up.mean(0))
    at_rest = _nearest_axis(source_rest.up[0]) if source_rest.is_standing else None
    expected = next(axis for axis in (stated_up, at_rest, standing) if axis is not None)

    def floor_error(axis: NDArray) -> float:
        lowest = np.min([positions @ axis for positions in motion.positions.values()], 0)
        return float(np.median(np.abs(lowest / motion.leg_length - 0.04)))

    # A body that lies along another axis is either lying down, or upright in a file with that axis up.
    up = standing if floor_error(standing) < min(0.25, floor_error(expected)) else expected
    left = np.array([-1 if up[1] < 0 else 1, 0, 0])  # undoes our own `--axes`
    if at_rest is not None and at_rest @ up > 0:
        left = source_rest.left[0]
    turns = RIGHT_ANGLES.as_matrix().round()
    return turns[np.argmax(turns[:, 1] @ up * 10 + turns[:, 0] @ left)]


def _with_source_legs(rest: NDArray, motion: SourceJoints, rotations: Mapping[str, Rotation]) -> NDArray:
    """Only the legs decide where the feet land. Files do not say where the sole is, so it is where `rest` has it."""
    own = rest.copy()
    for joint in np.ravel(LEG_JOINTS):
        name, parent = NAMES[joint], PARENTS[joint]
        offset = rest[joint] - rest[parent]
        if name in motion.positions:
            offset = np.median(rotations[NAMES[parent]].apply(motion.span(NAMES[parent], name), inverse=True), 0)
        own[joint] = own[parent] + offset
    ankles = np.array(LEG_JOINTS)[:, 2]
    return own + UP * (rest[ankles, 1].mean() * leg_length(own) / leg_length(rest) - own[ankles, 1].mean())


def _to_floor(motion: SourceJoints, clearance: NDArray, fps: float) -> NDArray:
    """By frame, the change of height that puts contacts on y = 0. Hands, knees and the trunk may bear weight too."""
    others = (each for name, each in motion.positions.items() if not name.endswith(("ankle", "toes", "1", "2", "3")))
    lowest = np.min([clearance, *(positions[:, 1] - _JOINT_DEPTH for positions in others)], 0)
    # The floor is found locally, because the height from an inertial suit drifts.
    window = min(round(_FLOOR_SECONDS * fps) + 1, len(lowest))
    heights = lowest - uniform_filter1d(percentile_filter(lowest, 10, window), window // 2 + 1)
    return heights * smoothstep(heights, 0, _FLOOR_NOISE) - lowest
