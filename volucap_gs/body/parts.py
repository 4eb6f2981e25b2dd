"""Which of a body's surface an avatar is made of."""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.body.armature import Armature
from volucap_gs.core.choices import Part
from volucap_gs.scene.humanoid import INDEX

_BELOW_SHOULDERS = 0.1  # metres


def in_part(points: NDArray, armature: Armature, part: Part) -> NDArray:
    """For points in the A-pose."""
    lowest = armature.joints[INDEX["left_shoulder"], 1] - _BELOW_SHOULDERS if part is Part.HEAD else -np.inf
    return points[:, 1] > lowest
