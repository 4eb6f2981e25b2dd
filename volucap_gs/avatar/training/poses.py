"""Refines every pose of the footage against an avatar."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import Iteration, PoseFit
from volucap_gs.avatar.training.footage import Footage, PosedFrame
from volucap_gs.core.parallel import in_parallel
from volucap_gs.render.backend import Backend
from volucap_gs.scene.expression import HIGHEST, LOWEST


def _at_rest(expressions: NDArray) -> NDArray:
    """A blend shape is mostly off, and the gaze as often to one side as to the other."""
    return np.where(LOWEST < 0, *np.quantile(expressions, (0.5, 0.25), 0))


def _keep_neutral_face(frames: Sequence[PosedFrame]) -> None:
    """Any shift of all expressions fits the images as well, since the splats make up for it. The landmarks settle it."""
    if frames := [each for each in frames if each.expression is not None]:
        refined, found = (
            np.array(each) for each in zip(*((f.expression, f.skeleton.expression) for f in frames), strict=True)
        )
        for frame, each in zip(frames, refined - _at_rest(refined) + _at_rest(found), strict=True):
            frame.expression = each.clip(LOWEST, HIGHEST)


def refine_poses(
    avatar: Avatar, iterations: Sequence[Iteration], footage: Footage, backend: Backend, rng: np.random.Generator
) -> None:
    pose_fit = PoseFit(avatar, backend)
    for index, frame in enumerate(footage.frames):
        chosen = rng.permutation(len(frame.small))[: sum(each.views for each in iterations)]
        views = [view.without_plate for view in in_parallel(partial(footage.view, index), chosen)]
        frame.bones, frame.expression = pose_fit.refined(frame.posture, frame.skeleton, views, iterations)
    _keep_neutral_face(footage.frames)
