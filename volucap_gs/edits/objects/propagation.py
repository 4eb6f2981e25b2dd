"""Carries an object's label from one frame to the next: by id, and where there is none, by position and colour."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats

# Log odds.
KNOWN, _GUESSED = 1.0, 0.5
# In voxels.
_REACH, _MAX_SPEED, _COLOUR_DISTANCE, _MAX_RESIDUAL = 5, 20, 6, 2
_MIN_FOUND = 0.3  # of the object's splats
_SAMPLE, _ICP_ROUNDS = 400, 6


def _features(splats: Splats, voxel_size: float, colour_distance: float) -> NDArray:
    return np.hstack([splats.means / voxel_size, colour_distance * splats.base_colours])


def _shift(before: Splats, now: Splats, guess: NDArray, voxel_size: float) -> NDArray | None:
    """How far the object has moved, by ICP; None if it is not there. Colour leads at first, as it reaches further."""
    before = before.rows(before.opacity_logits >= np.median(before.opacity_logits))
    before, reach = before.rows(slice(None, None, 1 + len(before) // _SAMPLE)), _MAX_SPEED * voxel_size
    now = now.rows(((now.means > before.means.min(0) - reach) & (now.means < before.means.max(0) + reach)).all(1))
    if not len(now):
        return None
    shift, distances = guess / voxel_size, np.zeros(0)
    for colour_distance in _COLOUR_DISTANCE * np.array([8, 3, 1]):
        tree, points = (
            cKDTree(_features(now, voxel_size, colour_distance)),
            _features(before, voxel_size, colour_distance),
        )
        for _ in range(_ICP_ROUNDS):
            distances, nearest = tree.query(points + np.pad(shift, (0, 3)))
            shift = (tree.data[nearest] - points)[:, :3].mean(0)
    return shift * voxel_size if np.quantile(distances, 0.75) < _MAX_RESIDUAL else None


def _guessed(examples: NDArray, is_object: NDArray, wanted: NDArray) -> NDArray:
    """From the nearest example, for those that are within reach of the object."""
    odds, own = np.full(len(wanted), -_GUESSED), examples[is_object, :3]
    if len(own):
        low, high = own.min(0) - _REACH, own.max(0) + _REACH
        is_near, is_used = (((each[:, :3] > low) & (each[:, :3] < high)).all(1) for each in (wanted, examples))
        nearest = np.flatnonzero(is_used)[cKDTree(examples[is_used]).query(wanted[is_near], workers=-1)[1]]
        is_within_reach = np.linalg.norm(examples[nearest, :3] - wanted[is_near, :3], axis=1) < _REACH
        odds[np.flatnonzero(is_near)[is_object[nearest] & is_within_reach]] = _GUESSED
    return odds


def propagate(
    before: SplatFrame, was_object: NDArray, now: SplatFrame, velocity: NDArray, voxel_size: float
) -> NDArray:
    """The log odds that each splat of `now` is the object's."""
    odds, count = np.full(len(now.splats), -KNOWN), np.count_nonzero(was_object)
    if not (count and len(odds)):
        return odds
    rows = np.full(len(odds), -1) if before.ids is None or now.ids is None else rows_of(now.ids, before.ids)
    is_new, features = rows < 0, _features(now.splats, voxel_size, _COLOUR_DISTANCE)
    is_object = was_object[rows] & ~is_new
    odds[is_object] = KNOWN
    examples, labels = features[~is_new], is_object[~is_new]
    if is_object.sum() < _MIN_FOUND * count and is_new.any():
        shift = _shift(before.splats.rows(was_object), now.splats.rows(is_new | is_object), velocity, voxel_size)
        if shift is not None:
            examples, labels = _features(before.splats, voxel_size, _COLOUR_DISTANCE), was_object
            examples[was_object, :3] += shift / voxel_size
    odds[is_new] = _guessed(examples, labels, features[is_new])
    return odds
