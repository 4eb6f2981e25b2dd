"""Real spherical harmonics up to degree 3, in the order and signs of 3DGS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.transforms import normalized

MAX_DEGREE = 3
DC = 0.28209479177387814
BAND_1 = 0.4886025119029199
BAND_2 = (1.0925484305920792, 0.31539156525252005, 0.5462742152960396)
BAND_3 = (0.5900435899266435, 2.890611442640554, 0.4570457994644658, 0.3731763325901154, 1.445305721320277)


def coefficient_count(degree: int) -> int:
    return (degree + 1) ** 2


def dc_from_colour(colours: NDArray) -> NDArray:
    return (colours - 0.5) / DC


def directional_terms(x: Any, y: Any, z: Any) -> tuple:
    """The 15 basis functions above DC at a unit direction. Plain arithmetic, so that kernels can inline it."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -BAND_1 * y,
        BAND_1 * z,
        -BAND_1 * x,
        BAND_2[0] * x * y,
        -BAND_2[0] * y * z,
        BAND_2[1] * (3.0 * zz - 1.0),
        -BAND_2[0] * x * z,
        BAND_2[2] * (xx - yy),
        -BAND_3[0] * y * (3.0 * xx - yy),
        BAND_3[1] * x * y * z,
        -BAND_3[2] * y * (5.0 * zz - 1.0),
        BAND_3[3] * z * (5.0 * zz - 3.0),
        -BAND_3[2] * x * (5.0 * zz - 1.0),
        BAND_3[4] * z * (xx - yy),
        -BAND_3[0] * x * (xx - 3.0 * yy),
    )


def basis(directions: NDArray) -> NDArray:
    """[..., 3] unit directions to [..., 16]."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.stack([np.full_like(x, DC), *directional_terms(x, y, z)], -1)


def rotation_matrices(rotations: NDArray, count: int) -> NDArray:
    """[..., 3, 3] rotations to the [..., count, count] matrices that rotate SH coefficients."""
    # A rotated harmonic is a linear combination of the others, so a fit at a few directions is exact.
    probes = normalized(np.random.default_rng(0).normal(size=(32, 3)))
    return np.linalg.pinv(basis(probes)[:, :count]) @ basis(probes @ rotations)[..., :count]
