"""Which frames and cameras an avatar is trained on, and which are held out to score it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.scene.holdout import choose_holdout
from volucap_gs.scene.humanoid import IS_FINGER
from volucap_gs.scene.pose import Pose
from volucap_gs.tracking.deformation_graph import farthest_points

MAX_POSES, MAX_VIEWS_PER_POSE = 40, 21  # more add little but time and scratch files
DEFAULT_HOLDOUT = 2
_MIN_CAMERAS_TO_HOLD_OUT, _MIN_FRAMES_TO_HOLD_OUT = 12, 6
_FRAMES_PER_HELD_OUT_POSE, _MAX_HELD_OUT_POSES = 12, 4


@dataclass(frozen=True)
class TakePlan:
    frames: list[int]
    held_out_frames: list[int]
    cameras: list[str]
    held_out_cameras: list[str]

    def cameras_in(self, frame: int) -> list[str]:
        """The first frame has them all, and the others take turns."""
        place, turns = self.frames.index(frame), -(-len(self.cameras) // MAX_VIEWS_PER_POSE)
        return self.cameras[place % turns :: turns] if place else self.cameras


def plan_cameras(dataset: Dataset, only: str | None, holdout: int | None) -> tuple[list[str], list[str]]:
    """Those to train on, and those to score on. Cameras that `only` leaves out are the first to serve for that."""
    names = [each.name for each in dataset.cameras]
    chosen = names if only is None or only.strip().lower() == "all" else select_cameras(only, names, "--only-cameras")
    count = DEFAULT_HOLDOUT if holdout is None else holdout
    spare = [each for each in dataset.cameras if each.name not in chosen]
    if not count or (holdout is None and not spare and len(names) < _MIN_CAMERAS_TO_HOLD_OUT):
        return chosen, []
    held_out = choose_holdout(spare or dataset.cameras, dataset.stage.focus, count)
    if not (trained := [name for name in chosen if name not in held_out]):
        raise UserError(f"--holdout {count} leaves none of {dataset.take.name}'s cameras to train on: lower it.")
    return trained, held_out


def plan_frames(poses: dict[int, Pose], most: int, holds_out: bool) -> tuple[list[int], list[int]]:
    """The most varied, and some from the middle to score on."""
    frames = list(poses)
    count = min(_MAX_HELD_OUT_POSES, round(0.1 + len(frames) / _FRAMES_PER_HELD_OUT_POSE))
    held_out = (
        sample_evenly(frames, 2 * count + 1)[1::2] if holds_out and len(frames) >= _MIN_FRAMES_TO_HOLD_OUT else []
    )
    frames = [frame for frame in frames if frame not in held_out]
    return _most_varied(frames, [poses[frame] for frame in frames], most), held_out


def _most_varied(frames: list[int], poses: Sequence[Pose], count: int) -> list[int]:
    if len(frames) <= count:
        return frames
    quats = np.concatenate([pose.quats_wxyz[~IS_FINGER] for pose in poses])
    entries = Rotation.from_quat(quats, scalar_first=True).as_matrix().reshape(len(poses), -1)
    if all(pose.expression is not None for pose in poses):
        entries = np.column_stack([entries, [pose.expression for pose in poses]])
    return [frames[row] for row in farthest_points(torch.from_numpy(entries), count).tolist()]
