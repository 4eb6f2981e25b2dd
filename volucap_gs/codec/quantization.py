"""Each splat's quantization steps: coarser where it shows less, so that every value adds about the same error."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from volucap_gs.codec.layout import ATTR_ONE, ROTATION_ONE, SHAPE_LEVEL
from volucap_gs.codec.probe import BLUR, MAX_LOG_SCALE, Sensitivity
from volucap_gs.geometry.sh import DC
from volucap_gs.scene.splats import Splats

DEFAULT_QUALITY = 50.0
UNITS_PER_PIXEL = 128
_DEFAULT_TOLERANCE = 0.00375  # the image error allowed for one step, as the root of the summed squares
_POINTS_TO_HALVE_STEPS = 15
# Floors: a splat that is hidden, or matches what is behind it, may show once its neighbours are quantized.
_MIN_EXPOSURE, _MIN_CONTRAST = 0.012, 0.025
_FLOOR_EXPONENT = 0.4  # the floors rise with the quality: a file for editing also keeps what is hidden today
_SHAPE_WEIGHT, _ROTATION_WEIGHT = 1.2, 1.35  # these errors are nonlinear, so their gradients understate them
# Upper limits on the steps, beyond which a splat no longer resembles its source.
_COARSEST_SHAPE, _COARSEST_POSITION, _COARSEST_ROTATION, _COARSEST_COLOUR = 0.7, 2.7, 0.35, 1.0
_FINEST_LEVEL, _COARSEST_LEVEL = 1, 13
_LEVEL_HYSTERESIS = 1.5
_KEPT_CONTRAST = 0.06  # the floor when deciding to drop a splat, which is a larger error than any step
_DROPPED_BELOW = 3  # squared tolerances: about where a splat's bits would do more good elsewhere


def tolerance_for(quality: float) -> float:
    return _DEFAULT_TOLERANCE * 2 ** ((DEFAULT_QUALITY - quality) / _POINTS_TO_HALVE_STEPS)


def _floors(tolerance: float) -> tuple[float, float]:
    gain = max(1, _DEFAULT_TOLERANCE / tolerance) ** _FLOOR_EXPONENT
    return gain * _MIN_EXPOSURE, gain * _MIN_CONTRAST


def keep_score(sensitivity: Sensitivity, tolerance: float) -> NDArray:
    """Below 1, a splat is better dropped than coded."""
    return (sensitivity.opacity + _KEPT_CONTRAST * sensitivity.colour) / (_DROPPED_BELOW * tolerance**2)


def target_levels(splats: Splats, sensitivity: Sensitivity, pixel: float, tolerance: float) -> NDArray:
    """[N, 4] fractional levels of shape, position, rotation and colour."""
    log_pixels = np.minimum(np.sort(splats.log_scales, 1) - np.float32(math.log(pixel)), MAX_LOG_SCALE)
    thin, middle, long = (np.exp(2 * log_pixels) + np.float32(BLUR)).T  # variances, as drawn
    exposed = math.pi * np.sqrt(middle * long) * np.maximum(expit(splats.opacity_logits), 0.05) ** 2
    min_exposure, min_contrast = _floors(tolerance)
    colour = sensitivity.colour + min_exposure * exposed
    opacity = sensitivity.opacity + min_contrast * colour
    position = sensitivity.position + min_contrast * colour / middle
    pairs = (thin, middle), (middle, long), (thin, long)
    anisotropy = np.maximum(sum(one / other + other / one - 2 for one, other in pairs), 1e-6)  # 0 if isotropic

    def step(squared_slope: NDArray, coarsest: NDArray | float) -> NDArray:
        return np.minimum(tolerance / np.sqrt(squared_slope), coarsest)

    coarsest_rotation = _COARSEST_ROTATION / np.sqrt(anisotropy.clip(0.01, 1))
    steps = [
        ATTR_ONE * step(_SHAPE_WEIGHT**2 * opacity / 2, _COARSEST_SHAPE),
        UNITS_PER_PIXEL * step(position / 3, _COARSEST_POSITION * np.sqrt(middle)),
        ROTATION_ONE * step(_ROTATION_WEIGHT**2 * opacity * anisotropy / 3, coarsest_rotation),
        ATTR_ONE * step(colour * DC**2, _COARSEST_COLOUR),
    ]
    return np.log2(np.stack(steps, 1)).clip(_FINEST_LEVEL, _COARSEST_LEVEL)


def level_codes(target: NDArray, current_codes: NDArray | None = None) -> NDArray:
    """With hysteresis: a splat keeps its current levels until one is far off, as each change costs bits."""
    levels = np.rint(target).astype(np.int16)
    if current_codes is not None:
        current = current_codes.copy()
        current[:, SHAPE_LEVEL + 1 :] += current[:, SHAPE_LEVEL, None]
        levels = np.where((np.abs(target - current) > _LEVEL_HYSTERESIS).any(1, keepdims=True), levels, current)
    levels[:, SHAPE_LEVEL + 1 :] -= levels[:, SHAPE_LEVEL, None]
    return levels
