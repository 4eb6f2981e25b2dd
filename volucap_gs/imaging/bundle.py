"""Photometric bundle adjustment of the cameras' rotations, with a free translation for each patch of the subject.

Splats deform to fit the cameras near them, so a camera that is only aligned to the splats keeps its neighbours' error.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import coo_array

from volucap_gs.imaging.correction import rotation_jacobian
from volucap_gs.scene.camera import Camera

# A patch's normal equations are the Gram matrix of these columns: the Jacobian by rotation and by translation, and
# the residual.
_ROTATION, _TRANSLATION, _RESIDUAL, COLUMNS = slice(0, 3), slice(3, 6), 6, 7
_INITIAL_SIGMA, _MIN_SIGMA = np.radians(0.2), np.radians(0.005)
_PRIOR_DOF = 4  # of the Student's t prior: each camera is aimed about as well as the others
_CHI2_MEDIAN_2, _CHI2_MEDIAN_3 = 1.386, 2.366  # for 2 and 3 degrees of freedom
_NOISE_INFLATION = 4  # a highlight or a lamp biases neighbouring patches alike


def normal_equations(
    camera: Camera, points: NDArray, gradients: NDArray, errors: NDArray, patches: NDArray, count: int
) -> NDArray:
    """[count, 7, 7] Gram matrices, from N pixels that show these points. `gradients` [N, 3, 2] are image gradients."""
    lens, (pixels, depths) = camera.lens, camera.project(points)
    rays = (pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
    by_translation = (camera.rotation[:2] - rays[:, :, None] * camera.rotation[2]) * np.array([[lens.fx], [lens.fy]])
    jacobian = np.concatenate([rotation_jacobian(lens, pixels), by_translation / depths[:, None, None]], 2)
    rows = np.concatenate([gradients @ jacobian, errors[:, :, None]], 2)
    members = coo_array((np.ones(len(rows)), (patches, np.arange(len(rows)))), (count, len(rows)))
    return (members @ (rows.transpose(0, 2, 1) @ rows).reshape(-1, COLUMNS**2)).reshape(count, COLUMNS, COLUMNS)


def _inverse(normals: NDArray, damping: float) -> NDArray:
    traces = np.trace(normals, axis1=-2, axis2=-1)[..., None, None]
    return np.linalg.inv(normals + (damping * traces + 1e-9) * np.eye(3))


def independent_rotations(grams: NDArray) -> NDArray:
    """[C, 3], from Gram matrices [C, patches, 7, 7]: each camera's rotation update with the subject held fixed."""
    totals = grams.sum(1)
    return (_inverse(totals[:, _ROTATION, _ROTATION], 1e-4) @ totals[:, _ROTATION, _RESIDUAL, None])[..., 0]


def _noise(grams: NDArray) -> float:
    """The residual that one unknown explains by chance. It is measured, since neighbouring pixels are correlated."""
    is_seen = grams[..., _RESIDUAL, _RESIDUAL] > 0
    by_rotations = np.einsum("cpij,cj->cpi", grams[..., _TRANSLATION, _ROTATION], independent_rotations(grams))
    seen, rhs = grams[is_seen], (grams[..., _TRANSLATION, _RESIDUAL] - by_rotations)[is_seen]
    explained = np.einsum("ni,nij,nj->n", rhs, _inverse(seen[:, _TRANSLATION, _TRANSLATION], 1e-3), rhs)
    typical = np.quantile(explained, 0.5, weights=seen[:, _RESIDUAL, _RESIDUAL], method="inverted_cdf")
    return _NOISE_INFLATION * float(typical) / _CHI2_MEDIAN_2 + 1e-12


def joint_rotations(grams: NDArray, rotations: NDArray) -> NDArray:
    """[C, 3]: the total rotations, from Gram matrices taken with `rotations` applied. Patches go by Schur complement.

    The prior keeps what the images leave open, such as the subject's exact position, as calibrated.
    """
    if not grams.any():
        return rotations
    totals, patches, noise = grams.sum(1), grams.sum(0), _noise(grams)
    couplings = grams[:, :, _ROTATION, _TRANSLATION]
    reduced = couplings @ _inverse(patches[:, _TRANSLATION, _TRANSLATION], 1e-6)
    through_patches = np.einsum("apij,bpkj->aibk", reduced, couplings, optimize=True).reshape(rotations.size, -1)
    normal = block_diag(*totals[:, _ROTATION, _ROTATION]) - through_patches
    rhs = totals[:, _ROTATION, _RESIDUAL] - np.einsum("cpij,pj->ci", reduced, patches[:, _TRANSLATION, _RESIDUAL])
    rhs, variances = rhs.ravel() + normal @ rotations.ravel(), np.full(len(rotations), _INITIAL_SIGMA**2)
    for _ in range(5):  # reweighted, so that one knocked camera does not bias the others
        rotations = np.linalg.solve(normal + np.diag(noise / variances.repeat(3)), rhs).reshape(-1, 3)
        squares = np.square(rotations).sum(1)
        typical = max(_MIN_SIGMA**2, np.median(squares) / _CHI2_MEDIAN_3)
        variances = (_PRIOR_DOF * typical + squares) / (_PRIOR_DOF + 3)
    return rotations
