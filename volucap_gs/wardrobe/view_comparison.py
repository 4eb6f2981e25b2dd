"""One camera's photograph beside the render, at the scale that an outfit is measured at."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import dilate, distance_to
from volucap_gs.masks.matte import resize_to
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View

_GREY, _SATURATED = 0.5, 225
_RIM = 2  # pixels at a mask's edge, which mix the subject with what is behind it
_PATTERN_SIGMA = 2.5  # pixels: the window of the correlation with the clean plate
_MIN_PLATE_CONTRAST = 4 / 255  # a plate with less contrast than this has no pattern to look for
_MAX_GAIN, _MAX_TRANSMISSION = 1.5, 1.25


class Photograph(NamedTuple):
    view: View  # with its mask as it came, unrepaired
    plate: NDArray | None  # the empty stage, in the view's window
    is_held_out: bool


def blur(image: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _gain(colour: NDArray, render: NDArray, both: NDArray) -> NDArray:
    """The camera's overall colour gain, which is no property of the outfit."""
    if not both.any():
        return np.ones(3, np.float32)
    return np.median((render[both] + 0.02) / (colour[both] + 0.02), 0).clip(1 / _MAX_GAIN, _MAX_GAIN)


@dataclass(frozen=True, eq=False)
class ViewComparison:
    """Images are float32, from 0 to 1."""

    source: Photograph
    camera: Camera
    colour: NDArray  # [H, W, 3]
    matte: NDArray
    valid: NDArray
    plate: NDArray | None
    render: NDArray  # [H, W, 3], premultiplied
    alpha: NDArray
    diffuse_render: NDArray  # the same at SH degree 0
    depth: NDArray

    @classmethod
    def of(cls, source: Photograph, renderer: Renderer, shrink: float) -> Self:
        view, lens = source.view, source.view.camera.lens
        shape = max(2, round(lens.height / shrink)), max(2, round(lens.width / shrink))

        def small(levels: NDArray) -> NDArray:
            return resize_to(levels, shape) * np.float32(1 / 255)

        camera, rgba = view.camera.with_lens(lens.resized(*shape[::-1])), resize_to(renderer.rgba(view.camera), shape)
        colour, matte, valid = small(view.colour), small(view.matte), small(view.valid * np.uint8(255)) > 0.99
        gain = _gain(colour, rgba[..., :3], valid & (matte > 0.95) & (rgba[..., 3] > 0.95))
        plate = None if source.plate is None else small(source.plate) * gain
        renders = rgba[..., :3], rgba[..., 3], resize_to(renderer.rgba(view.camera, 0), shape)[..., :3]
        return cls(source, camera, colour * gain, matte, valid, plate, *renders, renderer.depth(camera))

    @cached_property
    def inner(self) -> NDArray:
        """The mask without its rim."""
        return distance_to((self.matte < 0.5) | ~self.valid) > _RIM

    @cached_property
    def subject(self) -> NDArray:
        return self.valid & (np.maximum(self.matte, self.alpha) >= 0.5)

    def _glare(self) -> NDArray:
        """Pixels that a lamp behind the subject saturates, which are no fault of the reconstruction."""
        if self.source.plate is None:
            return np.zeros_like(self.valid)
        darker = resize_to(np.minimum(self.source.view.colour, self.source.plate), self.valid.shape)
        return dilate(darker.min(2) > _SATURATED, _RIM)

    @cached_property
    def squared_error(self) -> NDArray:
        """Over the clean plate if there is one, so that glass may be clear. Blurred first, so that noise drops out."""
        behind = _GREY if self.plate is None else self.plate
        cover = (self.matte if self.plate is None else np.maximum(self.matte, self.alpha))[..., None]
        error = self.render + (cover - self.alpha[..., None]) * behind - cover * self.colour
        return np.square(blur(error * (self.valid & ~self._glare())[..., None], 1)).mean(2)

    @cached_property
    def plate_correlation(self) -> NDArray:
        """The local normalized cross-correlation with the clean plate inside the mask; NaN where it is undefined.

        It compares patterns, not colours, since a grey coat before a grey wall is not see-through.
        """
        if self.plate is None:
            return np.full(self.matte.shape, np.nan, np.float32)
        weights = self.inner.astype(np.float32)
        support = np.maximum(blur(weights, _PATTERN_SIGMA), 1e-6)

        def mean(values: NDArray) -> NDArray:
            return blur(values * weights, _PATTERN_SIGMA) / support

        seen, behind = self.colour.mean(2), self.plate.mean(2)
        seen_mean, plate_mean = mean(seen), mean(behind)
        variance, plate_variance = mean(seen**2) - seen_mean**2, mean(behind**2) - plate_mean**2
        covariance = mean(seen * behind) - seen_mean * plate_mean
        # A faint copy of the pattern on plain cloth is noise or flare: the variance floor suppresses it.
        variance = np.maximum(variance, 0.04 * plate_variance)
        correlation = covariance / np.sqrt(np.maximum(variance * plate_variance, 1e-12))
        # What shows through cannot exceed the plate itself in contrast or brightness.
        transmission = np.abs(covariance) / np.maximum(plate_variance, 1e-12)
        correlation *= (transmission < _MAX_TRANSMISSION) & (transmission * plate_mean < _MAX_TRANSMISSION * seen_mean)
        return np.where(self.inner & (support > 0.5) & (plate_variance > _MIN_PLATE_CONTRAST**2), correlation, np.nan)
