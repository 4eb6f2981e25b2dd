"""Cameras and crop windows that frame the subject."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import look_at, transform_points
from volucap_gs.imaging.undistort import box_in_pixels, coverage
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import Rect
from volucap_gs.scene.viewpoint import UP, bearing

_OUTLIER_FRACTION = 0.001  # of the points may lie outside the frame, on each side
_MARGIN = 0.06
_DISTANCE = 1.9  # in the subject's longest side; about where a rig's cameras stand


def _extent(points: NDArray) -> NDArray:
    return np.quantile(points, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0)


def facing_angle(positions: NDArray) -> float:
    """The azimuth in degrees that a standing person faces, from how their feet extend in front of their shins."""
    low, high = _extent(positions)[:, 1]
    heights = (positions[:, 1] - low) / max(high - low, 1e-9)
    feet, shins = positions[heights < 0.06], positions[(heights > 0.09) & (heights < 0.15)]
    if not len(feet) or not len(shins):
        return 0.0
    _, nearest = KDTree(shins[:, ::2]).query(feet[:, ::2])
    across, _, ahead = (feet - shins[nearest]).mean(0)
    return math.degrees(math.atan2(across, ahead))


def orbit_cameras(positions: NDArray, angles: list[float], elevation: float, height: int) -> list[Camera]:
    """3:4 portrait cameras with one lens, which frames the subject from every angle. Angles are in degrees."""
    size, (low, high) = (height * 3 // 4, height), _extent(positions)
    centre, distance = (low + high) / 2, _DISTANCE * max((high - low).max(), 1e-6)
    poses = [look_at(centre + distance * bearing(angle, elevation), centre, UP) for angle in angles]
    seen = (transform_points(pose, positions) for pose in poses)
    corners = np.vstack([_extent(local[:, :2] / local[:, 2:]) for local in seen])
    first, last = corners.min(0), corners.max(0)
    focal = float((np.array(size) / np.maximum(last - first, 1e-6)).min()) / (1 + 2 * _MARGIN)
    cx, cy = np.array(size) / 2 - focal * (first + last) / 2
    return [Camera("", Lens(*size, focal, focal, cx, cy), pose) for pose in poses]


def crop_window(positions: NDArray, camera: Camera, long_side: int, with_window: Lens | None = None) -> Lens | None:
    """The window of the undistorted image that contains these points and `with_window`; None if it is empty."""
    pinhole = camera.lens.capped(long_side).without_distortion()
    pixels, depths = camera.with_lens(pinhole).project(positions)
    boxes: list[Rect] = []
    if (depths > 0).any():
        first, last = _extent(pixels[depths > 0])
        margin = _MARGIN * (last - first).max() + 4
        boxes.append((*(first - margin), *(last + margin)))
    if with_window and with_window.width:
        x, y = pinhole.cx - with_window.cx, pinhole.cy - with_window.cy
        boxes.append((x, y, x + with_window.width, y + with_window.height))
    if not boxes:
        return None
    seen = box_in_pixels(coverage(camera.lens).inner, pinhole)
    left, top = np.ceil(np.maximum(np.min(boxes, 0)[:2], seen[:2])).astype(int).tolist()
    right, bottom = np.floor(np.minimum(np.max(boxes, 0)[2:], seen[2:])).astype(int).tolist()
    return pinhole.cropped(left, top, right - left, bottom - top) if min(right - left, bottom - top) >= 8 else None
