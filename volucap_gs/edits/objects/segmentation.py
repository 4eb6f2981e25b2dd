"""Tells an object's splats from those that it touches: a conditional random field over colour and neighbours."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree
from scipy.special import expit

from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.splats import Splats

_BINS = 6, 32, 32
_NEIGHBOURS, _ITERATIONS = 10, 8
_MAX_COLOUR_ODDS, _COUPLING = 3.0, 2.0  # as log odds
_COLOUR_SIGMA, _SURROUNDINGS = 0.2, 0.6
_RARE = 2e-5  # of a histogram: rarer colours say nothing


def _colour_bins(splats: Splats) -> NDArray:
    """By brightness and chromaticity, so that shading changes little."""
    red, green, blue = splats.base_colours.T
    brightness = (red + green + blue) / 3
    chroma = np.stack([red - green, blue - (red + green) / 2]) / (brightness + 0.15)
    places = np.vstack([brightness, 0.5 + chroma / 4]).T * _BINS
    return np.ravel_multi_index(tuple(places.astype(int).T), _BINS, mode="clip")


def _histogram(splats: Splats) -> NDArray:
    counts = np.bincount(_colour_bins(splats), expit(splats.opacity_logits), np.prod(_BINS)).reshape(_BINS)
    return gaussian_filter(counts / max(counts.sum(), 1e-30), 0.7, mode="nearest").ravel() + _RARE


class ColourModel:
    """The object's colours and those of the rest, in the frame that it is followed from."""

    def __init__(self, splats: Splats, is_object: NDArray) -> None:
        self._own, self._rest = _histogram(splats.rows(is_object)), _histogram(splats.rows(~is_object))

    def log_odds(self, splats: Splats, surroundings: Splats) -> NDArray:
        """What the object touches now matters more than the rest does: a hand is a small part of a person."""
        others = _SURROUNDINGS * _histogram(surroundings) + (1 - _SURROUNDINGS) * self._rest
        return np.log(self._own / others).clip(-_MAX_COLOUR_ODDS, _MAX_COLOUR_ODDS)[_colour_bins(splats)]


def segment(splats: Splats, prior: NDArray, colours: ColourModel, voxel_size: float) -> NDArray:
    """Which splats are the object's. `prior` is log odds, and decides alone wherever the object touches nothing."""
    is_object, voxels = prior > 0, Voxels(splats.means, voxel_size)
    if is_object.all() or not is_object.any():
        return is_object
    is_contested = voxels.near(is_object) & voxels.near(~is_object)
    if not is_contested.any():
        return is_object
    rows = np.flatnonzero(voxels.near(is_contested))
    local, is_free = splats.rows(rows), is_contested[rows]
    opacities, base = expit(local.opacity_logits), local.base_colours
    # A faint splat's colour is barely constrained by the photographs.
    unary = prior[rows] + colours.log_odds(local, local.rows(~is_object[rows])) * np.minimum(1, 0.3 + 2 * opacities)
    distances, nearest = cKDTree(local.means).query(local.means, range(2, 2 + min(_NEIGHBOURS, len(rows) - 1)))
    contrast = np.square(base[nearest] - base[:, None]).sum(2) / (2 * _COLOUR_SIGMA**2)
    weights = (0.2 + np.exp(-contrast)) * np.exp(-np.square(distances / voxel_size)) * (0.2 + opacities[nearest])
    weights *= _COUPLING / (weights.sum(1, keepdims=True) + 0.1)
    beliefs = np.where(is_free, np.tanh(unary / 2), np.sign(prior[rows]))
    for _ in range(_ITERATIONS):  # mean field
        beliefs[is_free] = np.tanh((unary + (weights * beliefs[nearest]).sum(1)) / 2)[is_free]
    is_object[rows] = beliefs > 0
    return is_object
