"""Quaternions, always wxyz."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import normalized


def product_terms(a: Any, b: Any) -> tuple:
    """The components of `a * b`, from those of each. Plain arithmetic, so that arrays and tensors can both use it."""
    aw, ax, ay, az = a
    bw, bx, by, bz = b
    return (
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    )


def rotation_terms(w: Any, x: Any, y: Any, z: Any) -> tuple:
    """The nine entries, row by row, of a unit quaternion's matrix."""
    return (
        1.0 - 2.0 * (y * y + z * z),
        2.0 * (x * y - w * z),
        2.0 * (x * z + w * y),
        2.0 * (x * y + w * z),
        1.0 - 2.0 * (x * x + z * z),
        2.0 * (y * z - w * x),
        2.0 * (x * z - w * y),
        2.0 * (y * z + w * x),
        1.0 - 2.0 * (x * x + y * y),
    )


def multiply(a: NDArray, b: NDArray) -> NDArray:
    """The rotation `b`, then `a`."""
    return np.stack(product_terms(np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)), -1)


def nlerp(a: NDArray, b: NDArray, weight: float) -> NDArray:
    """From unit quaternions `a` towards `b`, the short way round."""
    signs = np.copysign(1, (a * b).sum(-1, keepdims=True))
    return normalized(a + weight * (signs * b - a))


def from_matrix(rotation: NDArray) -> NDArray:
    return Rotation.from_matrix(rotation).as_quat(scalar_first=True)
