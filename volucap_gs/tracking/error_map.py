"""Where renders disagree with photographs, and a depth test that finds the surface points behind those pixels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.views import downscale_to
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.loss import alpha_errors, over_plate_background
from volucap_gs.render.target import Target
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View

_MIN_VIEWS = 3
_SUBJECT_PIXELS = 1e5  # larger images are shrunk to this: finer errors are the refinement's job
_VISIBLE_ERROR = 0.05  # of full scale, averaged over a few pixels
_TIMES_MEDIAN = 3
_EDGE_WEIGHT = 0.25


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
    """[H, W] float32. Over a clean plate, glass that is rightly clear has none."""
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
    median_depth = np.median(inside.depths[:: 1 + len(inside.depths) // 100_000])
    cell = max(1, round(spacing * camera.lens.fx / median_depth))
    front: NDArray = np.full((height // cell + 1, width // cell + 1), np.inf, np.float32)
    _fill_depth_buffer(inside, cell, front)
    seen = _depth_test(inside, cell, cv2.erode(front, np.ones((3, 3), np.uint8)) + slack, view.valid)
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
def _fill_depth_buffer(points: VisiblePoints, cell: int, front: NDArray) -> None:
    for index, depth in enumerate(points.depths):
        at = points.rows[index] // cell, points.columns[index] // cell
        front[at] = min(front[at], depth)


@njit(nogil=True, cache=True)
def _depth_test(points: VisiblePoints, cell: int, limits: NDArray, valid: NDArray) -> NDArray:
    seen, count = np.empty(len(points.depths), np.intp), 0
    for index, depth in enumerate(points.depths):
        row, column = points.rows[index], points.columns[index]
        seen[count] = index
        count += depth < limits[row // cell, column // cell] and valid[row, column]
    return seen[:count]


class ErrorMap:
    def __init__(self, splats: Splats, views: Sequence[View], backend: Backend) -> None:
        self._views = in_parallel(lambda view: downscale_to(view, _SUBJECT_PIXELS), views)
        self._errors, tensors = [], SplatTensors.of(splats, backend.device)
        for view in self._views:
            errors = pixel_errors(tensors, view, backend)
            # A matte's edge is never met exactly, and on fingers every point is near one.
            errors[cv2.morphologyEx(view.matte, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 64] *= _EDGE_WEIGHT
            errors = cv2.blur(errors, (3, 3))
            median = np.median(errors[view.matte >= 128]) if view.subject_pixels else 0.0
            self._errors.append(errors / max(_VISIBLE_ERROR, _TIMES_MEDIAN * median))

    def at(self, positions: NDArray) -> NDArray:
        """For each point of a surface, the fraction of the cameras that see it which see an error there."""
        sample = positions[:: max(1, len(positions) // 20_000)]
        spacing = float(np.median(KDTree(sample).query(sample[::10], [min(len(sample), 6)])[0])) or 1e-6
        seen, wrong = np.zeros((2, len(positions)), np.float32)
        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            visible = pool.map(lambda view: visible_points(view, positions, spacing, 3 * spacing), self._views)
            for (indices, rows, columns, _), errors in zip(visible, self._errors, strict=True):
                seen[indices] += 1
                wrong[indices] += errors[rows, columns] > 1
        return wrong / np.maximum(seen, 1) * (wrong >= min(_MIN_VIEWS, len(self._views) // 4))
