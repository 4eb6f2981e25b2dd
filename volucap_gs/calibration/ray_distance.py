"""How closely the rays along a mask's edge graze the shape that the other cameras agree on.

Unlike touching planes this uses the whole outline, so it sees a small roll and works for close-ups. It needs most of
the rig to be right already.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.contours import half_way_points, rims
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.geometry.transforms import normalized
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.view import View

MIN_WITNESSES = 6
_RAYS = 120
_MAX_WITNESSES = 48
_FINE_STEPS = 9
# As shares of the distance to the subject's middle. Of two performers, one may stand right before the camera.
_DEPTHS = np.geomspace(0.12, 2.0, 140)
_CLOSE_UP = 0.75  # likewise: nearer rows count for less, since they magnify the hull's own errors
_TOUCHING = 0.01  # radians: half a step in depth


def silhouette_ray_distances(view: View, witnesses: Silhouettes, middle: NDArray) -> SilhouetteResiduals:
    """In radians. `witnesses` may hold the view's own camera, which then has no say."""
    camera = view.camera
    others = [index for index, each in enumerate(witnesses.views) if each.camera.name != camera.name]
    others = others[:: 1 + len(others) // _MAX_WITNESSES]
    rays, outwards = _edge_rays(view)
    if not len(rays) or len(others) < MIN_WITNESSES:
        return SilhouetteResiduals.joined([])

    def nearest(depths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """For each ray: its least angle to the hull, the depth of that, and whether it may touch an unjudged part."""
        points = (camera.centre + rays[:, None] * depths[..., None]).reshape(-1, 3)
        worst, second, seen = (each.reshape(depths.shape) for each in _outside(witnesses, others, points))
        is_judged = seen >= max(MIN_WITNESSES, len(others) // 3)
        outside = np.where(is_judged, second, np.inf)
        at = np.take_along_axis(depths, outside.argmin(1)[:, None], 1)
        return outside.min(1) / at[:, 0], at, (~is_judged & (seen >= 2) & (worst < _TOUCHING * depths)).any(1)

    distance = np.linalg.norm(middle - camera.centre)
    _, depths, may_touch = nearest(np.tile(distance * _DEPTHS, (len(rays), 1)))
    gaps, _, _ = nearest(depths * (_DEPTHS[1] / _DEPTHS[0]) ** np.linspace(-0.8, 0.8, _FINE_STEPS))
    # A ray that misses the hull may belong to a performer whom too few cameras see.
    counts = np.isfinite(gaps) & ~(may_touch & (gaps > _TOUCHING))
    weights = np.minimum(1, depths / (_CLOSE_UP * distance))
    return SilhouetteResiduals((gaps * weights[:, 0])[counts], (np.cross(rays, outwards) * weights)[counts])


def _outside(witnesses: Silhouettes, indices: list[int], points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """How far each point is outside the most doubtful silhouette and the next, and how many cameras see it.

    By the second, one wrong witness changes nothing.
    """
    worst, second = np.full((2, len(points)), -np.inf, np.float32)
    seen = np.zeros(len(points), np.int16)
    for index in indices:
        distances = witnesses.distances(points, index)
        unknown = np.isnan(distances)
        distances[unknown] = -np.inf
        second, worst = np.maximum(second, np.minimum(worst, distances)), np.maximum(worst, distances)
        seen += ~unknown
    return worst, second, seen


def _edge_rays(view: View) -> tuple[NDArray, NDArray]:
    """Unit rays spread along the mask's edge, and the way out of the mask for each, in the world."""
    if not view.matte.size or not (pieces := rims(view.matte)):
        return np.zeros((0, 3)), np.zeros((0, 3))
    # The edge of the image is not the subject's.
    is_clear = cv2.erode(view.valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0)
    rim = np.concatenate(pieces)
    rim = rim[is_clear[rim[:, 1], rim[:, 0]] > 0]
    pixels = half_way_points(view.matte, rim[:: max(1, len(rim) // _RAYS)])
    soft = cv2.GaussianBlur(view.matte.astype(np.float32), (0, 0), 1.5)
    columns, rows = pixels.astype(int).T
    falling = [soft[rows, columns - 1] - soft[rows, columns + 1], soft[rows - 1, columns] - soft[rows + 1, columns]]
    outwards = np.stack([*falling, np.zeros(len(rows))], -1)
    rays = np.column_stack([view.camera.lens.unproject(pixels), np.ones(len(rows))])
    return normalized(rays) @ view.camera.rotation, normalized(outwards) @ view.camera.rotation
