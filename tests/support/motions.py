"""A walk whose footprints are known, and the same motion as other programs would write it."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from tests.support.skeletons import t_pose
from volucap_gs.scene.humanoid import INDEX, JOINTS, NAMES, PARENTS
from volucap_gs.scene.pose import Pose, forward_kinematics

ANKLES, TOES = ([INDEX[f"{side}_{name}"] for side in ("left", "right")] for name in ("ankle", "toes"))
STRIDE = 16  # frames; the left foot is planted in the first half, and the right in the second


def posed(root, id=1, **degrees):
    """Each keyword is a joint's rotation vector."""
    vectors = np.array([degrees.get(name, (0, 0, 0)) for name in NAMES], float)
    quats = Rotation.from_rotvec(vectors, degrees=True).as_quat(scalar_first=True)
    return Pose(id, t_pose(), np.array(root, float), quats, np.ones(len(NAMES)))


def _leg(side, forward, down):
    """The angles that put a flat foot's ankle there, from its hip."""
    reach = np.hypot(forward, down)
    hip = -np.arctan2(forward, down) - np.arccos((0.42**2 + reach**2 - 0.4**2) / (2 * 0.42 * reach))
    knee = np.pi - np.arccos((0.42**2 + 0.4**2 - reach**2) / (2 * 0.42 * 0.4))
    angles = {"hip": hip, "knee": knee, "ankle": -hip - knee}
    return {f"{side}_{name}": (np.degrees(angle), 0, 0) for name, angle in angles.items()}


def walk(count=STRIDE + 1):
    """Along +Z from (1, -2), by frame from 1, with swinging arms and a turning head."""
    poses = {}
    for frame in range(count):
        z, swing = 0.8 * frame / STRIDE, np.sin(2 * np.pi * frame / STRIDE)
        angles = {"spine": (5, 8 * swing, 0), "head": (0, 30 * swing, 0)}
        for side, sign, shift in ("left", 1, 0), ("right", -1, 0.5):
            strides, phase = divmod(frame / STRIDE + shift, 1)
            ease = (1 - np.cos(np.pi * max(0, 2 * phase - 1))) / 2
            angles |= _leg(side, 0.8 * (strides - shift + ease) + 0.2 - z, 0.77 - 0.4 * ease * (1 - ease))
            angles |= {f"{side}_shoulder": (0, 20 * swing, -60 * sign), f"{side}_elbow": (0, -40 * sign, 0)}
        poses[frame + 1] = posed((1, 0.9, z - 2), **angles)
    return poses


def positions(poses):
    return np.array([pose.positions for pose in poses.values()])


def world_rotations(pose):
    local = Rotation.from_quat(pose.quats_wxyz, scalar_first=True).as_matrix()
    return forward_kinematics(pose.rest, pose.root, local)[1]


def write_foreign_bvh(path, poses, names=None, unit=1.0, axes=(0, 0, 0), at_rest=None, bone_axes=None, rise=0.0):
    """The file's skeleton rests in the pose `at_rest`, and is turned by the rotation vector `axes`.

    `names` is by our joint, and those that it lacks are left out. `bone_axes` turns each joint's own axes.
    """
    names = names or {joint.name: f"mixamorig:{joint.bone}" for joint in JOINTS[:-1]}
    turn, at_rest = Rotation.from_rotvec(axes, degrees=True).as_matrix(), at_rest or posed((0, 0, 0))
    own_axes = world_rotations(at_rest).mT @ turn.T @ (np.eye(3) if bone_axes is None else bone_axes)
    rotations = np.array([turn @ world_rotations(pose) @ own_axes for pose in poses.values()])
    kept, columns = [INDEX[name] for name in NAMES if name in names], []

    def parent_of(joint):
        return PARENTS[joint] if PARENTS[joint] in (-1, *kept) else parent_of(PARENTS[joint])

    def block(joint, parent):
        offset = own_axes[parent].T @ (at_rest.rest[joint] - at_rest.rest[parent]) / unit if joint else np.zeros(3)
        local = rotations[:, parent].mT @ rotations[:, joint] if joint else rotations[:, 0]
        with warnings.catch_warnings(action="ignore"):  # of gimbal lock
            columns.append(Rotation.from_matrix(local).as_euler("ZYX", degrees=True))
        title, channels = ("JOINT", "3") if joint else ("ROOT", "6 Xposition Yposition Zposition")
        head = f"{title} {names[NAMES[joint]]}\n{{\nOFFSET {' '.join(map(str, offset))}\n"
        children = "".join(block(child, joint) for child in kept if parent_of(child) == joint)
        return f"{head}CHANNELS {channels} Zrotation Yrotation Xrotation\n{children}}}\n"

    hierarchy = block(0, -1)
    roots = (np.array([pose.root for pose in poses.values()]) + np.outer(rise, [0, 1, 0])) @ turn.T / unit
    header = f"HIERARCHY\n{hierarchy}MOTION\nFrames: {len(poses)}\nFrame Time: 0.0625"
    np.savetxt(path, np.hstack([roots, *columns]), "%.5f", header=header, comments="")
    return path
