"""The convex outline of a mask, with sub-pixel accuracy."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens

_MIN_RELATIVE_AREA = 0.02  # of the largest component
_MIN_AREA = 25
_BORDER_PIXELS = 2  # mask tools often leave the image's last row empty
_MAX_CORNERS = 96


@dataclass(frozen=True, eq=False)
class Outline:
    """In fractions of the image's width and height, so that it can be tried with any lens."""

    corners: NDArray  # [K, 2], in order round the subject
    on_border: NDArray  # [K]; on the image's border, where the subject may continue outside it


def boundary_pixels(matte: NDArray) -> list[NDArray]:
    """The outermost pixels of each connected component, in order, as [N, 2] columns and rows. Specks are left out."""
    contours = cv2.findContours((matte >= 128).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = [cv2.contourArea(contour) for contour in contours]
    min_area = max(_MIN_AREA, _MIN_RELATIVE_AREA * max(areas, default=0))
    return [contour[:, 0] for contour, area in zip(contours, areas, strict=True) if area >= min_area]


def outline_of(matte: NDArray, lens: Lens) -> Outline | None:
    """None if the mask is empty. Convex as `lens` sees it, since distortion bends straight lines."""
    if not (kept := boundary_pixels(matte)):
        return None
    size = np.array(matte.shape[::-1])
    edge = subpixel_edges(matte, np.concatenate(kept))
    rays = lens.unproject(edge / size * (lens.width, lens.height))
    # Outside the lens model's valid range, fall back to distorted pixels.
    if not np.isfinite(rays).all():
        rays = edge
    order = cv2.convexHull(rays.astype(np.float32), returnPoints=False).ravel().astype(int)
    corners = edge[order[_simplify(rays[order])]]
    return Outline(corners / size, (np.minimum(corners, size - corners) <= _BORDER_PIXELS).any(1))


def subpixel_edges(matte: NDArray, boundary: NDArray) -> NDArray:
    """Where the matte crosses one half, interpolated between the boundary pixels and their neighbours."""
    size, inside = np.array(matte.shape[::-1]), matte[boundary[:, 1], boundary[:, 0]].astype(float)
    points = []
    for step in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        beside = np.clip(boundary + step, 0, size - 1)
        outside = matte[beside[:, 1], beside[:, 0]] * (beside != boundary).any(1)
        falls = outside < 128
        fraction = (inside[falls] - 127.5) / (inside[falls] - outside[falls])
        points.append(boundary[falls] + 0.5 + fraction[:, None] * step)
    return np.concatenate(points)


def _simplify(polygon: NDArray) -> NDArray:
    """The indices of the corners that contribute most to a convex polygon's area (Visvalingam's method)."""
    kept = np.arange(len(polygon))
    while len(kept) > _MAX_CORNERS:
        back, on = (np.roll(polygon[kept], shift, 0) - polygon[kept] for shift in (1, -1))
        kept = np.delete(kept, np.abs(back[:, 0] * on[:, 1] - back[:, 1] * on[:, 0]).argmin())
    return kept
