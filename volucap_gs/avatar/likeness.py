"""Whether photographs show the person and the outfit that an avatar is of."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.avatar.occlusion import small_view
from volucap_gs.metrics.scoring import as_scored
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.target import Target
from volucap_gs.scene.humanoid import IS_FINGER
from volucap_gs.scene.view import View

_MAX_JOINT_GAP = 0.04  # metres, on average between the T-poses
_MAX_UNEXPLAINED = 0.4


def has_same_proportions(rest: NDArray, other: NDArray) -> bool:
    return bool(np.linalg.norm(rest - other, axis=1)[~IS_FINGER].mean() < _MAX_JOINT_GAP)


def has_same_look(splats: SplatTensors, views: Sequence[View], backend: Backend) -> bool:
    """`splats` are in the views' pose."""
    return _unexplained_variance(splats, views, backend) < _MAX_UNEXPLAINED


def _unexplained_variance(splats: SplatTensors, views: Sequence[View], backend: Backend) -> float:
    """Of the colours inside the masks, in the better views: near 0 for the same outfit, and about 1 for another."""
    ratios = []
    for view in views:
        target = Target.of(small_view(view), backend.device)
        inside = torch.minimum(target.pixels[3], target.pixels[4]) == 255
        render, photograph = (each[:, inside] for each in as_scored(splats, target, backend))
        if photograph.shape[1] > 1:
            ratios.append(float((render - photograph).square().mean() / (photograph.var(1).mean() + 1e-4)))
    return sorted(ratios)[len(ratios) // 3] if ratios else float("inf")
