"""The probe's blending. An image is drawn in bands that stay in the processor's cache, 16 pixels of a row at once."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.simd import (
    LANES,
    LOG2_E,
    exp2,
    inlined,
    kernel,
    load,
    minimum,
    prefetch,
    spread,
    store,
    total,
    where,
)

BLUR = 0.3  # px², which viewers add to every splat
# Columns of `flat`, which has a row for each splat.
X, Y, DEPTH, XX, XY, YY, OPACITY, RED, REACH, COLUMNS = 0, 1, 2, 3, 4, 5, 6, 7, 10, 11
_BAND = 32
_LOOK_AHEAD = 8
_LEAST_ALPHA, _LEAST_CLEAR = 1 / 255, 1e-3
_RAMP = np.arange(LANES, dtype=np.float32)


@inlined
def _covered(middle: float, reach: float, least: int, most: int) -> tuple[int, int]:
    return int(min(max(middle - reach + 1, least), most)), int(min(max(middle + reach + 1, least), most))


@kernel
def _by_band(flat: NDArray, order: NDArray, height: int) -> tuple[NDArray, NDArray]:
    """Where each band's splats start, and those splats in `order`."""
    starts, spans = np.zeros(-(-height // _BAND) + 1, np.int64), np.zeros((len(flat), 2), np.int16)
    for row in range(len(flat)):
        top, bottom = _covered(flat[row, Y], flat[row, REACH] * math.sqrt(flat[row, YY]), 0, height)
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
def _footprint(flat: NDArray, row: int, top: int, bottom: int, width: int) -> tuple:
    """A splat's rows and columns in a band, and its inverse covariance."""
    a, b, c = np.float64(flat[row, XX]), np.float64(flat[row, XY]), np.float64(flat[row, YY])
    inverse, reach = 1 / max(a * c - b * b, BLUR * BLUR), flat[row, REACH]
    rows = _covered(flat[row, Y], reach * math.sqrt(c), top, bottom)
    columns = _covered(flat[row, X], reach * math.sqrt(a), 0, width)
    return rows, columns, (np.float32(c * inverse), np.float32(-b * inverse), np.float32(a * inverse))


@inlined
def _lay_on(band: NDArray, at: int, dx: Any, dy: float, conic: tuple, look: tuple) -> tuple:
    """Adds 16 pixels of a splat. Gives their alpha, what was clear before, and the slope of log alpha, squared."""
    plane = band.shape[1] * band.shape[2]
    pull_x, pull_y = conic[0] * dx + conic[1] * dy, conic[1] * dx + conic[2] * dy
    alpha = minimum(look[3] * exp2((dx * pull_x + dy * pull_y) * (-0.5 * LOG2_E)), 0.99)
    cover = load(band, at + 3 * plane)
    clear = 1.0 - cover
    alpha = where((alpha > _LEAST_ALPHA) & (clear > _LEAST_CLEAR), alpha, 0.0)
    store(band, at + 3 * plane, cover + alpha * clear)
    for channel in range(3):
        store(band, at + channel * plane, load(band, at + channel * plane) + alpha * clear * look[channel])
    return alpha, clear, pull_x * pull_x + pull_y * pull_y


@inlined
def _contrast(band: NDArray, finished: NDArray, at: int, alpha: Any, clear: Any, look: tuple) -> Any:
    """The squared difference between a splat and what it hides."""
    plane, unveiled = band.shape[1] * band.shape[2], 1.0 / (1.0 - alpha)
    grey = (0.5 - 0.5 * load(finished, at + 3 * plane)) * unveiled
    contrast = grey * grey  # the backdrop may have any colour, not only grey
    for channel in range(3):
        behind = (load(finished, at + channel * plane) - load(band, at + channel * plane)) * unveiled + grey
        gap = clear * look[channel] - behind
        contrast += gap * gap
    return contrast


@kernel
def _blend(
    flat: NDArray, members: NDArray, rows: tuple[int, int], band: NDArray, finished: NDArray, effects: NDArray
) -> None:
    """Front to back, into [4, rows, columns] premultiplied RGBA. Given the `finished` band, it adds to `effects`."""
    band[:], ramp = 0, load(_RAMP, 0)
    for index, row in enumerate(members):
        ahead = members[min(index + _LOOK_AHEAD, len(members) - 1)]
        prefetch(flat, ahead * COLUMNS)
        prefetch(flat, ahead * COLUMNS + REACH)
        (top, bottom), (left, right), conic = _footprint(flat, row, *rows, band.shape[2] - LANES)
        look = flat[row, RED], flat[row, RED + 1], flat[row, RED + 2], flat[row, OPACITY]
        tint = cover = slope = spread(0.0)
        for x in range(left, right, LANES):
            dx = ramp + (x - flat[row, X])
            for y in range(top, bottom):
                at = (y - rows[0]) * band.shape[2] + x
                alpha, clear, pull = _lay_on(band, at, dx, np.float32(y) - flat[row, Y], conic, look)
                if len(effects):
                    shown = _contrast(band, finished, at, alpha, clear, look) * alpha * alpha
                    tint, cover, slope = tint + alpha * clear * (alpha * clear), cover + shown, slope + shown * pull
        if len(effects):
            prefetch(effects, 3 * ahead)
            effects[row, 0] += total(tint)
            effects[row, 1] += total(cover)
            effects[row, 2] += total(slope)


def _draw(flat: NDArray, shape: tuple[int, int], image: NDArray | None, effects: NDArray | None) -> None:
    (height, width), nothing = shape, np.zeros((0, 3), np.float32)
    starts, members = _by_band(flat, np.argsort(flat[:, DEPTH]), height)
    finished, again = np.empty((2, 4, _BAND, width + LANES), np.float32)
    for index, top in enumerate(range(0, height, _BAND)):
        own, bottom = members[starts[index] : starts[index + 1]], min(top + _BAND, height)
        _blend(flat, own, (top, bottom), finished, finished, nothing)
        if image is not None:
            image[top:bottom] = finished[:, : bottom - top, :width].transpose(1, 2, 0)
        if effects is not None:
            _blend(flat, own, (top, bottom), again, finished, effects)


def image_of(flat: NDArray, shape: tuple[int, int]) -> NDArray:
    """[H, W, 4] premultiplied RGBA."""
    image = np.empty((*shape, 4), np.float32)
    _draw(flat, shape, image, None)
    return image


def effects_of(flat: NDArray, shape: tuple[int, int]) -> NDArray:
    """[N, 3]: the squared error that the image gains for a change of 1 in a colour, log opacity and position."""
    effects = np.zeros((len(flat), 3), np.float32)
    _draw(flat, shape, None, effects)
    return effects
