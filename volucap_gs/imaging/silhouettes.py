"""A frame's masks as signed distance fields, and voting on whether a point is inside their visual hull."""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.views import downscale
from volucap_gs.scene.camera import centres_of
from volucap_gs.scene.view import View

FIELD_SIDE = 512  # finer silhouettes would not move a starting point far enough to matter
MAX_OUTLIER_FRACTION = 0.08  # of the cameras that see a point, this many may call it empty and be outvoted
_HULL_MATTE_THRESHOLD = 96  # below MATTE_THRESHOLD: the hull includes more of a soft edge
_POINTS_PER_TASK, _POINTS_IN_CACHE = 50_000, 2048
_MIN_SUPPORT_FRACTION = 0.25  # of all cameras, this many must see it: a few silhouette cones always cross somewhere


def _distance_field(view: View) -> NDArray:
    """Pixels to the subject's edge: negative inside, NaN where the sensor saw nothing."""
    if not view.matte.size:
        return np.zeros((0, 0), np.float32)
    inside = view.matte >= _HULL_MATTE_THRESHOLD
    to_subject = cv2.distanceTransform((~inside).astype(np.uint8), cv2.DIST_L2, 5)
    to_empty = cv2.distanceTransform((inside | ~view.valid).astype(np.uint8), cv2.DIST_L2, 5)
    field = np.clip(np.where(inside, 0.5 - to_empty, to_subject - 0.5), -1e4, 1e4)
    # A part that a repair filled in is not trained on in this view, but still counts as seen.
    return np.where(view.valid | inside, field, np.nan).astype(np.float32)


class Silhouettes:
    def __init__(self, views: Sequence[View], max_outliers: float = MAX_OUTLIER_FRACTION) -> None:
        self._max_outliers = max_outliers
        self.views = in_parallel(lambda view: downscale(view, max(1.0, max(view.matte.shape) / FIELD_SIDE)), views)
        fields = in_parallel(_distance_field, self.views)
        self._fields = np.concatenate([field.ravel() for field in fields])
        starts = np.cumsum([0] + [field.size for field in fields[:-1]])
        cameras = [view.camera for view in self.views]
        self._projections = np.array([camera.projection_matrix for camera in cameras])
        self._focals = np.array([camera.lens.fx for camera in cameras], float)
        boxes, shapes = [view.seen_box for view in self.views], [field.shape for field in fields]
        self._centre = np.median(centres_of(cameras), 0)
        centred = self._projections.copy()
        centred[:, :, 3] += centred[:, :, :3] @ self._centre
        self._cameras = np.column_stack([centred.reshape(-1, 12), boxes, self._focals, starts, shapes])

    def _columns(self, points: NDArray) -> NDArray:
        """[3, N] float32 relative to the rig's centre, so that a far origin costs no precision."""
        return np.subtract(np.transpose(points), self._centre[:, None], out=np.empty((3, len(points)), np.float32))

    def pixel_size(self, point: NDArray) -> float:
        """What a pixel of the coarser fields spans at `point`, in world units."""
        return float(np.quantile(np.abs(self._projections[:, 2] @ [*point, 1]) / self._focals, 0.75))

    def distances(self, points: NDArray, index: int) -> NDArray:
        """How far outside one view's silhouette each point lies, in world units; NaN if the view does not see it."""
        return next(self.each_distances(points, [index]))

    def all_distances(self, points: NDArray) -> NDArray:
        """[views, points]: `distances` for every view."""
        return np.array(list(self.each_distances(points, range(len(self.views)))))

    def each_distances(self, points: NDArray, indices: Iterable[int]) -> Iterator[NDArray]:
        columns = self._columns(points)
        return (_distances(*columns, self._cameras[index], self._fields) for index in indices)

    def contain(self, points: NDArray, slack: float = 0.0, depth: float = math.inf) -> NDArray:
        """Whether each point is inside the hull dilated by `slack`, and less than `depth` inside it, in world units."""
        return self.support(points, slack, depth) > 0

    def support(self, points: NDArray, slack: float = 0.0, depth: float = math.inf) -> NDArray:
        """How many cameras have each point in their silhouette; 0 for a point outside the hull, or too deep in it."""
        min_support = max(2, min(3, len(self.views) - 1), round(_MIN_SUPPORT_FRACTION * len(self.views)))

        def vote(part: NDArray) -> NDArray:
            votes = np.zeros((3, len(part)), np.int16)
            _count_votes(self._columns(part), self._cameras, self._fields, np.array([slack, -depth], np.float32), votes)
            seen, outliers = votes[0], votes[1:]
            is_inside, is_deep = (seen - outliers >= min_support) & (outliers <= self._max_outliers * seen)
            return (seen - outliers[0]) * (is_inside & ~is_deep)

        parts = np.array_split(points, 1 + len(points) // _POINTS_PER_TASK)
        return np.concatenate(in_parallel(vote, parts))


@njit(nogil=True, cache=True, error_model="numpy")
def _distances(xs: NDArray, ys: NDArray, zs: NDArray, camera: NDArray, fields: NDArray) -> NDArray:
    """Three branch-free loops, so that the first and last vectorise; the second is a gather."""
    p, zero = camera.astype(np.float32), np.float32(0)
    a, b, c = (p[0], p[1], p[2], p[3]), (p[4], p[5], p[6], p[7]), (p[8], p[9], p[10], p[11])
    left, top, right, bottom, focal, height, width = p[12], p[13], p[14], p[15], p[16], p[18], p[19]
    last_column, last_row = max(width - np.float32(1), zero), max(height - np.float32(1), zero)
    places, beyond = np.empty(len(xs), np.int32), np.empty(len(xs), np.float32)
    levels, result = np.empty(len(xs), np.float32), np.empty(len(xs), np.float32)
    for i in range(len(xs)):
        x, y, z = xs[i], ys[i], zs[i]
        depth = c[0] * x + c[1] * y + c[2] * z + c[3]
        u, v = (a[0] * x + a[1] * y + a[2] * z + a[3]) / depth, (b[0] * x + b[1] * y + b[2] * z + b[3]) / depth
        is_in_crop = (u >= 0) & (u < width) & (v >= 0) & (v < height)
        is_seen = (depth > 0) & (is_in_crop | (u >= left) & (u <= right) & (v >= top) & (v <= bottom))
        column, line = _clamped(u, last_column), _clamped(v, last_row)
        places[i] = np.int32(line) * np.int32(width) + np.int32(column)
        beyond[i] = np.float32(-1) if is_in_crop else (u - column) * (u - column) + (v - line) * (v - line)
        result[i] = depth / focal if is_seen else np.float32(np.nan)
    field = fields[int(camera[17]) :] if width * height else np.full(1, np.inf, np.float32)
    for i in range(len(xs)):
        levels[i] = field[np.uint32(places[i])]
    for i in range(len(xs)):
        at_edge = levels[i] if levels[i] > 0 else zero
        result[i] *= levels[i] if beyond[i] < 0 else np.sqrt(beyond[i] + at_edge * at_edge)
    return result


@njit(inline="always")
def _clamped(value: np.float32, most: np.float32) -> np.float32:
    """NaN gives 0."""
    value = value if value > 0 else np.float32(0)
    return value if value < most else most


@njit(nogil=True, cache=True, error_model="numpy")
def _count_votes(columns: NDArray, cameras: NDArray, fields: NDArray, limits: NDArray, votes: NDArray) -> None:
    """Counts into `votes`, [3, N]: the cameras that see each point, and those that put it beyond each limit."""
    first, second = limits[0], limits[1]
    for start in range(0, columns.shape[1], _POINTS_IN_CACHE):
        end = start + _POINTS_IN_CACHE
        xs, ys, zs = columns[0][start:end], columns[1][start:end], columns[2][start:end]
        seen, beyond_first, beyond_second = votes[0][start:end], votes[1][start:end], votes[2][start:end]
        for camera in cameras:
            distances = _distances(xs, ys, zs, camera, fields)
            for i in range(len(distances)):
                seen[i] += distances[i] == distances[i]
                beyond_first[i] += distances[i] > first
                beyond_second[i] += distances[i] > second
