"""Gives the face and the hands more weight, by training on crops of them between the whole views."""

from collections.abc import Sequence
from dataclasses import replace

from volucap_gs.avatar.training.footage import PosedFrame
from volucap_gs.body.armature import Armature, transformed
from volucap_gs.imaging.views import window_round
from volucap_gs.render.backend import DeviceCamera
from volucap_gs.render.target import Target
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.train.view_sampler import ViewSampler

_INTERVAL = 4  # views
_JOINTS = [INDEX[name] for name in ("head", "left_middle_1", "head", "right_middle_1")]
_RADIUS = 0.18  # metres
_MIN_SIDE_PX = 16


class DetailSampler:
    def __init__(self, whole: ViewSampler, armature: Armature, frames: Sequence[PosedFrame]) -> None:
        self.subject_pixels, self.are_masked = whole.subject_pixels, whole.are_masked
        self._whole, self._joints, self._frames, self._count = whole, armature.joints, frames, 0

    def next(self, shrink: int) -> Target:
        target, (turn, phase) = self._whole.next(shrink), divmod(self._count, _INTERVAL)
        self._count += 1
        return self._cropped(target, _JOINTS[turn % len(_JOINTS)]) if phase == _INTERVAL - 1 else target

    def _cropped(self, target: Target, joint: int) -> Target:
        """Or the whole, if too little of the part is in view."""
        camera, place = (
            target.camera.host,
            transformed(self._frames[round(target.time)].bones[joint], self._joints[joint]),
        )
        left, top, width, height = window = window_round(camera, place[None], _RADIUS)
        if min(width, height) < max(_MIN_SIDE_PX, width / 2, height / 2):
            return target
        pixels = target.pixels[:, top : top + height, left : left + width].contiguous()
        camera = camera.with_lens(camera.lens.cropped(*window))
        return replace(target, camera=DeviceCamera.of(camera, pixels.device), pixels=pixels)
