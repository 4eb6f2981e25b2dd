"""Splats from any source, in the one form that kernels and packed formats expect."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.splats import Splats

_AS_GOOD_AS_INFINITE = 30


def is_finite(splats: Splats) -> NDArray:
    """[N] bool."""
    rows = (np.isfinite(array).all(tuple(range(1, array.ndim))) for array in vars(splats).values())
    return np.logical_and.reduce(list(rows))


def sanitized(splats: Splats) -> Splats:
    """Float64 means, float32 for the rest, and unit quaternions."""
    quats = splats.quats_wxyz.astype(np.float64)
    quats[~quats.any(1), 0] = 1
    quats /= np.linalg.norm(quats, axis=1, keepdims=True)
    rest = splats.log_scales, quats, splats.opacity_logits, splats.sh
    return Splats(np.ascontiguousarray(splats.means, np.float64), *(np.ascontiguousarray(a, np.float32) for a in rest))


def drawable(splats: Splats) -> Splats:
    """Editors write infinite logits for opacities of 0 and 1, and some trainers leave NaN rows that no viewer draws."""
    if is_finite(splats).all():
        return splats
    logits, log_scales = splats.opacity_logits.clip(-_AS_GOOD_AS_INFINITE, _AS_GOOD_AS_INFINITE), splats.log_scales
    fixed = replace(splats, opacity_logits=logits, log_scales=log_scales.clip(min=-_AS_GOOD_AS_INFINITE))
    return fixed.rows(is_finite(fixed))
