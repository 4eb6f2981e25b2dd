"""Solves for every camera's turn at once, letting each patch of the subject move too.

Splats bend to suit the cameras on their side, so a camera that is only matched to them keeps its neighbours' error.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.sparse import coo_array

from volucap_gs.imaging.correction import pixel_motions
from volucap_gs.scene.camera import Camera

# A patch's evidence is the Gram matrix of these columns: the slopes by turn and by move, and the error.
_TURN, _MOVE, _ERROR, COLUMNS = slice(0, 3), slice(3, 6), 6, 7
_FIRST_SPREAD, _LEAST_SPREAD = np.radians(0.2), np.radians(0.005)
_LIKE_THE_REST = 4  # how many axes' worth of evidence it is that a camera is aimed as well as the others
_MEDIAN_OF_TWO_SQUARES, _MEDIAN_OF_THREE_SQUARES = 1.386, 2.366  # of standard normal values
_DOUBT = 4  # on the measured noise: a sheen or a lamp misleads neighbouring patches alike


def evidence(
    camera: Camera, places: NDArray, slopes: NDArray, errors: NDArray, patches: NDArray, count: int
) -> NDArray:
    """[count, 7, 7], from N pixels that show these places. `slopes` [N, 3, 2] are their colours' across and down."""
    lens, (pixels, depths) = camera.lens, camera.project(places)
    rays = (pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
    by_move = (camera.rotation[:2] - rays[:, :, None] * camera.rotation[2]) * np.array([[lens.fx], [lens.fy]])
    motions = np.concatenate([pixel_motions(lens, pixels), by_move / depths[:, None, None]], 2)
    rows = np.concatenate([slopes @ motions, errors[:, :, None]], 2)
    members = coo_array((np.ones(len(rows)), (patches, np.arange(len(rows)))), (count, len(rows)))
    return (members @ (rows.transpose(0, 2, 1) @ rows).reshape(-1, COLUMNS**2)).reshape(count, COLUMNS, COLUMNS)


def _inverse(normals: NDArray, damping: float) -> NDArray:
    traces = np.trace(normals, axis1=-2, axis2=-1)[..., None, None]
    return np.linalg.inv(normals + (damping * traces + 1e-9) * np.eye(3))


def lone_turns(grams: NDArray) -> NDArray:
    """[C, 3], from evidence [C, patches, 7, 7]: each camera's further turn if the subject stays as it is."""
    totals = grams.sum(1)
    return (_inverse(totals[:, _TURN, _TURN], 1e-4) @ totals[:, _TURN, _ERROR, None])[..., 0]


def _noise(grams: NDArray) -> float:
    """How much of the error one unknown explains by chance. Neighbouring pixels err alike, so it is measured."""
    is_seen = grams[..., _ERROR, _ERROR] > 0
    by_turns = np.einsum("cpij,cj->cpi", grams[..., _MOVE, _TURN], lone_turns(grams))
    seen, pulls = grams[is_seen], (grams[..., _MOVE, _ERROR] - by_turns)[is_seen]
    explained = np.einsum("ni,nij,nj->n", pulls, _inverse(seen[:, _MOVE, _MOVE], 1e-3), pulls)
    typical = np.quantile(explained, 0.5, weights=seen[:, _ERROR, _ERROR], method="inverted_cdf")
    return _DOUBT * float(typical) / _MEDIAN_OF_TWO_SQUARES + 1e-12


def joint_turns(grams: NDArray, turns: NDArray) -> NDArray:
    """[C, 3]: the whole turns, from evidence taken with `turns` applied.

    What the images leave open, such as the subject's exact place, goes to the calibration. That anchors the world.
    """
    if not grams.any():
        return turns
    totals, patches, noise = grams.sum(1), grams.sum(0), _noise(grams)
    links = grams[:, :, _TURN, _MOVE]
    shares = links @ _inverse(patches[:, _MOVE, _MOVE], 1e-6)
    through_patches = np.einsum("apij,bpkj->aibk", shares, links, optimize=True).reshape(turns.size, -1)
    normal = block_diag(*totals[:, _TURN, _TURN]) - through_patches
    pull = totals[:, _TURN, _ERROR] - np.einsum("cpij,pj->ci", shares, patches[:, _MOVE, _ERROR])
    pull, variances = pull.ravel() + normal @ turns.ravel(), np.full(len(turns), _FIRST_SPREAD**2)
    for _ in range(5):  # one knocked camera must not drag the world after it
        turns = np.linalg.solve(normal + np.diag(noise / variances.repeat(3)), pull).reshape(-1, 3)
        squares = np.square(turns).sum(1)
        usual = max(_LEAST_SPREAD**2, np.median(squares) / _MEDIAN_OF_THREE_SQUARES)
        variances = (_LIKE_THE_REST * usual + squares) / (_LIKE_THE_REST + 3)
    return turns
