"""Refines every pose of the footage against an avatar."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import Iteration, PoseFit
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.core.parallel import in_parallel
from volucap_gs.render.backend import Backend


def refine_poses(
    avatar: Avatar, iterations: Sequence[Iteration], footage: Footage, backend: Backend, rng: np.random.Generator
) -> None:
    pose_fit = PoseFit(avatar, backend)
    for index, frame in enumerate(footage.frames):
        chosen = rng.permutation(len(frame.small))[: sum(each.views for each in iterations)]
        views = [view.without_plate for view in in_parallel(partial(footage.view, index), chosen)]
        frame.bones, frame.expression = pose_fit.refined(frame.posture, frame.skeleton, views, iterations)
