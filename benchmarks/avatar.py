"""Frames a second that an avatar of 100k splats is posed at, into whole arrays, without drawing."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tests.support.avatars import tube_avatar
from tests.support.skeletons import standing
from volucap_gs.avatar.file import read_avatar
from volucap_gs.avatar.sequence import AnimatedAvatar
from volucap_gs.body.armature import Posture
from volucap_gs.render.devices import open_backend
from volucap_gs.scene.sequence import SequenceFacts

SPLATS, FRAMES = 100_000, 100

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("avatar", nargs="?", type=Path, help="one whose splats are repeated; default: a generated figure")
path = parser.parse_args().avatar
avatar = read_avatar(path)[0] if path else tube_avatar(open_backend("cpu"), SPLATS, corrections=0.1)
rows = torch.arange(SPLATS) * len(avatar.splats.means) // SPLATS
avatar = replace(avatar, splats=avatar.splats.rows(rows), binding=avatar.binding.rows(rows))
poses = {frame: avatar.armature.bones(standing(1, bend=0.3, seed=frame)) for frame in range(FRAMES)}
times = [
    time.perf_counter()
    for _ in AnimatedAvatar(avatar, poses, lambda frame: Posture(poses[frame]), SequenceFacts("timed"))
]
print(f"{SPLATS:,} splats, {len(avatar.nodes.positions):,} nodes: {1 / np.diff(times).mean():.1f} frames a second")
