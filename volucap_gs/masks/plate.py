"""A statistical model of one camera's empty stage, and what an image shows against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.masks.matte import fitted

SIGMAS = 4.5
LEAST_CHANGE = 9.0  # in 8-bit levels; what compression and bounced light do to a noiseless image
EDGE_SHARE = 0.25  # of the plate's local contrast: a camera trembles, and JPEG rings
HINT_SHARE = 0.65  # of the allowed change: enough in hue alone, or where the other cameras expect the subject
MAX_GAIN = 1.3
# As shares of the plate's brightness: a shadow is no darker than the first, and shade or glow lies between the others.
DEEPEST_SHADOW, FAINT_SHADE, FAINT_GLOW = 0.4, 0.82, 1.08
SHADOW_TINT = 0.08  # colour that a shadow may add, for each level that it takes away or, if fewer, leaves
CONTACT_STEPS = 0.8, 1.05  # a contact shadow's brightness, as a share of that a pixel further out
SHARPEST_SHADOW = 0.1  # the step in that share from one pixel to the next but one
_CLIPPED = 248
_SAMPLES = 5000
_SPREAD_UNITS = 4  # of a level, so that a spread fits a byte
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Plate:
    colour: NDArray  # [H, W, 3] uint8
    spread: NDArray  # [H, W] uint8: how far each pixel wanders by itself, as under a flickering lamp

    @classmethod
    def of(cls, images: Sequence[NDArray]) -> Self:
        """Medians, so that someone who walks through a few of the images leaves no trace."""
        if len(images) == 1:
            return cls(images[0], np.zeros(images[0].shape[:2], np.uint8))
        colour = median(images)
        wanderings = [_brightest(cv2.absdiff(cv2.blur(each, (3, 3)), cv2.blur(colour, (3, 3)))) for each in images]
        return cls(colour, cv2.convertScaleAbs(median(wanderings), alpha=1.48 * _SPREAD_UNITS))

    def fitted(self, shape: tuple[int, ...]) -> Self:
        return type(self)(fitted(self.colour, shape), fitted(self.spread, shape))

    def part(self, rows: slice, columns: slice) -> Self:
        return type(self)(self.colour[rows, columns], self.spread[rows, columns])


def median(images: Sequence[NDArray]) -> NDArray:
    """By a sorting network, which is many times quicker than NumPy's median across a short axis."""
    if len(ranked := list(images)) == 1:
        return ranked[0]
    for turn in range(len(ranked)):
        for at in range(turn % 2, len(ranked) - 1, 2):
            ranked[at], ranked[at + 1] = np.minimum(*ranked[at : at + 2]), np.maximum(*ranked[at : at + 2])
    return cv2.addWeighted(ranked[(len(ranked) - 1) // 2], 0.5, ranked[len(ranked) // 2], 0.5, 0)


def _brightest(colour: NDArray) -> NDArray:
    return np.maximum(np.maximum(colour[..., 0], colour[..., 1]), colour[..., 2])


def dot(first: NDArray, second: NDArray) -> NDArray:
    return cv2.transform(first * second, np.ones((1, 3), np.float32)).reshape(first.shape[:2])


@dataclass(frozen=True, eq=False)
class Exposure:
    """How an image differs from the plate where nothing is in the way."""

    gain: NDArray  # [3]
    noise: float  # in levels, for one channel

    @classmethod
    def between(cls, image: NDArray, plate: Plate) -> Self:
        step = max(1, round((plate.spread.size / _SAMPLES) ** 0.5))
        seen, known = (each[::step, ::step].reshape(-1, 3).astype(np.float32) for each in (image, plate.colour))
        usable = (np.minimum(seen, known).min(1) > 16) & (np.maximum(seen, known).max(1) < _CLIPPED)
        ratios = np.log(seen[usable] / known[usable])
        ratios = ratios[(np.abs(ratios) < np.log(MAX_GAIN) + 0.1).all(1)]
        gain = np.ones(3, np.float32)
        if len(ratios) >= 30:
            # The densest cluster, not the median: in a close-up the subject is the majority.
            centre = np.median(ratios, 0)
            for share in (0.7, 0.5, 0.35, 0.25):
                gaps = np.abs(ratios - centre).max(1)
                centre = ratios[gaps <= np.quantile(gaps, share)].mean(0)
            gain = np.clip(np.exp(centre), 1 / MAX_GAIN, MAX_GAIN)
        # Between neighbours, so that a broad shadow does not pass for noise.
        beside, known_beside = (each[::step, 1::step].astype(np.float32) for each in (image, plate.colour))
        here = (seen - gain * known).reshape(len(beside), -1, 3)[:, : beside.shape[1]]
        steps = np.abs(here - (beside - gain * known_beside))
        return cls(gain, float(np.quantile(steps, 0.4) / 0.74) if steps.size else 0.0)

    def expected(self, image: NDArray, plate: Plate) -> NDArray:
        """[H, W, 3] float32: the plate as this image would have shown it."""
        levels = np.minimum(np.arange(256, dtype=np.float32)[:, None, None] * self.gain, 255)
        expected = cv2.LUT(plate.colour, levels.astype(np.float32))
        # A lamp that burns out in the plate may still do so at a lower exposure.
        return np.maximum(expected, image, out=expected, where=plate.colour >= _CLIPPED)


class Evidence:
    """What an image shows against what was expected there. Each part is [H, W] bool."""

    def __init__(self, image: NDArray, expected: NDArray, spread: NDArray, noise: float) -> None:
        seen: NDArray = image.astype(np.float32)
        if SIGMAS * noise > LEAST_CHANGE:
            # Averaging leaves 0.375 of independent noise, but a sensor's and a JPEG's is partly shared by neighbours.
            seen, expected = (cv2.GaussianBlur(each, (3, 3), 0) for each in (seen, expected))
            noise *= 0.6
        brightness = np.sqrt(dot(expected, expected)) + 1
        ranges = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, _SQUARE)
        contrast = np.sqrt(dot(ranges, ranges))
        wander = np.maximum(spread * np.float32(1 / _SPREAD_UNITS), np.float32(noise))
        allowed = np.maximum(SIGMAS * wander, LEAST_CHANGE) + EDGE_SHARE * contrast
        change = seen - expected
        squared = dot(change, change)
        lighter = dot(change, expected) / brightness
        share = 1 + lighter / brightness
        tint = SHADOW_TINT * np.minimum(np.abs(lighter), brightness + lighter)
        keeps_hue = squared - lighter**2 < (HINT_SHARE * allowed + tint) ** 2
        is_light = keeps_hue & (share > DEEPEST_SHADOW) & (share < FAINT_GLOW)
        # Light changes gently from pixel to pixel; an object hides the plate's pattern, and has an edge.
        steps = cv2.morphologyEx(share, cv2.MORPH_GRADIENT, _SQUARE) - allowed / brightness
        is_changed = squared > allowed**2
        self.lit = is_light & (steps < SHARPEST_SHADOW)  # could be the plate, in another light
        self.sure = is_changed & ~is_light  # is not the plate, in any light
        self.possible = is_changed & ~(self.lit & (share > FAINT_SHADE))
        self.differs = squared > (HINT_SHARE * allowed) ** 2
        self._keeps_hue, self._share = keeps_hue, share

    def with_contact_shadow(self, floor: NDArray, reach: int) -> NDArray:
        """Follows the floor for up to `reach` pixels while it darkens by degrees, as it does towards a shoe."""
        for _ in range(reach):
            beside = cv2.erode(np.where(floor, self._share, np.float32(1e3)), _SQUARE)
            least, most = (step * beside for step in CONTACT_STEPS)
            floor = floor | self._keeps_hue & (self._share > least) & (self._share < most)
        return floor
