"""Checks that all calibration readers share: size limits, and valid poses and intrinsics."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.lens import Lens
from volucap_gs.scene.camera import Camera

MAX_FILE_MB = 64
MAX_MODEL_FILE_MB = 2000  # a COLMAP model also holds its points and their observations
MAX_CAMERAS = 5000
MAX_MEGAPIXELS = 300
MAX_DISTANCE = 1e12  # the Earth's radius is 6e9 millimetres

# Wide enough for matrices printed to four decimals, far too narrow for a scale or a shear.
ROTATION_TOLERANCE = 1e-3
OPENCV_ORDER = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_NON_PERSPECTIVE = re.compile(r"fish.?eye|equi|spher|omni|kannala|panoram", re.IGNORECASE)


class BadValue(Exception):
    """What is wrong with a camera, as the rest of a sentence; the reader adds the file, the camera and the remedy."""


def check_file_size(path: Path, limit_mb: int = MAX_FILE_MB) -> None:
    if (size := path.stat().st_size / 1e6) > limit_mb:
        raise UserError(f"{path} is {size:,.0f} MB, over the limit of {limit_mb:,} MB: export the cameras alone.")


def check_camera_count(path: Path, count: int) -> None:
    if count > MAX_CAMERAS:
        raise UserError(f"{path} holds {count:,} cameras, over the limit of {MAX_CAMERAS:,}: export one frame's alone.")


def check_cameras(path: Path, cameras: Sequence[Camera]) -> None:
    names = Counter(camera.name for camera in cameras)
    if any(not name.strip() for name in names):
        raise UserError(f"{path} has a camera without a name: name each camera after its folder.")
    if repeated := [name for name, count in names.items() if count > 1]:
        raise UserError(f"{path} gives several cameras one name ({listed(repeated)}): name each after its folder.")
    for camera in cameras:
        if camera.lens.width * camera.lens.height > MAX_MEGAPIXELS * 10**6:
            raise UserError(
                f"{path} gives {camera.name} an image of {camera.lens.width}x{camera.lens.height}, over the limit of "
                f"{MAX_MEGAPIXELS} megapixels: correct its size."
            )
        if not np.abs(camera.cam_from_world).max() < MAX_DISTANCE:
            raise UserError(f"{path} puts {camera.name} impossibly far away: correct its position, or leave it out.")


def finite_numbers(what: str, value: object, *counts: int) -> NDArray:
    """A number, its text, or nested lists of either, flattened."""
    try:
        found = np.array(value, np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        found = np.array([np.nan])
    if not np.isfinite(found).all():
        raise BadValue(f"has {value!r:.80} as its {what}, which is not made of finite numbers with decimal points")
    if len(found) not in counts:
        raise BadValue(f"has {len(found)} numbers as its {what} instead of {' or '.join(map(str, counts))}")
    return found


def nearest_rotation(matrix: NDArray) -> NDArray:
    """Orthonormalizes a rounded matrix, since a pose is inverted by transposing it."""
    left, singular_values, right = np.linalg.svd(matrix)
    if np.abs(singular_values - 1).max() > ROTATION_TOLERANCE or np.linalg.det(matrix) < 0:
        raise BadValue("is not rigid (it scales, shears or mirrors)")
    return left @ right


def split_pose(values: NDArray) -> tuple[NDArray, NDArray]:
    """The rotation and the last column of a 3x4 or 4x4 matrix."""
    matrix = values.reshape(-1, 4)
    if not np.allclose(matrix[3:], (0, 0, 0, 1), atol=1e-6):
        raise BadValue("is not rigid (its last row is not 0 0 0 1)")
    return nearest_rotation(matrix[:3, :3]), matrix[:3, 3]


def split_intrinsics(values: NDArray) -> tuple[float, float, float, float, float]:
    """fx, fy, cx, cy and skew of a 3x3 camera matrix."""
    fx, skew, cx, below, fy, cy, *last = values.tolist()
    if not np.allclose([below, *last], (0, 0, 0, 1), atol=1e-6):
        raise BadValue("has a camera matrix that is not fx skew cx, 0 fy cy, 0 0 1")
    return fx, fy, cx, cy, skew


def pixel_size(width: float, height: float) -> tuple[int, int]:
    if min(width, height) < 1 or width % 1 or height % 1:
        raise BadValue(f"is {width:g} by {height:g}, which is not a size in pixels")
    return int(width), int(height)


def opencv_lens(size: tuple[int, int], intrinsics: Sequence[float], terms: dict[str, float]) -> Lens:
    """`intrinsics` are fx, fy, cx, cy and perhaps skew, with a corner origin; `terms` have OpenCV's names."""
    fx, fy, cx, cy, skew = (*map(float, intrinsics), 0.0)[:5]
    if min(fx, fy) <= 0:
        raise BadValue("has no positive focal length")
    k1, k2, p1, p2, k3, k4, k5, k6 = (float(terms.get(name, 0)) for name in OPENCV_ORDER)
    return Lens(*size, fx, fy, cx, cy, skew, trim_zeros(k1, k2, k3), trim_zeros(k4, k5, k6), (p1, p2))


def trim_zeros(*terms: float) -> tuple[float, ...]:
    """Without trailing zeros, so that equal lenses compare equal."""
    return terms[: max((index + 1 for index, term in enumerate(terms) if term), default=0)]


def require_perspective(path: Path, name: str, model: str) -> None:
    """Fisheye models use the perspective model's coefficient names for other formulas."""
    if _NON_PERSPECTIVE.search(model):
        raise UserError(
            f"{path} gives {name} the lens model {model}, which is not supported: "
            "undistort its images and calibration to a perspective camera, or leave it out."
        )
