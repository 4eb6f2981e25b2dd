"""Background subtraction: a statistical model of one camera's clean plate, and an image's difference from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import max_channel
from volucap_gs.masks.matte import resize_to

SIGMAS = 4.5
MIN_CHANGE = 9.0  # in 8-bit levels: compression and bounced light change even a noiseless image this much
EDGE_FRACTION = 0.25  # of the plate's local contrast, for camera shake and JPEG ringing
HINT_FRACTION = 0.65  # of the threshold: enough in hue alone, or where the other cameras expect the subject
MAX_GAIN = 1.3
# Ratios to the plate's brightness: a shadow is no darker than the first, and faint shade or glow is between the others.
DEEPEST_SHADOW, FAINT_SHADE, FAINT_GLOW = 0.4, 0.82, 1.08
SHADOW_TINT = 0.08  # the tint that a shadow may add, as a fraction of the levels it removes or, if fewer, leaves
CONTACT_STEPS = 0.8, 1.05  # the range of a contact shadow's brightness relative to the next pixel out
SHARPEST_SHADOW = 0.1  # the largest gradient of the brightness ratio in a shadow, over two pixels
_CLIPPED = 248
_SAMPLES = 5000
_SPREAD_UNITS = 4  # steps to a level, so that a deviation fits a byte
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Plate:
    colour: NDArray  # [H, W, 3] uint8
    spread: NDArray  # [H, W] uint8: each pixel's temporal standard deviation, as from a flickering lamp

    @classmethod
    def of(cls, images: Sequence[NDArray]) -> Self:
        """Robust statistics (median and MAD), so that someone who walks through a few of the images is ignored."""
        if len(images) == 1:
            return cls(images[0], np.zeros(images[0].shape[:2], np.uint8))
        colour = median(images)
        deviations = [max_channel(cv2.absdiff(cv2.blur(each, (3, 3)), cv2.blur(colour, (3, 3)))) for each in images]
        return cls(colour, cv2.convertScaleAbs(median(deviations), alpha=1.48 * _SPREAD_UNITS))

    def resized(self, shape: tuple[int, ...]) -> Self:
        return type(self)(resize_to(self.colour, shape), resize_to(self.spread, shape))

    def part(self, rows: slice, columns: slice) -> Self:
        return type(self)(self.colour[rows, columns], self.spread[rows, columns])


def median(images: Sequence[NDArray]) -> NDArray:
    """By a sorting network, which is many times quicker than NumPy's median across a short axis."""
    if len(ranked := list(images)) == 1:
        return ranked[0]
    for sweep in range(len(ranked)):
        for at in range(sweep % 2, len(ranked) - 1, 2):
            ranked[at], ranked[at + 1] = np.minimum(*ranked[at : at + 2]), np.maximum(*ranked[at : at + 2])
    return cv2.addWeighted(ranked[(len(ranked) - 1) // 2], 0.5, ranked[len(ranked) // 2], 0.5, 0)


def dot(first: NDArray, second: NDArray) -> NDArray:
    return cv2.transform(first * second, np.ones((1, 3), np.float32)).reshape(first.shape[:2])


@dataclass(frozen=True, eq=False)
class Exposure:
    """An image's gain and noise relative to the plate, measured on the background."""

    gain: NDArray  # [3]
    noise: float  # in levels, for one channel

    @classmethod
    def between(cls, image: NDArray, plate: Plate) -> Self:
        step = max(1, round((plate.spread.size / _SAMPLES) ** 0.5))
        seen, known = (each[::step, ::step].reshape(-1, 3).astype(np.float32) for each in (image, plate.colour))
        usable = ~max_channel(np.minimum(seen, known) <= 16) & (max_channel(np.maximum(seen, known)) < _CLIPPED)
        ratios = np.log(seen[usable] / known[usable])
        ratios = ratios[max_channel(np.abs(ratios)) < np.log(MAX_GAIN) + 0.1]
        gain = np.ones(3, np.float32)
        if len(ratios) >= 30:
            # The densest cluster, not the median: in a close-up the subject is the majority.
            centre = np.median(ratios, 0)
            for fraction in (0.7, 0.5, 0.35, 0.25):
                gaps = max_channel(np.abs(ratios - centre))
                centre = ratios[gaps <= np.quantile(gaps, fraction)].mean(0)
            gain = np.clip(np.exp(centre), 1 / MAX_GAIN, MAX_GAIN)
        # From differences between neighbours, so that a broad shadow is not measured as noise.
        beside, known_beside = (each[::step, 1::step].astype(np.float32) for each in (image, plate.colour))
        here = (seen - gain * known).reshape(len(beside), -1, 3)[:, : beside.shape[1]]
        gradients = np.abs(here - (beside - gain * known_beside))
        return cls(gain, float(np.quantile(gradients, 0.4) / 0.74) if gradients.size else 0.0)

    def expected(self, image: NDArray, plate: Plate) -> NDArray:
        """[H, W, 3] float32: the plate at this image's exposure."""
        levels = np.minimum(np.arange(256, dtype=np.float32)[:, None, None] * self.gain, 255)
        expected = cv2.LUT(plate.colour, levels.astype(np.float32))
        # A lamp that is clipped in the plate may still be clipped at a lower exposure.
        return np.maximum(expected, image, out=expected, where=plate.colour >= _CLIPPED)


class PlateDifference:
    """Classifies each pixel by its difference from the expected background. Each attribute is [H, W] bool."""

    def __init__(self, image: NDArray, expected: NDArray, spread: NDArray, noise: float) -> None:
        seen: NDArray = image.astype(np.float32)
        if SIGMAS * noise > MIN_CHANGE:
            # The blur leaves 0.375 of independent noise, but sensor and JPEG noise is spatially correlated.
            seen, expected = (cv2.GaussianBlur(each, (3, 3), 0) for each in (seen, expected))
            noise *= 0.6
        brightness = np.sqrt(dot(expected, expected)) + 1
        ranges = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, _SQUARE)
        contrast = np.sqrt(dot(ranges, ranges))
        sigma = np.maximum(spread * np.float32(1 / _SPREAD_UNITS), np.float32(noise))
        threshold = np.maximum(SIGMAS * sigma, MIN_CHANGE) + EDGE_FRACTION * contrast
        change = seen - expected
        squared = dot(change, change)
        lighter = dot(change, expected) / brightness
        ratio = 1 + lighter / brightness
        tint = SHADOW_TINT * np.minimum(np.abs(lighter), brightness + lighter)
        keeps_hue = squared - lighter**2 < (HINT_FRACTION * threshold + tint) ** 2
        is_light = keeps_hue & (ratio > DEEPEST_SHADOW) & (ratio < FAINT_GLOW)
        # Light changes smoothly from pixel to pixel; an object hides the plate's texture, and has an edge.
        gradients = cv2.morphologyEx(ratio, cv2.MORPH_GRADIENT, _SQUARE) - threshold / brightness
        is_changed = squared > threshold**2
        self.lit = is_light & (gradients < SHARPEST_SHADOW)  # could be the plate under another light
        self.sure = is_changed & ~is_light  # differs from the plate, whatever the light
        self.possible = is_changed & ~(self.lit & (ratio > FAINT_SHADE))
        self.differs = squared > (HINT_FRACTION * threshold) ** 2
        self._keeps_hue, self._ratio = keeps_hue, ratio

    def with_contact_shadow(self, floor: NDArray, radius: int) -> NDArray:
        """Grows `floor` by up to `radius` pixels while it darkens gradually, as it does towards a shoe."""
        for _ in range(radius):
            beside = cv2.erode(np.where(floor, self._ratio, np.float32(1e3)), _SQUARE)
            least, most = (step * beside for step in CONTACT_STEPS)
            floor = floor | self._keeps_hue & (self._ratio > least) & (self._ratio < most)
        return floor
