"""The edges of a frame's masks, as planes that touch the performers."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from volucap_gs.geometry.transforms import normalized
from volucap_gs.masks.matte import Matte, resize_to
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import MATTE_THRESHOLD

_PIXELS_A_METRE = 300
_SPACING, _SMOOTHING = 0.025, 0.008  # metres
_BORDER = 3  # pixels


class Contours(NamedTuple):
    """Each row is a ray that grazes a silhouette. A camera's rows are together."""

    origins: NDArray  # [views, 3]
    ends: NDArray  # [views]: the row after each view's last
    directions: NDArray  # [N, 3]
    normals: NDArray  # [N, 3], outwards

    @classmethod
    def of(cls, cameras: Sequence[Camera], rays: Sequence[tuple[NDArray, NDArray]]) -> "Contours":
        directions, normals = (
            np.concatenate([np.zeros((0, 3)), *(each[k] for each in rays)], dtype="f4") for k in (0, 1)
        )
        origins = np.array([camera.centre for camera in cameras]).reshape(-1, 3)
        return cls(origins, np.cumsum([len(each[0]) for each in rays], dtype=np.int64), directions, normals)


class SmallMask(NamedTuple):
    camera: Camera  # with a lens of the mask's size
    levels: NDArray
    unknown: NDArray | None
    pixels_a_metre: float

    @classmethod
    def of(cls, camera: Camera, matte: Matte, focus: NDArray) -> "SmallMask":
        lens = camera.lens
        pixels_a_metre = lens.fx / float(np.linalg.norm(camera.centre - focus))
        shrink = 2 ** max(0, round(np.log2(pixels_a_metre / _PIXELS_A_METRE)))
        shape = lens.height // shrink, lens.width // shrink
        unknown = None if matte.unknown is None else resize_to(matte.unknown, shape)
        small = camera.with_lens(lens.resized(*shape[::-1]))
        return cls(small, resize_to(matte.levels(), shape), unknown, pixels_a_metre / shrink)


def contour_rays(mask: SmallMask) -> tuple[NDArray, NDArray]:
    """Directions and normals. The image's border, and what a repair has left unknown, are no edges."""
    solid, step = (mask.levels >= MATTE_THRESHOLD).view(np.uint8), max(2, round(_SPACING * mask.pixels_a_metre))
    places, tangents = [np.zeros((0, 2))], [np.zeros((0, 2))]
    for contour in cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) > 4 * step:
            sigma, pixels = max(1.5, _SMOOTHING * mask.pixels_a_metre), contour[:, 0] + 0.5
            places.append(gaussian_filter1d(pixels, sigma / 2, 0, mode="wrap")[::step])
            tangents.append(normalized(gaussian_filter1d(pixels, sigma, 0, order=1, mode="wrap")[::step]))
    # OpenCV follows the centres of the last solid pixels, with the subject on its left.
    outwards = np.concatenate(tangents) @ np.array([[0, 1], [-1, 0]])
    edges = np.concatenate(places) + 0.5 * outwards
    is_kept = ((edges > _BORDER) & (edges < np.array(solid.shape[::-1]) - _BORDER)).all(1)
    if mask.unknown is not None:
        is_kept[is_kept] = ~mask.unknown[tuple(edges[is_kept, ::-1].astype(int).T)].astype(bool)
    directions, beyond = (mask.camera.directions(each[is_kept]) for each in (edges, edges + outwards))
    normals = normalized(beyond - directions * (beyond * directions).sum(1, keepdims=True))
    is_finite = np.isfinite(normals[:, 0])
    return directions[is_finite], normals[is_finite]
