"""Robust triangulation: RANSAC over pairs of rays, then reweighted least squares."""

import numpy as np
from numpy.typing import NDArray

MIN_SCORE = 0.5
_SAME_BODY, _MIN_AGREEMENT = 2.5, 0.5  # in tolerances, and of a view's points
_MIN_SINE = 0.15  # of the angle between a pair: a stereo pair's rays alone give no depth


def _intersections(across: NDArray, origins: NDArray, weights: NDArray) -> NDArray:
    """`across` is [points, views, 3, 3], `origins` [views, 3] and `weights` [points, ..., views]."""
    systems = np.einsum("p...v,pvab->p...ab", weights, across) + 1e-9 * np.eye(3)
    sides = np.einsum("p...v,pva->p...a", weights, np.einsum("pvab,vb->pva", across, origins))
    return np.linalg.solve(systems, sides[..., None])[..., 0]


def triangulate(origins: NDArray, directions: NDArray, scores: NDArray, tolerance: float) -> tuple[NDArray, NDArray]:
    """From [points, views, 3] unit directions. Returns each point, or NaN, and its confidence from 0 to 1."""
    count, views = scores.shape
    if views < 2:
        return np.full((count, 3), np.nan), np.zeros(count)
    across, scores = np.eye(3) - directions[..., None] * directions[..., None, :], scores * (scores > MIN_SCORE)

    def distances(points: NDArray) -> NDArray:
        """Of [points, trials, 3] from each ray, in tolerances."""
        return np.linalg.norm(np.cross(points[:, :, None] - origins, directions[:, None]), axis=3) / tolerance

    firsts, seconds = np.triu_indices(views, 1)
    pairs = np.broadcast_to(np.eye(views)[firsts] + np.eye(views)[seconds], (count, len(firsts), views))
    trials = _intersections(across, origins, pairs)
    support = (1 - (errors := distances(trials)) ** 2).clip(0)
    is_usable = np.linalg.norm(np.cross(directions[:, firsts], directions[:, seconds]), axis=2) > _MIN_SINE
    is_usable &= scores[:, firsts] * scores[:, seconds] > 0
    # The pair that explains most of the points says which views show this body, and not another or its mirror image.
    agrees = errors[:, ((support * scores[:, None]).sum(2) * is_usable).sum(0).argmax()] < _SAME_BODY
    scores = scores * ((agrees * scores).sum(0) > _MIN_AGREEMENT * scores.sum(0))
    is_usable &= scores[:, firsts] * scores[:, seconds] > 0
    points = trials[np.arange(count), ((support * scores[:, None]).sum(2) * is_usable).argmax(1)]
    for _ in range(3):
        errors = distances(points[:, None])[:, 0]
        points = _intersections(across, origins, scores * (errors < 1.5) / (1 + 4 * errors**2))
    inliers = scores * (distances(points[:, None])[:, 0] < 1)
    is_found = is_usable.any(1) & (np.count_nonzero(inliers, axis=1) >= (2 if views < 8 else 3))
    confidence = np.minimum(1, inliers.sum(1) / max(3, views / 2)) * is_found
    return np.where(is_found[:, None], points, np.nan), confidence
