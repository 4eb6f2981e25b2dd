"""One performer's motion as BVH, in metres."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.sequence import SequenceFacts

_ROTATIONS = "Zrotation Xrotation Yrotation"


def _numbers(values: NDArray) -> str:
    return " ".join(f"{value:z.6f}" for value in values)


def _block(title: str, *lines: str) -> list[str]:
    return [title, "{", *(f"\t{line}" for line in lines), "}"]


def _joint(title: str, offset: NDArray, *lines: str) -> list[str]:
    channels = "CHANNELS 6 Xposition Yposition Zposition" if title.startswith("ROOT") else "CHANNELS 3"
    end = _block("End Site", f"OFFSET {_numbers(offset if offset.any() else np.array([0, 0.01, 0]))}")
    return _block(title, f"OFFSET {_numbers(offset)}", f"{channels} {_ROTATIONS}", *(lines or end))


def _children(parent: int, offsets: NDArray) -> Iterator[str]:
    for joint in np.flatnonzero(parent == PARENTS).tolist():
        yield from _joint(f"JOINT {JOINTS[joint].bone}", offsets[joint], *_children(joint, offsets))


def write_bvh(path: Path, poses: Sequence[Pose], facts: SequenceFacts) -> None:
    """One pose a frame. BVH has no field for a timecode, so that is the name of one more joint, which never moves."""
    timecode = facts.start_timecode
    extra = _joint(f"JOINT Timecode_{re.sub('[^0-9]', '_', timecode)}", np.zeros(3)) if timecode else []
    # Readers disagree on whether the root's offset adds to its position, so it is 0.
    hierarchy = _joint(f"ROOT {JOINTS[0].bone}", np.zeros(3), *_children(0, poses[0].offsets), *extra)
    rotations = Rotation.from_quat(np.concatenate([pose.quats_wxyz for pose in poses]), scalar_first=True)
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock, any of the solutions will do
        angles = np.degrees(np.unwrap(rotations.as_euler("ZXY").reshape(len(poses), -1), axis=0))
    rows = np.hstack([[pose.root for pose in poses], angles, np.zeros((len(poses), 3 * bool(extra)))])
    lines = "HIERARCHY", *hierarchy, "MOTION", f"Frames: {len(poses)}", f"Frame Time: {1 / facts.fps:.8f}"
    path.write_text("\n".join([*lines, *map(_numbers, rows), ""]), encoding="ascii")
