"""Flicker: how much the image's error changes from frame to frame, following the photographs' own motion."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.metrics.scoring import render_and_photograph
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.view import View

_FOLLOWED = 8 / 255  # flow is trusted where it carries one photograph onto the other this well
_MAX_SIDE = 768
_MIN_SIDE = 32  # OpenCV's flow needs room for its patches


class FlickerSample(NamedTuple):
    lens: Lens
    photograph: NDArray  # [H, W, 3] float32
    error: NDArray
    solid: NDArray  # [H, W] bool


def _middle(view: View) -> View:
    """A window on a large subject. Shrinking it instead would average the flicker away."""
    if max(view.matte.shape) <= _MAX_SIDE or not view.subject_pixels:
        return view
    centre = np.array([np.searchsorted(sums, sums[-1] / 2) for sums in (view.matte.sum(a).cumsum() for a in (1, 0))])
    height, width = np.minimum(view.matte.shape, _MAX_SIDE).tolist()
    top, left = np.clip(centre - _MAX_SIDE // 2, 0, np.subtract(view.matte.shape, (height, width))).tolist()
    window = np.s_[top : top + height, left : left + width]
    camera = view.camera.with_lens(view.camera.lens.cropped(left, top, width, height))
    return View(camera, view.colour[window], view.matte[window], view.valid[window], view.seen_box, view.is_masked)


def flicker_samples(splats: SplatTensors, views: Sequence[View], backend: Backend) -> dict[str, FlickerSample]:
    taken = {}
    for view in views:
        if min(view.matte.shape) >= _MIN_SIDE:
            view = _middle(view)
            render, photograph = (
                cv2.merge(list(each.cpu().numpy())) for each in render_and_photograph(splats, view, backend)
            )
            taken[view.camera.name] = FlickerSample(
                view.camera.lens, photograph, render - photograph, view.matte == 255
            )
    return taken


def _changes(now: FlickerSample, before: FlickerSample) -> NDArray:
    # Each frame has its own crop of the camera's image.
    offset = np.array([before.lens.cx - now.lens.cx, before.lens.cy - now.lens.cy], np.float32)
    grid = np.indices(now.solid.shape, np.float32)[::-1].transpose(1, 2, 0) + offset

    def sampled(image: NDArray, flow: NDArray | float) -> NDArray:
        return cv2.remap(image, np.ascontiguousarray(grid + flow), None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)

    greys = (cv2.convertScaleAbs(each.mean(2), alpha=255) for each in (now.photograph, sampled(before.photograph, 0)))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)  # type: ignore[call-overload]
    followed = now.solid & (np.abs(now.photograph - sampled(before.photograph, flow)).max(2) < _FOLLOWED)
    return np.abs(now.error - sampled(before.error, flow))[followed].ravel()


def flicker(now: Mapping[str, FlickerSample], before: Mapping[str, FlickerSample]) -> float | None:
    """In 8-bit levels; None if the frames share no camera or no pixel."""
    changes = np.concatenate([np.zeros(0), *(_changes(now[name], before[name]) for name in now if name in before)])
    return 255 * float(changes.mean()) if len(changes) else None
