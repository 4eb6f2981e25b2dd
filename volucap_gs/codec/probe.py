"""Small orthographic renderings from all round: how much each splat shows, and how alike two sets of splats look."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.codec.probe_blend import BLUR as BLUR
from volucap_gs.codec.probe_blend import COLUMNS, OPACITY, REACH, RED, XX, XY, YY, effects_of, image_of
from volucap_gs.codec.values import THREADS
from volucap_gs.geometry import quaternions, sh
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.matching import rows_of
from volucap_gs.scene.splats import Splats

LARGEST_LOG_SCALE = 9.0  # in pixels: wider than any image
_PIXELS_TO_EIGHTH_NEIGHBOUR = 2.4
_LONGEST_SIDE, _MARGIN = 4096, 12
_SAMPLE = 4000
_FIRST_VIEWS, _LATER_VIEWS, _VIEWS_REMEMBERED = 14, 3, 15
_MOSTLY_KNOWN = 0.8

_matrix = numba.njit(inline="always")(quaternions.rotation_terms)


def detail_size(splats: Splats) -> float:
    """About a pixel of the images that the splats were trained on, judged by how closely they stand."""
    stride = max(1, len(splats) // _SAMPLE)
    size = math.exp(np.clip(np.quantile(splats.log_scales[::stride].max(1), 0.9), -30, 30))
    tree = cKDTree(splats.means, balanced_tree=False, compact_nodes=False)
    spacing = np.median(tree.query(splats.means[::stride], [9])[0]) / _PIXELS_TO_EIGHTH_NEIGHBOUR
    # A few scattered splats, or many on one spot, say nothing by their distances.
    return float(np.clip(size, spacing / 4, spacing)) if 0 < spacing < math.inf else size


def directions(count: int, turn: float = 0.0) -> NDArray:
    """Spread evenly over the sphere. Each `turn` gives another set."""
    steps = np.arange(count)
    heights = 1 - 2 * (steps + (0.5 + 0.382 * turn) % 1) / count
    angles = math.pi * (3 - math.sqrt(5)) * steps + 1.1 * turn
    rings = np.sqrt(1 - heights**2)
    return np.stack([rings * np.cos(angles), heights, rings * np.sin(angles)], 1)


@dataclass(frozen=True, eq=False)
class Window:
    """An orthographic camera round some splats."""

    axes: NDArray  # rows: right, down, forward
    corner: NDArray
    pixel: float
    shape: tuple[int, int]

    @classmethod
    def round(cls, splats: Splats, forward: NDArray, pixel: float) -> Self:
        right = normalized(np.cross(forward, np.eye(3)[1 if abs(forward[1]) < 0.99 else 0]))
        axes = np.stack([right, np.cross(forward, right), forward])
        sample = splats.means[:: max(1, len(splats) // (10 * _SAMPLE))] @ axes.T
        low, high = np.quantile(sample, [0.0002, 0.9998], axis=0)  # a stray splat must not shrink the subject
        pixel = max(pixel, (high - low)[:2].max() / _LONGEST_SIDE)
        width, height = np.ceil((high - low)[:2] / pixel).astype(int) + 2 * _MARGIN
        return cls(axes, low - _MARGIN * pixel, pixel, (height, width))


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _project(arrays: tuple, axes: NDArray, corner: NDArray, pixel: float, basis: NDArray) -> NDArray:
    """Centre, depth, covariance, opacity, colour, and the deviations from the centre at which each fades out."""
    means, log_scales, quats, opacity_logits, colours = arrays
    flat, log_pixel = np.empty((len(means), COLUMNS), np.float32), math.log(pixel)
    for row in range(len(means)):
        m = _matrix(quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3])
        xx, xy, yy = BLUR, 0.0, BLUR
        for k in range(3):
            along = axes[k, 0] * means[row, 0] + axes[k, 1] * means[row, 1] + axes[k, 2] * means[row, 2]
            flat[row, k] = (along - corner[k]) / pixel
            scale = math.exp(np.float32(min(log_scales[row, k] - log_pixel, LARGEST_LOG_SCALE)))
            u = scale * (axes[0, 0] * m[k] + axes[0, 1] * m[3 + k] + axes[0, 2] * m[6 + k])
            v = scale * (axes[1, 0] * m[k] + axes[1, 1] * m[3 + k] + axes[1, 2] * m[6 + k])
            xx, xy, yy = xx + u * u, xy + u * v, yy + v * v
            colour = 0.5
            for coefficient in range(colours.shape[1]):
                colour += basis[coefficient] * colours[row, coefficient, k]
            flat[row, RED + k] = min(max(colour, 0), 16)
        opacity = 1 / (1 + math.exp(np.float32(min(-opacity_logits[row], 30))))
        flat[row, XX], flat[row, XY], flat[row, YY], flat[row, OPACITY] = xx, xy, yy, opacity
        flat[row, REACH] = math.sqrt(2 * math.log(np.float32(max(255 * opacity, 1))))
    return flat


def _flat(splats: Splats, window: Window) -> NDArray:
    return _project(tuple(vars(splats).values()), window.axes, window.corner, window.pixel, sh.basis(window.axes[2]))


def rendered(splats: Splats, window: Window) -> NDArray:
    """Premultiplied RGBA. Quaternions must be unit."""
    return image_of(_flat(splats, window), window.shape)


class Effects(NamedTuple):
    """The squared error that an image gains, summed over pixels, for a change of 1 in..."""

    tint: NDArray  # a colour channel
    cover: NDArray  # log opacity
    slope: NDArray  # position, in pixels


def measure_effects(splats: Splats, pixel: float, forwards: NDArray) -> NDArray:
    """[N, 3], the columns of `Effects`, averaged over the views."""

    splats = splats.with_sh_degree(0)

    def seen(forward: NDArray) -> NDArray:
        window = Window.round(splats, forward, pixel)
        effects = effects_of(_flat(splats, window), window.shape)
        if window.pixel != pixel:
            effects[:, :2] *= (window.pixel / pixel) ** 2
        return effects

    with ThreadPoolExecutor(THREADS, "probe") as pool:
        return sum(pool.map(seen, forwards), np.zeros((len(splats), 3), np.float32)) / len(forwards)


class Importance:
    """Later frames are probed from a few new directions, and averaged with what is known of the same splats."""

    def __init__(self) -> None:
        self._frames = 0
        self._ids = np.zeros(0, np.int64)
        self._effects = np.zeros((0, 3), np.float32)
        self._views = np.zeros(0, np.float32)

    def of(self, splats: Splats, ids: NDArray, pixel: float) -> Effects:
        before = rows_of(ids, self._ids)
        known = before >= 0
        new_views = _LATER_VIEWS if known.sum() > _MOSTLY_KNOWN * len(ids) else _FIRST_VIEWS
        effects, views = np.zeros((len(ids), 3), np.float32), np.full(len(ids), new_views, np.float32)
        if len(ids):
            effects = measure_effects(splats, pixel, directions(new_views, self._frames))
        views[known] += np.minimum(self._views[before[known]], _VIEWS_REMEMBERED)
        effects[known] += (1 - new_views / views[known, None]) * (self._effects[before[known]] - effects[known])
        self._frames, self._ids, self._effects, self._views = self._frames + 1, ids, effects, views
        return Effects(*effects.T)
