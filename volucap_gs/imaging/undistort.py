"""Resamples a window of a distorted image as a pinhole camera would have seen it."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.resampling import TAPS, resample
from volucap_gs.scene.view import Rect

_EDGE_SAMPLES = 33


class Coverage(NamedTuple):
    """What a sensor sees, as (x/z, y/z)."""

    inner: Rect  # seen throughout
    outer: Rect  # nothing outside it is seen
    radius: float  # past this, a polynomial lens model may fold back into the image


def edge_rays(lens: Lens, box: Rect) -> NDArray:
    """[4, samples, 2]: the rays along a box's left, top, right and bottom edges."""
    left, top, right, bottom = box
    across, down = np.linspace(left, right, _EDGE_SAMPLES), np.linspace(top, bottom, _EDGE_SAMPLES)
    edges = (left, down), (across, top), (right, down), (across, bottom)
    pixels = np.array([np.stack(np.broadcast_arrays(*edge), -1) for edge in edges])
    rays, centre = lens.unproject(pixels), np.array([lens.cx, lens.cy])
    # A fitted model often fails in the corners, where it had no data: stop where it still holds.
    for shrink in np.linspace(0.98, 0, 50):
        if not (lost := np.isnan(rays).any(-1)).any():
            break
        rays[lost] = lens.unproject(centre + shrink * (pixels[lost] - centre))
    return rays


def bounds(rays: NDArray) -> Rect:
    return rays[..., 0].min(), rays[..., 1].min(), rays[..., 0].max(), rays[..., 1].max()


@lru_cache(maxsize=1024)
def coverage(lens: Lens) -> Coverage:
    left, top, right, bottom = rays = edge_rays(lens, (0, 0, lens.width, lens.height))
    inner = left[:, 0].max(), top[:, 1].max(), right[:, 0].min(), bottom[:, 1].min()
    return Coverage(inner, bounds(rays), float(np.linalg.norm(rays, axis=-1).max()))


def box_in_pixels(rays: Rect, pinhole: Lens) -> Rect:
    (left, top), (right, bottom) = pinhole.project(np.reshape(rays, (2, 2))).tolist()
    return left, top, right, bottom


def centred_pinhole(lens: Lens, long_side: int | None) -> Lens:
    """The largest centred image with no unseen pixel: other trainers ignore cx and cy, and train on every pixel."""
    capped = lens.capped(long_side)
    left, top, right, bottom = coverage(lens).inner
    width = max(0, min(capped.width, math.floor(2 * capped.fx * min(-left, right) + 1e-6)))
    height = max(0, min(capped.height, math.floor(2 * capped.fy * min(-top, bottom) + 1e-6)))
    return Lens(width, height, capped.fx, capped.fy, width / 2, height / 2)


class Warp:
    """Where each pixel of the pinhole `window` lies on the sensor of `lens`.

    Windows that are cut from one pinhole image give the same pixels where they overlap.
    """

    def __init__(self, lens: Lens, window: Lens) -> None:
        self._lens, self._window = lens, window
        # The map is smooth: nodes this far apart interpolate it to a hundredth of a pixel.
        step_bits = int(math.log2(max(1, min(window.fx, window.fy) / 200)))
        step = 1 << step_bits
        left, top = -math.floor(window.cx) % step, -math.floor(window.cy) % step
        self._grid = step_bits, left, top
        xs, ys = (
            (np.arange(-1, (size + offset) // step + 2) + 0.5) * step - offset
            for size, offset in ((window.width, left), (window.height, top))
        )
        self._rays = np.stack(np.meshgrid((xs - window.cx) / window.fx, (ys - window.cy) / window.fy), -1)
        self._nodes = lens.project(self._rays)

    def rows_read(self) -> int:
        """`apply` reads none of the sensor's rows below these."""
        reach = TAPS * max(1, self._lens.fy / self._window.fy)
        return math.ceil(np.clip(np.nan_to_num(self._nodes[..., 1]).max(), 0, self._lens.height) + reach)

    def valid(self) -> NDArray:
        lens, window = self._lens, self._window
        overshoot = np.hypot(self._rays[..., 0], self._rays[..., 1]) - 1.001 * coverage(lens).radius
        outside = np.maximum(-self._nodes, self._nodes - (lens.width, lens.height))
        outside = np.maximum(np.maximum(outside[..., 0], outside[..., 1]), overshoot * lens.fx)
        valid = np.ones((window.height, window.width), bool)
        _mark_outside(outside, self._grid, valid)
        return valid

    def apply(self, image: NDArray, interpolation: int, scale: tuple[float, float] | None = None) -> NDArray:
        """uint8, grey or RGB. `scale` is the image's pixels to each of the sensor's; by default it spans the sensor.

        `interpolation` is cv2.INTER_CUBIC, or cv2.INTER_LINEAR, which never overshoots.
        """
        lens, window = self._lens, self._window
        zoom = np.array(scale or np.divide(image.shape[1::-1], (lens.width, lens.height)))
        nodes, ratios = self._nodes * zoom, zoom * (lens.fx / window.fx, lens.fy / window.fy)
        if (halvings := int(math.log2(max(1, min(1.02 * ratios.min(), *image.shape[:2]))))) > 0:
            image, nodes = _halved(image, nodes, halvings)
        shape, is_sharp = (window.height, window.width), interpolation == cv2.INTER_CUBIC
        return resample(image, nodes, self._grid, shape, ratios / 2**halvings, is_sharp)


@njit(nogil=True, cache=True)
def _mark_outside(outside: NDArray, grid: tuple[int, int, int], valid: NDArray) -> None:
    """Where `outside`, interpolated between the nodes, is not below zero."""
    step, left, top = 1 << grid[0], grid[1], grid[2]
    for j in range(outside.shape[0] - 1):
        for i in range(outside.shape[1] - 1):
            a, b, c, d = outside[j, i], outside[j, i + 1], outside[j + 1, i], outside[j + 1, i + 1]
            if a < 0 and b < 0 and c < 0 and d < 0:
                continue
            x0, y0 = (i - 0.5) * step - left - 0.5, (j - 0.5) * step - top - 0.5
            for y in range(max(math.ceil(y0), 0), min(math.ceil(y0) + step, valid.shape[0])):
                before, after = a + (c - a) * (y - y0) / step, b + (d - b) * (y - y0) / step
                for x in range(max(math.ceil(x0), 0), min(math.ceil(x0) + step, valid.shape[1])):
                    valid[y, x] = before + (after - before) * (x - x0) / step < 0


def _halved(image: NDArray, nodes: NDArray, halvings: int) -> tuple[NDArray, NDArray]:
    """Only the part that the nodes span, and the nodes on that part."""
    factor = 1 << halvings
    size, nodes = np.array(image.shape[1::-1]) // factor, nodes / factor
    least, most = np.reshape(bounds(nodes), (2, 2))
    first = np.clip(least - TAPS, 0, size - 1).astype(int)
    (left, top), (right, bottom) = factor * first, factor * np.clip(most + TAPS, first + 1, size).astype(int)
    patch = image[top:bottom, left:right]
    for _ in range(halvings):
        patch = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return patch, nodes - first
