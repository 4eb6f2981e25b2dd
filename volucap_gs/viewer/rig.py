"""The rig's cameras as the page draws them, and each one's photograph beside a render from it."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from volucap_gs.report.images import upright
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.viewpoint import Upright
from volucap_gs.sequences.with_rig import SequenceWithRig

PHOTOGRAPH_PX = 2048
_GAP_PX, _MIN_SHOWN_PX = 8, 900
_FRUSTUM_DEPTH = 0.06  # of the way to the subject


def described_cameras(source: SequenceWithRig, subject: NDArray) -> list[dict]:
    described = []
    for name, mounted in source.cameras.items():
        camera = Upright.of(mounted).camera
        lens, depth = camera.lens, np.linalg.norm(subject - camera.centre)
        rays = lens.unproject(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * [lens.width, lens.height])
        corners = camera.centre + _FRUSTUM_DEPTH * depth * np.column_stack([rays, np.ones(4)]) @ camera.rotation
        viewpoint = {
            "position": camera.centre.tolist(),
            "lookAt": (camera.centre + depth * camera.rotation[2]).tolist(),
            "fov": math.degrees(2 * math.atan(lens.height / 2 / lens.fy)),
        }
        is_held_out = name in source.held_out
        described.append({"name": name, "isHeldOut": is_held_out, "corners": corners.tolist(), "viewpoint": viewpoint})
    return described


def side_by_side(source: SequenceWithRig, name: str, frame: int, render: Callable[[Camera], NDArray]) -> NDArray:
    """The photograph and the render, upright and at the same resolution."""
    view = source.photograph(name, frame, PHOTOGRAPH_PX)
    halves = [upright(each, view.camera) for each in (view.colour * view.valid[..., None], render(view.camera))]
    zoom = max(1, round(_MIN_SHOWN_PX / max(view.matte.shape)))  # an integer, so that neither is blurred
    left, right = (each.repeat(zoom, 0).repeat(zoom, 1) for each in halves)
    return np.hstack([left, np.zeros((len(left), _GAP_PX, 3), np.uint8), right])
