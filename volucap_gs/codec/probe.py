"""Small orthographic renders without torch, which measure how sensitive the image is to each splat."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.codec.probe_blend import BLUR as BLUR
from volucap_gs.codec.probe_blend import COLUMNS, OPACITY, RADIUS, RED, XX, XY, YY, blend_image, blend_sensitivity
from volucap_gs.codec.values import THREADS
from volucap_gs.geometry import quaternions, sh
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.splat_frame import rows_of
from volucap_gs.scene.splats import Splats

MAX_LOG_SCALE = 9.0  # in pixels: wider than any image
_PIXELS_TO_EIGHTH_NEIGHBOUR = 2.4
_MAX_SIDE, _MARGIN = 4096, 12
_SAMPLE = 4000
_FIRST_VIEWS, _LATER_VIEWS, _VIEWS_REMEMBERED = 14, 3, 15
_MOSTLY_KNOWN = 0.8

_matrix = numba.njit(inline="always")(quaternions.rotation_terms)


def detail_size(splats: Splats) -> float:
    """An estimate of the training images' pixel size in the scene, from the splats' spacing."""
    stride = max(1, len(splats) // _SAMPLE)
    size = math.exp(np.clip(np.quantile(splats.log_scales[::stride].max(1), 0.9), -30, 30))
    tree = cKDTree(splats.means, balanced_tree=False, compact_nodes=False)
    spacing = np.median(tree.query(splats.means[::stride], [9])[0]) / _PIXELS_TO_EIGHTH_NEIGHBOUR
    # Spacing is meaningless for a few scattered splats, or for many at one position.
    return float(np.clip(size, spacing / 4, spacing)) if 0 < spacing < math.inf else size


def directions(count: int, seed: float = 0.0) -> NDArray:
    """A Fibonacci lattice on the sphere. Each `seed` gives another set."""
    steps = np.arange(count)
    heights = 1 - 2 * (steps + (0.5 + 0.382 * seed) % 1) / count
    angles = math.pi * (3 - math.sqrt(5)) * steps + 1.1 * seed
    rings = np.sqrt(1 - heights**2)
    return np.stack([rings * np.cos(angles), heights, rings * np.sin(angles)], 1)


@dataclass(frozen=True, eq=False)
class OrthoCamera:
    """An orthographic camera that frames some splats."""

    axes: NDArray  # rows: right, down, forward
    corner: NDArray
    pixel: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, splats: Splats, forward: NDArray, pixel: float) -> Self:
        right = normalized(np.cross(forward, np.eye(3)[1 if abs(forward[1]) < 0.99 else 0]))
        axes = np.stack([right, np.cross(forward, right), forward])
        sample = splats.means[:: max(1, len(splats) // (10 * _SAMPLE))] @ axes.T
        low, high = np.quantile(sample, [0.0002, 0.9998], axis=0)  # a stray splat must not shrink the subject
        pixel = max(pixel, (high - low)[:2].max() / _MAX_SIDE)
        width, height = np.ceil((high - low)[:2] / pixel).astype(int) + 2 * _MARGIN
        return cls(axes, low - _MARGIN * pixel, pixel, (height, width))


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _project(arrays: tuple, axes: NDArray, corner: NDArray, pixel: float, basis: NDArray) -> NDArray:
    """A row a splat: centre, depth, 2D covariance, opacity, colour, and cut-off radius in standard deviations."""
    means, log_scales, quats, opacity_logits, colours = arrays
    projected, log_pixel = np.empty((len(means), COLUMNS), np.float32), math.log(pixel)
    for row in range(len(means)):
        m = _matrix(quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3])
        xx, xy, yy = BLUR, 0.0, BLUR
        for k in range(3):
            along = axes[k, 0] * means[row, 0] + axes[k, 1] * means[row, 1] + axes[k, 2] * means[row, 2]
            projected[row, k] = (along - corner[k]) / pixel
            scale = math.exp(np.float32(min(log_scales[row, k] - log_pixel, MAX_LOG_SCALE)))
            u = scale * (axes[0, 0] * m[k] + axes[0, 1] * m[3 + k] + axes[0, 2] * m[6 + k])
            v = scale * (axes[1, 0] * m[k] + axes[1, 1] * m[3 + k] + axes[1, 2] * m[6 + k])
            xx, xy, yy = xx + u * u, xy + u * v, yy + v * v
            colour = 0.5
            for coefficient in range(colours.shape[1]):
                colour += basis[coefficient] * colours[row, coefficient, k]
            projected[row, RED + k] = min(max(colour, 0), 16)
        opacity = 1 / (1 + math.exp(np.float32(min(-opacity_logits[row], 30))))
        projected[row, XX], projected[row, XY], projected[row, YY], projected[row, OPACITY] = xx, xy, yy, opacity
        projected[row, RADIUS] = math.sqrt(2 * math.log(np.float32(max(255 * opacity, 1))))
    return projected


def project(splats: Splats, camera: OrthoCamera) -> NDArray:
    return _project(tuple(vars(splats).values()), camera.axes, camera.corner, camera.pixel, sh.basis(camera.axes[2]))


def render(splats: Splats, camera: OrthoCamera) -> NDArray:
    """Premultiplied RGBA. Quaternions must be unit."""
    return blend_image(project(splats, camera), camera.shape)


class Sensitivity(NamedTuple):
    """The squared image error, summed over pixels, that a change of 1 in each quantity causes."""

    colour: NDArray  # one channel
    opacity: NDArray  # its logarithm
    position: NDArray  # in pixels


def measure_sensitivity(splats: Splats, pixel: float, forwards: NDArray) -> NDArray:
    """[N, 3], the columns of `Sensitivity`, averaged over the views."""

    splats = splats.with_sh_degree(0)

    def seen(forward: NDArray) -> NDArray:
        camera = OrthoCamera.around(splats, forward, pixel)
        sensitivity = blend_sensitivity(project(splats, camera), camera.shape)
        if camera.pixel != pixel:
            sensitivity[:, :2] *= (camera.pixel / pixel) ** 2
        return sensitivity

    with ThreadPoolExecutor(THREADS, "probe") as pool:
        return sum(pool.map(seen, forwards), np.zeros((len(splats), 3), np.float32)) / len(forwards)


class SensitivityTracker:
    """Later frames are probed from a few new directions, and averaged with earlier values for the same ids."""

    def __init__(self) -> None:
        self._frames = 0
        self._ids = np.zeros(0, np.int64)
        self._sensitivity = np.zeros((0, 3), np.float32)
        self._views = np.zeros(0, np.float32)

    def update(self, splats: Splats, ids: NDArray, pixel: float) -> Sensitivity:
        before = rows_of(ids, self._ids)
        known = before >= 0
        new_views = _LATER_VIEWS if known.sum() > _MOSTLY_KNOWN * len(ids) else _FIRST_VIEWS
        sensitivity, views = np.zeros((len(ids), 3), np.float32), np.full(len(ids), new_views, np.float32)
        if len(ids):
            sensitivity = measure_sensitivity(splats, pixel, directions(new_views, self._frames))
        views[known] += np.minimum(self._views[before[known]], _VIEWS_REMEMBERED)
        old_weight = 1 - new_views / views[known, None]
        sensitivity[known] += old_weight * (self._sensitivity[before[known]] - sensitivity[known])
        self._frames, self._ids, self._sensitivity, self._views = self._frames + 1, ids, sensitivity, views
        return Sensitivity(*sensitivity.T)
