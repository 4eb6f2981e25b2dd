"""The probe's alpha blending: in horizontal bands that fit the CPU cache, 16 pixels of a row at once."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.simd import (
    LANES,
    LOG2_E,
    broadcast,
    exp2,
    inlined,
    kernel,
    minimum,
    reduce_sum,
    where,
)
from volucap_gs.render.cpu.simd_memory import load, prefetch, store

BLUR = 0.3  # px², which viewers add to every splat
# Columns of `projected`, which has a row for each splat.
X, Y, DEPTH, XX, XY, YY, OPACITY, RED, RADIUS, COLUMNS = 0, 1, 2, 3, 4, 5, 6, 7, 10, 11
_BAND = 32
_LOOK_AHEAD = 8
_MIN_ALPHA, _MIN_TRANSMITTANCE = 1 / 255, 1e-3
_RAMP = np.arange(LANES, dtype=np.float32)


@inlined
def _pixel_range(centre: float, radius: float, low: int, high: int) -> tuple[int, int]:
    return int(min(max(centre - radius + 1, low), high)), int(min(max(centre + radius + 1, low), high))


@kernel
def _by_band(projected: NDArray, order: NDArray, height: int) -> tuple[NDArray, NDArray]:
    """Where each band's splats start, and those splats in `order`."""
    starts, spans = np.zeros(-(-height // _BAND) + 1, np.int64), np.zeros((len(projected), 2), np.int16)
    for row in range(len(projected)):
        top, bottom = _pixel_range(projected[row, Y], projected[row, RADIUS] * math.sqrt(projected[row, YY]), 0, height)
        if top < bottom:
            spans[row, 0], spans[row, 1] = top // _BAND, (bottom - 1) // _BAND + 1
        for band in range(spans[row, 0], spans[row, 1]):
            starts[band + 1] += 1
    starts = np.cumsum(starts)
    members, ends = np.empty(starts[-1], np.uint32), starts.copy()
    for row in order:
        for band in range(spans[row, 0], spans[row, 1]):
            members[ends[band]] = row
            ends[band] += 1
    return starts, members


@inlined
def _footprint(projected: NDArray, row: int, top: int, bottom: int, width: int) -> tuple:
    """A splat's rows and columns in a band, and its inverse covariance."""
    a, b, c = np.float64(projected[row, XX]), np.float64(projected[row, XY]), np.float64(projected[row, YY])
    inverse, radius = 1 / max(a * c - b * b, BLUR * BLUR), projected[row, RADIUS]
    rows = _pixel_range(projected[row, Y], radius * math.sqrt(c), top, bottom)
    columns = _pixel_range(projected[row, X], radius * math.sqrt(a), 0, width)
    return rows, columns, (np.float32(c * inverse), np.float32(-b * inverse), np.float32(a * inverse))


@inlined
def _composite(band: NDArray, at: int, dx: Any, dy: float, conic: tuple, rgba: tuple) -> tuple:
    """Blends 16 pixels of a splat. Returns alpha, the transmittance before, and the squared gradient of log alpha."""
    plane = band.shape[1] * band.shape[2]
    grad_x, grad_y = conic[0] * dx + conic[1] * dy, conic[1] * dx + conic[2] * dy
    alpha = minimum(rgba[3] * exp2((dx * grad_x + dy * grad_y) * (-0.5 * LOG2_E)), 0.99)
    coverage = load(band, at + 3 * plane)
    transmit = 1.0 - coverage
    alpha = where((alpha > _MIN_ALPHA) & (transmit > _MIN_TRANSMITTANCE), alpha, 0.0)
    store(band, at + 3 * plane, coverage + alpha * transmit)
    for channel in range(3):
        store(band, at + channel * plane, load(band, at + channel * plane) + alpha * transmit * rgba[channel])
    return alpha, transmit, grad_x * grad_x + grad_y * grad_y


@inlined
def _contrast(band: NDArray, finished: NDArray, at: int, alpha: Any, transmit: Any, rgba: tuple) -> Any:
    """The squared difference between a splat and what it hides."""
    plane, gain = band.shape[1] * band.shape[2], 1.0 / (1.0 - alpha)
    grey = (0.5 - 0.5 * load(finished, at + 3 * plane)) * gain
    contrast = grey * grey  # the background may have any colour, not only grey
    for channel in range(3):
        behind = (load(finished, at + channel * plane) - load(band, at + channel * plane)) * gain + grey
        gap = transmit * rgba[channel] - behind
        contrast += gap * gap
    return contrast


@kernel
def _blend(
    projected: NDArray, members: NDArray, rows: tuple[int, int], band: NDArray, finished: NDArray, sensitivity: NDArray
) -> None:
    """Blends front to back into [4, rows, columns] RGBA. A second pass, given `finished`, adds to `sensitivity`."""
    band[:], ramp = 0, load(_RAMP, 0)
    for index, row in enumerate(members):
        ahead = members[min(index + _LOOK_AHEAD, len(members) - 1)]
        prefetch(projected, ahead * COLUMNS)
        prefetch(projected, ahead * COLUMNS + RADIUS)
        (top, bottom), (left, right), conic = _footprint(projected, row, *rows, band.shape[2] - LANES)
        rgba = projected[row, RED], projected[row, RED + 1], projected[row, RED + 2], projected[row, OPACITY]
        colour = opacity = position = broadcast(0.0)
        for x in range(left, right, LANES):
            dx = ramp + (x - projected[row, X])
            for y in range(top, bottom):
                at = (y - rows[0]) * band.shape[2] + x
                alpha, transmit, gradient = _composite(band, at, dx, np.float32(y) - projected[row, Y], conic, rgba)
                if len(sensitivity):
                    shown = _contrast(band, finished, at, alpha, transmit, rgba) * alpha * alpha
                    colour = colour + alpha * transmit * (alpha * transmit)
                    opacity, position = opacity + shown, position + shown * gradient
        if len(sensitivity):
            prefetch(sensitivity, 3 * ahead)
            sensitivity[row, 0] += reduce_sum(colour)
            sensitivity[row, 1] += reduce_sum(opacity)
            sensitivity[row, 2] += reduce_sum(position)


def _draw(projected: NDArray, shape: tuple[int, int], image: NDArray | None, sensitivity: NDArray | None) -> None:
    (height, width), nothing = shape, np.zeros((0, 3), np.float32)
    starts, members = _by_band(projected, np.argsort(projected[:, DEPTH]), height)
    finished, partial = np.empty((2, 4, _BAND, width + LANES), np.float32)
    for index, top in enumerate(range(0, height, _BAND)):
        own, bottom = members[starts[index] : starts[index + 1]], min(top + _BAND, height)
        _blend(projected, own, (top, bottom), finished, finished, nothing)
        if image is not None:
            image[top:bottom] = finished[:, : bottom - top, :width].transpose(1, 2, 0)
        if sensitivity is not None:
            _blend(projected, own, (top, bottom), partial, finished, sensitivity)


def blend_image(projected: NDArray, shape: tuple[int, int]) -> NDArray:
    """[H, W, 4] premultiplied RGBA."""
    image = np.empty((*shape, 4), np.float32)
    _draw(projected, shape, image, None)
    return image


def blend_sensitivity(projected: NDArray, shape: tuple[int, int]) -> NDArray:
    """[N, 3]: the squared image error that a change of 1 in colour, log opacity and position causes."""
    sensitivity = np.zeros((len(projected), 3), np.float32)
    _draw(projected, shape, None, sensitivity)
    return sensitivity
