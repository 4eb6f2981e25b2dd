"""What a camera sees of the splats, beside its photograph."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.loss import alpha_errors, over_backdrop
from volucap_gs.scene.view import View
from volucap_gs.train.targets import Target


class Pictures(NamedTuple):
    """Each [H, W, 4] float32, premultiplied. Where the sensor saw nothing, the two are equal."""

    render: NDArray
    photograph: NDArray


@torch.no_grad()
def pictures(splats: SplatTensors, view: View, backend: Backend) -> Pictures:
    rgba = backend.rasterize(splats, DeviceCamera.of(view.camera, backend.device), splats.sh_degree).rgba
    render = cv2.merge(list(rgba.clamp(0, 1).cpu().numpy()))
    photograph = cv2.cvtColor(cv2.merge([view.colour, view.matte]), cv2.COLOR_RGBA2mRGBA) * np.float32(1 / 255)
    if not view.is_masked:
        render[..., 3] = 1
    photograph[~view.valid] = render[~view.valid]
    return Pictures(render, photograph)


@torch.no_grad()
def pixel_errors(splats: SplatTensors, view: View, backend: Backend) -> NDArray:
    """[H, W] float32. Over a backdrop, glass that is rightly clear has none."""
    if not view.backdrop:
        return cv2.transform(cv2.absdiff(*pictures(splats, view, backend)), np.full((1, 4), 1 / 3, np.float32))
    target = Target.of(view, backend.device)
    rgba = backend.rasterize(splats, target.camera, splats.sh_degree).rgba
    errors = torch.sub(*over_backdrop(rgba, target.pixels)).abs().mean(0) + alpha_errors(rgba, target.pixels)
    return errors.cpu().numpy()


class Sighting(NamedTuple):
    indices: NDArray
    rows: NDArray
    columns: NDArray
    depths: NDArray


def in_sight(view: View, positions: NDArray, spacing: float, slack: float) -> Sighting:
    """The points of a surface, `spacing` apart, that lie at most `slack` behind its front."""
    pixels, depths = view.camera.project(positions)
    height, width = view.matte.shape
    across, down = pixels.T
    indices = np.flatnonzero((depths > 0) & (across >= 0) & (across < width) & (down >= 0) & (down < height))
    columns, rows, depths = across[indices].astype(int), down[indices].astype(int), depths[indices].astype(np.float32)
    if not len(indices):
        return Sighting(indices, rows, columns, depths)
    cell = max(1, round(spacing * view.camera.lens.fx / np.median(depths)))
    front: NDArray = np.full((height // cell + 1, width // cell + 1), np.inf, np.float32)
    cells = rows // cell * front.shape[1] + columns // cell
    np.minimum.at(front.reshape(-1), cells, depths)
    seen = (depths < cv2.erode(front, np.ones((3, 3), np.uint8)).ravel()[cells] + slack) & view.valid[rows, columns]
    return Sighting(indices[seen], rows[seen], columns[seen], depths[seen])
