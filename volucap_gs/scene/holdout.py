"""Chooses the held-out cameras, which are used for evaluation and not for training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.camera import Camera, centres_of


def stereo_groups(cameras: Sequence[Camera], focus: NDArray) -> list[list[int]]:
    """Groups of cameras much closer to each other than to any third. Training on one inflates the other's score."""
    if len(cameras) < 3:
        return [[index] for index in range(len(cameras))]
    directions = normalized(centres_of(cameras) - focus)
    gaps = cdist(directions, directions)
    third_nearest = np.sort(gaps, 1)[:, 2]
    is_pair = gaps < 0.75 * np.maximum(third_nearest[:, None], third_nearest[None])
    count, labels = connected_components(is_pair & (gaps < np.radians(20)))
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def choose_holdout(cameras: Sequence[Camera], focus: NDArray, count: int) -> list[str]:
    """At least `count` cameras, in whole groups spread round the rig."""
    groups = stereo_groups(cameras, focus)
    directions = normalized(centres_of(cameras) - focus)
    group_directions = normalized(np.array([directions[group].mean(0) for group in groups]))
    gaps = cdist(group_directions, group_directions)
    # Prefer dense parts of the rig: a group at its edge would measure extrapolation, and training needs it most.
    density = np.exp(-((gaps / 0.7) ** 2)).sum(1)
    separation = np.full(len(groups), 2.0)
    chosen: list[int] = []
    while len(chosen) < min(count, len(cameras)):
        best = int(np.round(separation * density, 6).argmax())
        chosen += groups[best]
        separation = np.minimum(separation, gaps[best])
        separation[best] = -1
    return [cameras[index].name for index in sorted(chosen)]
