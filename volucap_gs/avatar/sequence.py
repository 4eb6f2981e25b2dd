"""An avatar in some poses, as a sequence."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from volucap_gs.body.armature import Posture
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.pose import Pose, poses_at
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame, new_ids

if TYPE_CHECKING:  # opening another kind of sequence needs no torch
    from volucap_gs.avatar.model import Avatar

SUFFIX = ".avatar"


class AnimatedAvatar(SplatSequence):
    sh_degree, has_skeleton = 0, True

    def __init__(
        self, avatar: "Avatar", frames: Iterable[int], posture_at: Callable[[int], Posture], facts: SequenceFacts
    ) -> None:
        self.avatar, self.frames, self.posture_at, self.facts = avatar, sorted(frames), posture_at, facts
        self._ids = new_ids(avatar.splats.to_splats(), 0, len(avatar.splats.means))

    def poses_at(self, frame: float) -> list[Pose]:
        near = {each for each in (math.floor(frame), math.ceil(frame)) if each in self.frames}
        return poses_at({each: [self.avatar.armature.pose(*self.posture_at(each))] for each in near}, frame)

    def at(self, frame: float) -> SplatFrame:
        splats = self.avatar.posed(*self.posture_at(int(self.checked(frame)))).to_splats()
        splats = replace(splats, quats_wxyz=normalized(splats.quats_wxyz))
        return SplatFrame(int(frame), splats, self._ids.copy(), is_key=frame == self.frames[0])


class StandingAvatar(AnimatedAvatar):
    """An `.avatar` on its own: one frame, on the origin."""

    def __init__(self, path: Path) -> None:
        from volucap_gs.avatar.file import read_avatar

        avatar, self.header = read_avatar(path)
        self._bones = avatar.armature.standing
        super().__init__(avatar, [1], lambda _: Posture(self._bones), SequenceFacts(self.header.name))

    def turn_joints(self, degrees: ArrayLike) -> None:
        """[J, 3]: from the A-pose, about each joint's own X, Y and Z."""
        armature = self.avatar.armature
        pose = armature.pose(armature.standing)
        rotations = Rotation.from_quat(pose.quats_wxyz, scalar_first=True) * Rotation.from_euler("xyz", degrees, True)
        self._bones = armature.bones(replace(pose, quats_wxyz=rotations.as_quat(scalar_first=True)))
