"""What pulls on a posed body. Every term holds some of its points to planes, with a robust weight."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.body.kinematics import PosedBody
from volucap_gs.body.model import BodyModel
from volucap_gs.skeleton import landmarks
from volucap_gs.skeleton.contours import Contours
from volucap_gs.skeleton.detection import Detection

# Standard deviations, in metres. Much of a body landmark's error is its distance from the joint that it stands for.
_BODY_ERROR, _LOOSE_ERROR, _HAND_ERROR, _SURFACE_ERROR = 0.012, 0.025, 0.006, 0.008
_LOOSE = [*landmarks.PINKIES, *landmarks.INDEXES, *landmarks.HIPS, *landmarks.HEELS, *landmarks.TOE_TIPS]
_OUTLIER = 2.5  # standard deviations, for Cauchy's loss
# Neighbouring samples of a surface share their errors, so together they count as this many.
_INDEPENDENT_CONTOURS, _INDEPENDENT_SPLATS = 500, 150
_STRIP, _RIM, _SAME_NORMAL = 0.013, 0.4, 0.7
_LANDMARKS = np.array(list(landmarks.ON_BODY))
_ERRORS = np.select(
    [_LANDMARKS >= landmarks.BODY, np.isin(_LANDMARKS, _LOOSE)], [_HAND_ERROR, _LOOSE_ERROR], _BODY_ERROR
)


class Residuals(NamedTuple):
    rows: NDArray  # of the body's points
    directions: NDArray
    values: NDArray  # how far each point is along its direction from where it should be
    weights: NDArray

    @classmethod
    def joined(cls, parts: list["Residuals"]) -> "Residuals":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def cost(self) -> float:
        return float(self.weights @ self.values**2)


def landmark_term(model: BodyModel, posed: PosedBody, seen: Detection, slack: float = 1) -> Residuals:
    """`slack` widens the robust loss, for a body that is still far from its pose."""
    is_known = seen.confidence[_LANDMARKS] > 0
    rows, errors = np.array([model.names[name] for name in landmarks.ON_BODY.values()])[is_known], _ERRORS[is_known]
    offsets = posed.points[rows] - seen.points[_LANDMARKS[is_known]]
    weights = seen.confidence[_LANDMARKS[is_known]] / (errors**2 + np.square(offsets).sum(1) / (slack * _OUTLIER) ** 2)
    return Residuals(rows.repeat(3), np.tile(np.eye(3), (len(rows), 1)), offsets.ravel(), weights.repeat(3))


@numba.njit(nogil=True, cache=True, fastmath=True)
def _outermost(points: NDArray, normals: NDArray, contours: Contours, reach: float) -> tuple[NDArray, NDArray]:
    """For each grazing ray, the body's point on the same stretch of outline, or -1; and how far it sticks out."""
    rows, values = np.full(len(contours.normals), -1), np.full(len(contours.normals), -reach)
    for view in range(len(contours.ends)):
        offsets = points - contours.origins[view]
        rim = np.flatnonzero(np.abs((offsets * normals).sum(1)) < _RIM * np.sqrt((offsets * offsets).sum(1)))
        xs, ys, zs = offsets[rim, 0], offsets[rim, 1], offsets[rim, 2]
        for ray in range(contours.ends[view - 1] if view else 0, contours.ends[view]):
            (nx, ny, nz), (dx, dy, dz) = contours.normals[ray], contours.directions[ray]
            tx, ty, tz = dy * nz - dz * ny, dz * nx - dx * nz, dx * ny - dy * nx
            for index in range(len(rim)):
                if abs(tx * xs[index] + ty * ys[index] + tz * zs[index]) < _STRIP:
                    out, row = nx * xs[index] + ny * ys[index] + nz * zs[index], rim[index]
                    facing = nx * normals[row, 0] + ny * normals[row, 1] + nz * normals[row, 2]
                    if values[ray] < out < reach and facing > _SAME_NORMAL:
                        rows[ray], values[ray] = row, out
    return rows, values


def _surface_weights(values: NDArray, independent: int, reach: float) -> NDArray:
    """Clothes and props may stand far off the body, but it cannot stick out of them."""
    outlier = np.where(values > 0, 0.5, 0.25) * reach
    return min(1, independent / max(1, len(values))) / _SURFACE_ERROR**2 / (1 + (values / outlier) ** 2)


def silhouette_term(model: BodyModel, posed: PosedBody, contours: Contours, reach: float) -> Residuals:
    rows, values = _outermost(posed.points[model.surface], posed.normals[model.surface], contours, reach)
    found = rows >= 0
    weights = _surface_weights(values[found], _INDEPENDENT_CONTOURS, reach)
    return Residuals(rows[found] + model.surface.start, contours.normals[found], values[found], weights)


def splat_term(model: BodyModel, posed: PosedBody, centres: NDArray, reach: float) -> Residuals:
    """Point-to-plane ICP. Unlike silhouettes, splats show where the surface is hollow."""
    distances, nearest = cKDTree(posed.points[model.surface]).query(centres, distance_upper_bound=reach)
    rows = nearest[distances < reach] + model.surface.start
    values = ((posed.points[rows] - centres[distances < reach]) * posed.normals[rows]).sum(1)
    return Residuals(rows, posed.normals[rows], values, _surface_weights(values, _INDEPENDENT_SPLATS, reach))
