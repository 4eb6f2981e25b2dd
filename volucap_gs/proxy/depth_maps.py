"""What an orthographic camera sees of some splats, from in front and from behind."""

import math
from typing import NamedTuple

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.probe import OrthoCamera, project
from volucap_gs.codec.probe_blend import BLUR, DEPTH, OPACITY, XX, XY, YY, X, Y
from volucap_gs.scene.splats import Splats

_SOLID_ALPHA = 0.5
_MIN_SURFACE_ALPHA = 0.1
_MAX_RADIUS = 24  # pixels


class DepthMaps(NamedTuple):
    """All in the camera's pixels."""

    camera: OrthoCamera
    outline: NDArray  # the signed distance to the silhouette's edge, negative inside
    front: NDArray
    back: NDArray


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _accumulate(projected: NDArray, transmittance: NDArray, front: NDArray, back: NDArray) -> None:
    """None of the three depends on the splats' order."""
    for splat in projected:
        xx, xy, yy = splat[XX], splat[XY], splat[YY]
        inverse = 1 / max(xx * yy - xy * xy, BLUR * BLUR)
        # The blur must add no opacity, or splats far under a pixel would fatten the silhouette.
        opacity = splat[OPACITY] * math.sqrt(max((xx - BLUR) * (yy - BLUR) - xy * xy, 0) * inverse)
        reach = math.sqrt(2 * math.log(max(100 * opacity, 1)))
        across, down = min(reach * math.sqrt(xx), _MAX_RADIUS), min(reach * math.sqrt(yy), _MAX_RADIUS)
        for y in range(max(math.ceil(splat[Y] - down), 0), min(math.floor(splat[Y] + down) + 1, front.shape[0])):
            for x in range(
                max(math.ceil(splat[X] - across), 0), min(math.floor(splat[X] + across) + 1, front.shape[1])
            ):
                dx, dy = x - splat[X], y - splat[Y]
                falloff = math.exp(np.float32(inverse * (xy * dx * dy - (yy * dx * dx + xx * dy * dy) / 2)))
                transmittance[y, x] *= 1 - opacity * falloff
                if splat[OPACITY] * falloff > _MIN_SURFACE_ALPHA:
                    front[y, x], back[y, x] = min(front[y, x], splat[DEPTH]), max(back[y, x], splat[DEPTH])


def depth_maps(splats: Splats, forward: NDArray, pixel: float) -> DepthMaps:
    camera = OrthoCamera.around(splats, forward, pixel)
    transmittance, front, back = (np.full(camera.shape, start, np.float32) for start in (1, 1e9, -1e9))
    _accumulate(project(splats, camera), transmittance, front, back)
    inside = (transmittance < 1 - _SOLID_ALPHA).astype(np.uint8)
    inwards, outwards = (cv2.distanceTransform(each, cv2.DIST_L2, cv2.DIST_MASK_5) for each in (inside, 1 - inside))
    # One view that sees through a pinhole would otherwise drill through the body.
    kernel = np.ones((3, 3), np.uint8)
    cv2.erode(front, kernel, front)
    cv2.dilate(back, kernel, back)
    front[front > back], back[back < -1e8] = -1e9, 1e9
    return DepthMaps(camera, np.where(inside, 0.5 - inwards, outwards - 0.5), front, back)
