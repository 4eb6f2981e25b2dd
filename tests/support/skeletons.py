"""Poses made without a body model, and the true joints of takes."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from volucap_gs.core.choices import Axes
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.skeletons.json_file import write_skeleton_json
from volucap_gs.scene.humanoid import NAMES, PARENTS
from volucap_gs.scene.pose import Pose

LIMB_JOINTS = [
    f"{side}_{name}" for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle") for side in ("left", "right")
]
_TRUE_BONES = [
    f"{bone}.{side}"
    for bone in ("upperarm01", "lowerarm01", "wrist", "upperleg01", "lowerleg01", "foot")
    for side in "LR"
]
_OFFSETS = {
    "pelvis": (0, 0.95, 0),
    "collar": (0.05, 0.1, 0),
    "shoulder": (0.13, 0, 0),
    "elbow": (0.27, 0, 0),
    "wrist": (0.25, 0, 0),
}
_OFFSETS |= {"hip": (0.1, -0.05, 0), "knee": (0, -0.42, 0), "ankle": (0, -0.4, 0), "toes": (0, -0.05, 0.13)}


def t_pose():
    rest = np.zeros((len(NAMES), 3))
    for joint, name in enumerate(NAMES):
        offset = _OFFSETS.get(name.rpartition("_")[2], (0.03, 0, 0.001 * joint) if name[-1].isdigit() else (0, 0.12, 0))
        rest[joint] = rest[PARENTS[joint]] + np.multiply(offset, [-1 if name.startswith("right") else 1, 1, 1])
    return rest


def standing(id, x=0.0, degrees=0.0, bend=0.0, seed=0):
    """`bend` turns every joint at random, by about this many radians."""
    rest, vectors = t_pose(), np.random.default_rng(seed).normal(0, bend, (len(NAMES), 3))
    pose = Pose(id, rest, rest[0], Rotation.from_rotvec(vectors).as_quat(scalar_first=True), np.ones(len(NAMES)))
    return pose.moved(Similarity(1, Rotation.from_euler("y", degrees, True).as_matrix(), np.array([x, 0, 0])))


def write_beside(sequence, path, motion, images=()):
    write_skeleton_json(path.with_suffix(".skeleton.json"), motion, sequence.facts, Axes.Y_UP, dict(images))


def limb_joints(path):
    """By frame and id, [12, 3]."""
    frames = json.loads(path.read_bytes())["frames"]
    return {
        int(n): {p["id"]: np.array([p["joints"][j] for j in LIMB_JOINTS]) for p in poses} for n, poses in frames.items()
    }


def true_limb_joints(truth):
    """By frame, [performers, 12, 3]."""
    fields = json.loads((truth / "joints.json").read_bytes())
    return {
        int(n): np.array(each)[:, list(map(fields["names"].index, _TRUE_BONES))] for n, each in fields["frames"].items()
    }


def mean_error(found, truth):
    """Each id is matched once, in its first frame, so a swap counts as an error."""
    matches, errors = {}, []
    for frame, poses in found.items():
        assert len(poses) == len(truth[frame])
        for id, joints in poses.items():
            distances = np.linalg.norm(truth[frame] - joints, axis=2).mean(1)
            errors.append(distances[matches.setdefault(id, distances.argmin())])
    assert sorted(matches.values()) == list(range(len(matches)))
    return np.mean(errors)
