"""What a camera sees of the splats, beside its photograph."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.loss import alpha_errors, over_plate_background
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View


class ImagePair(NamedTuple):
    """Each [H, W, 4] float32, premultiplied. Where the sensor saw nothing, the two are equal."""

    render: NDArray
    photograph: NDArray


@torch.no_grad()
def render_pair(splats: SplatTensors, view: View, backend: Backend) -> ImagePair:
    rgba = backend.rasterize(splats, DeviceCamera.of(view.camera, backend.device), splats.sh_degree).rgba
    render = cv2.merge(list(rgba.clamp(0, 1).cpu().numpy()))
    photograph = cv2.cvtColor(cv2.merge([view.colour, view.matte]), cv2.COLOR_RGBA2mRGBA) * np.float32(1 / 255)
    if not view.is_masked:
        render[..., 3] = 1
    photograph[~view.valid] = render[~view.valid]
    return ImagePair(render, photograph)


@torch.no_grad()
def pixel_errors(splats: SplatTensors, view: View, backend: Backend) -> NDArray:
    """[H, W] float32. Over a backdrop, glass that is rightly clear has none."""
    if not view.plate:
        return cv2.transform(cv2.absdiff(*render_pair(splats, view, backend)), np.full((1, 4), 1 / 3, np.float32))
    target = Target.of(view, backend.device)
    rgba = backend.rasterize(splats, target.camera, splats.sh_degree).rgba
    errors = torch.sub(*over_plate_background(rgba, target.pixels)).abs().mean(0) + alpha_errors(rgba, target.pixels)
    return errors.cpu().numpy()


class VisiblePoints(NamedTuple):
    indices: NDArray
    rows: NDArray
    columns: NDArray
    depths: NDArray


def visible_points(view: View, positions: NDArray, spacing: float, slack: float) -> VisiblePoints:
    """The points of a surface, `spacing` apart, that lie at most `slack` behind its front."""
    camera, (height, width) = view.camera, view.matte.shape
    inside = VisiblePoints(*_in_image(positions, camera.lens.matrix @ camera.cam_from_world[:3], width, height))
    if not len(inside.indices):
        return inside
    usual_depth = np.median(inside.depths[:: 1 + len(inside.depths) // 100_000])
    cell = max(1, round(spacing * camera.lens.fx / usual_depth))
    front: NDArray = np.full((height // cell + 1, width // cell + 1), np.inf, np.float32)
    _mark_front(inside, cell, front)
    seen = _unhidden(inside, cell, cv2.erode(front, np.ones((3, 3), np.uint8)) + slack, view.valid)
    return VisiblePoints(*(part[seen] for part in inside))


@njit(nogil=True, cache=True, error_model="numpy")
def _in_image(positions: NDArray, p: NDArray, width: int, height: int) -> tuple:
    found, depths, count = np.empty((3, len(positions)), np.int32), np.empty(len(positions), np.float32), 0
    for index in range(len(positions)):
        x, y, z = positions[index, 0], positions[index, 1], positions[index, 2]
        depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        across = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / depth
        down = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / depth
        if depth > 0 and 0 <= across < width and 0 <= down < height:
            found[0, count], found[1, count], found[2, count], depths[count] = index, int(down), int(across), depth
            count += 1
    return found[0, :count], found[1, :count], found[2, :count], depths[:count]


@njit(nogil=True, cache=True)
def _mark_front(points: VisiblePoints, cell: int, front: NDArray) -> None:
    for index, depth in enumerate(points.depths):
        at = points.rows[index] // cell, points.columns[index] // cell
        front[at] = min(front[at], depth)


@njit(nogil=True, cache=True)
def _unhidden(points: VisiblePoints, cell: int, limits: NDArray, valid: NDArray) -> NDArray:
    seen, count = np.empty(len(points.depths), np.intp), 0
    for index, depth in enumerate(points.depths):
        row, column = points.rows[index], points.columns[index]
        seen[count] = index
        count += depth < limits[row // cell, column // cell] and valid[row, column]
    return seen[:count]
