"""Scores an avatar on the cameras and the poses that were held out."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import PoseFit
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.body.armature import Posture
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.pipeline.avatars.takes import AvatarTake
from volucap_gs.render.backend import Backend
from volucap_gs.scene.view import View

_TRAINED_POSES, _VIEWS_PER_POSE = 6, 4


class HeldOutViews(NamedTuple):
    """Views that the avatar was not trained on."""

    take: str
    frame: int
    is_new_pose: bool
    posture: Posture
    views: list[View]


class Scores(NamedTuple):
    """PSNR; None if nothing of that kind was held out."""

    held_out_cameras: float | None
    held_out_poses: float | None


def held_out_views(
    avatar: Avatar, takes: Sequence[AvatarTake], footage: Footage, backend: Backend
) -> Iterator[HeldOutViews]:
    """A held-out pose is fitted to the training cameras, and scored on the held-out ones if there are any."""
    for frame in sample_evenly(footage.frames, _TRAINED_POSES):
        take = takes[frame.take]
        if (names := take.plan.held_out_cameras) and (views := take.views.load(frame.number, names)):
            yield HeldOutViews(take.name, frame.number, False, frame.posture, views)
    pose_fit = PoseFit(avatar, backend)
    for take, number in ((each, number) for each in takes for number in each.plan.held_out_frames):
        plan, skeleton = take.plan, take.posture(number, avatar.armature)
        views = take.views.load(number, [*plan.cameras, *plan.held_out_cameras])
        fitted_to = [view for view in views if view.camera.name in plan.cameras]
        with threadpool_limits(1):
            posture = pose_fit.from_skeleton(skeleton, fitted_to)
        if scored := [view for view in views if view not in fitted_to] or sample_evenly(views, _VIEWS_PER_POSE):
            yield HeldOutViews(take.name, number, True, posture, scored)


def scores_of(avatar: Avatar, done: Sequence[HeldOutViews], backend: Backend) -> Scores:
    def mean(is_new_pose: bool) -> float | None:
        chosen = [each for each in done if each.is_new_pose == is_new_pose]
        values = [mean_psnr(avatar.posed(*each.posture), each.views, backend) for each in chosen]
        return round(fmean(values), 2) if values else None

    return Scores(mean(False), mean(True))
