"""Each splat's steps: the less a splat shows, the coarser they are, so that every value adds about the same error."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from volucap_gs.codec.layout import LOOK_ONE, ROTATION_ONE, SHAPE_LEVEL
from volucap_gs.codec.probe import BLUR, LARGEST_LOG_SCALE, Effects
from volucap_gs.geometry.sh import DC
from volucap_gs.scene.splats import Splats

DEFAULT_QUALITY = 50.0
UNITS_A_PIXEL = 128
_DEFAULT_TOLERANCE = 0.004  # what one step may change an image by, as the root of the summed squares
_POINTS_TO_HALVE_STEPS = 15
# A splat that no probe saw, or that matches what is behind it, shows once its neighbours have been rounded.
_LEAST_EXPOSURE, _LEAST_CONTRAST = 0.03, 0.06
_SHAPE_CARE, _ROTATION_CARE = 1.2, 1.35  # their errors are not linear, and weigh more than their slopes say
# Beyond these steps a splat would be another splat.
_COARSEST_SHAPE, _COARSEST_SHIFT, _COARSEST_TURN, _COARSEST_COLOUR = 0.7, 2.7, 0.35, 1.0
_FINEST_LEVEL, _COARSEST_LEVEL = 1, 13
_LEVEL_SLACK = 1.5
_DROPPED_BELOW = 3  # squared tolerances: about where a splat's bits would do more good elsewhere


def tolerance_for(quality: float) -> float:
    return _DEFAULT_TOLERANCE * 2 ** ((DEFAULT_QUALITY - quality) / _POINTS_TO_HALVE_STEPS)


def worth(effects: Effects, tolerance: float) -> NDArray:
    """Below 1, a splat is better dropped than coded."""
    return (effects.cover + _LEAST_CONTRAST * effects.tint) / (_DROPPED_BELOW * tolerance**2)


def wanted_levels(splats: Splats, effects: Effects, pixel: float, tolerance: float) -> NDArray:
    """[N, 4] fractional levels of shape, position, rotation and colour."""
    log_pixels = np.minimum(np.sort(splats.log_scales, 1) - np.float32(math.log(pixel)), LARGEST_LOG_SCALE)
    thin, middle, long = (np.exp(2 * log_pixels) + np.float32(BLUR)).T  # variances, as drawn
    exposed = math.pi * np.sqrt(middle * long) * np.maximum(expit(splats.opacity_logits), 0.05) ** 2
    tint = effects.tint + _LEAST_EXPOSURE * exposed
    cover = effects.cover + _LEAST_CONTRAST * tint
    slope = effects.slope + _LEAST_CONTRAST * tint / middle
    pairs = (thin, middle), (middle, long), (thin, long)
    oblong = np.maximum(sum(one / other + other / one - 2 for one, other in pairs), 1e-6)  # turning a ball is free

    def step(squared_slope: NDArray, coarsest: NDArray | float) -> NDArray:
        return np.minimum(tolerance / np.sqrt(squared_slope), coarsest)

    steps = [
        LOOK_ONE * step(_SHAPE_CARE**2 * cover / 2, _COARSEST_SHAPE),
        UNITS_A_PIXEL * step(slope / 3, _COARSEST_SHIFT * np.sqrt(middle)),
        ROTATION_ONE * step(_ROTATION_CARE**2 * cover * oblong / 3, _COARSEST_TURN / np.sqrt(oblong.clip(0.01, 1))),
        LOOK_ONE * step(tint * DC**2, _COARSEST_COLOUR),
    ]
    return np.log2(np.stack(steps, 1)).clip(_FINEST_LEVEL, _COARSEST_LEVEL)


def level_codes(wanted: NDArray, held_codes: NDArray | None = None) -> NDArray:
    """A splat keeps the levels that it has until one is well off, as each change costs bits."""
    levels = np.rint(wanted).astype(np.int16)
    if held_codes is not None:
        held = held_codes.copy()
        held[:, SHAPE_LEVEL + 1 :] += held[:, SHAPE_LEVEL, None]
        levels = np.where((np.abs(wanted - held) > _LEVEL_SLACK).any(1, keepdims=True), levels, held)
    levels[:, SHAPE_LEVEL + 1 :] -= levels[:, SHAPE_LEVEL, None]
    return levels
