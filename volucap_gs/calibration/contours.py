"""A mask's convex outline, to a fraction of a pixel."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens

_SPECK_SHARE = 0.02  # of the largest piece
_MIN_AREA = 25
_CUT_PIXELS = 2  # mask tools often leave the image's last row empty
_MAX_CORNERS = 96


@dataclass(frozen=True, eq=False)
class Outline:
    """In shares of the image's width and height, so that it can be tried with any lens."""

    corners: NDArray  # [K, 2], in order round the subject
    is_cut: NDArray  # [K]; on the image's edge, where the subject goes on unseen


def rims(matte: NDArray) -> list[NDArray]:
    """The outermost pixels of each piece of the subject, in order, as [N, 2] columns and rows. Specks are left out."""
    pieces = cv2.findContours((matte >= 128).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = [cv2.contourArea(piece) for piece in pieces]
    least = max(_MIN_AREA, _SPECK_SHARE * max(areas, default=0))
    return [piece[:, 0] for piece, area in zip(pieces, areas, strict=True) if area >= least]


def outline_of(matte: NDArray, lens: Lens) -> Outline | None:
    """None if the mask is empty. Convex as `lens` sees it, since distortion bends straight lines."""
    if not (kept := rims(matte)):
        return None
    size = np.array(matte.shape[::-1])
    edge = half_way_points(matte, np.concatenate(kept))
    rays = lens.unproject(edge / size * (lens.width, lens.height))
    # Where the lens model does not reach, nothing is known of the outline.
    if not np.isfinite(rays).all():
        rays = edge
    order = cv2.convexHull(rays.astype(np.float32), returnPoints=False).ravel().astype(int)
    corners = edge[order[_sharpest(rays[order])]]
    return Outline(corners / size, (np.minimum(corners, size - corners) <= _CUT_PIXELS).any(1))


def half_way_points(matte: NDArray, rim: NDArray) -> NDArray:
    """Where the matte falls through one half, between the subject's last pixels and their neighbours."""
    size, inside = np.array(matte.shape[::-1]), matte[rim[:, 1], rim[:, 0]].astype(float)
    points = []
    for step in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        beside = np.clip(rim + step, 0, size - 1)
        outside = matte[beside[:, 1], beside[:, 0]] * (beside != rim).any(1)
        falls = outside < 128
        share = (inside[falls] - 127.5) / (inside[falls] - outside[falls])
        points.append(rim[falls] + 0.5 + share[:, None] * step)
    return np.concatenate(points)


def _sharpest(polygon: NDArray) -> NDArray:
    """The indices of the corners that matter most to a convex polygon's area."""
    kept = np.arange(len(polygon))
    while len(kept) > _MAX_CORNERS:
        back, on = (np.roll(polygon[kept], shift, 0) - polygon[kept] for shift in (1, -1))
        kept = np.delete(kept, np.abs(back[:, 0] * on[:, 1] - back[:, 1] * on[:, 0]).argmin())
    return kept
