"""Refines every pose of the footage against an avatar."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import Iteration, PoseFit
from volucap_gs.avatar.training.footage import Footage, PosedFrame
from volucap_gs.core.parallel import in_parallel
from volucap_gs.render.backend import Backend
from volucap_gs.scene.expression import HIGHEST, LOWEST

_QUIETEST = 0.2  # of the frames


def _keep_neutral_face(frames: Sequence[PosedFrame]) -> None:
    """A shift of all expressions fits as well, as the splats make up for it. So the quietest keep their landmarks'."""
    if frames := [each for each in frames if each.expression is not None]:
        refined, found = np.array([(each.expression, each.skeleton.expression) for each in frames]).swapaxes(0, 1)
        sizes = np.linalg.norm(found, axis=1)
        is_quiet = sizes <= np.quantile(sizes, _QUIETEST)
        shifted = np.where(is_quiet[:, None], found, refined - (refined - found)[is_quiet].mean(0))
        for frame, each in zip(frames, shifted.clip(LOWEST, HIGHEST), strict=True):
            frame.expression = each


def refine_poses(
    avatar: Avatar, iterations: Sequence[Iteration], footage: Footage, backend: Backend, rng: np.random.Generator
) -> None:
    pose_fit = PoseFit(avatar, backend)
    for index, frame in enumerate(footage.frames):
        chosen = rng.permutation(len(frame.small))[: sum(each.views for each in iterations)]
        views = [view.without_plate for view in in_parallel(partial(footage.view, index), chosen)]
        frame.bones, frame.expression = pose_fit.refined(frame.posture, frame.skeleton, views, iterations)
    _keep_neutral_face(footage.frames)
