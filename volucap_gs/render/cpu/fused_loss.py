"""`render.loss.image_loss` and its gradient in one pass, a cache-sized patch at a time."""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.cpu.columns import Lanes
from volucap_gs.render.cpu.kernel_pool import claim
from volucap_gs.render.cpu.simd import LANES, absolute, any_lane, broadcast, inlined, kernel, reduce_sum, sqrt, where
from volucap_gs.render.cpu.simd_memory import aligned_floats, load, load_some, prefetch, store, store_some
from volucap_gs.render.loss import ALPHA_FLOOR, CLIPPED_LEVEL, LIGHT_FLOOR, MATTE_PLANES
from volucap_gs.render.ssim import MEAN_FLOOR, VARIANCE_FLOOR, WINDOW, WINDOW_RADIUS

# A pixel's gradient depends on two SSIM windows around it: one in the forward pass and one in the backward.
_HALO = 2 * WINDOW_RADIUS
_PATCH_WIDTH, _PATCH_HEIGHT = 96, 64
_STRIDE = _PATCH_WIDTH + 3 * LANES
_PLANE = _STRIDE * (_PATCH_HEIGHT + 2 * _HALO)
# Planes of a thread's scratch. The first of them start at the halo's corner; each blur moves inward by a radius.
# Each channel has a render, an image and SSIM's gradient of its own.
_X, _Y, _GRAD, _SQUARES, _PRODUCTS, _ROWS, _SLOPES, _SCRATCH = (
    _PLANE * index for index in (0, 3, 6, 9, 10, 11, 15, 18)
)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
_LEVEL = 1 / 255
_ROWS_AHEAD = 2  # a patch's rows are too short for the processor's own prefetching


def patch_count(height: int, width: int) -> int:
    return -(-height // _PATCH_HEIGHT) * -(-width // _PATCH_WIDTH)


@inlined
def _blur(scratch: NDArray, at: int, step: int) -> Lanes:
    result = load(scratch, at + WINDOW_RADIUS * step) * WINDOW[WINDOW_RADIUS]
    for tap in range(WINDOW_RADIUS):
        result += (load(scratch, at + tap * step) + load(scratch, at + (_HALO - tap) * step)) * WINDOW[tap]
    return result


@inlined
def _blur_rows(scratch: NDArray, sources: tuple, height: int, width: int) -> None:
    for plane, source in enumerate(sources):
        for y in range(height):
            for x in range(0, width, LANES):
                at = y * _STRIDE + x
                store(scratch, _ROWS + plane * _PLANE + at, _blur(scratch, source + at, 1))


@inlined
def _within(x: int, y: int, box: tuple[int, int, int, int]) -> Lanes:
    columns = load(_LANE_NUMBERS, 0) + (x + 0.5)
    return where((columns > box[0]) & (columns < box[2]), 1.0 if box[1] <= y < box[3] else 0.0, 0.0)


@inlined
def _read(planes: NDArray, plane: int, at: int) -> Lanes:
    """Past the end of a row, it reads on into the next."""
    index = plane * planes.shape[1] * planes.shape[2] + at
    prefetch(planes, index + _ROWS_AHEAD * planes.shape[2])
    return load_some(planes, index, planes.size - index)


@inlined
def _compared(rgba: NDArray, pixels: NDArray, channel: int, fill: float, at: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The image, the composited render's error, and that error's derivatives by the colour and by alpha."""
    colour, alpha, level = _read(rgba, channel, at), _read(rgba, 3, at), _read(pixels, channel, at)
    valid, recorded = _read(pixels, 4, at) * _LEVEL, level * _LEVEL
    if len(pixels) == MATTE_PLANES:
        image = fill + _read(pixels, 3, at) * _LEVEL * (recorded - fill)
        return image, valid * (colour + (1.0 - alpha) * fill - image), valid, valid * -fill
    behind, own = _read(pixels, 5 + channel, at) * _LEVEL, colour / (alpha + ALPHA_FLOOR)
    # Both in one form, so that an image that is its own background has an error of exactly zero.
    image = sqrt(recorded * recorded + LIGHT_FLOOR)
    render = sqrt(((1.0 - alpha) * behind) * behind + (colour * own + LIGHT_FLOOR))
    valid = where((level > CLIPPED_LEVEL - 0.5) & (render > image), 0.0, valid)
    slope = valid / render
    return image, valid * (render - image), slope * own, slope * -0.5 * (own * own + behind * behind)


@inlined
def _is_known(pixels: NDArray, left: int, top: int, right: int, bottom: int) -> bool:
    """Whether any pixel that the box's SSIM windows cover is valid."""
    found = np.uint8(0)
    for y in range(max(top - WINDOW_RADIUS, 0), min(bottom + WINDOW_RADIUS, pixels.shape[1])):
        for level in pixels[4, y, max(left - WINDOW_RADIUS, 0) : right + WINDOW_RADIUS]:
            found |= level
    return bool(found)


@kernel
def _compose(scratch: NDArray, rgba: NDArray, pixels: NDArray, background: NDArray, box: tuple) -> bool:
    """Fills the patch and its halo with the composited render and the image, and says whether they differ."""
    (left, top, right, bottom), (_, height, width) = box, rgba.shape
    first, last = max(left - _HALO, 0), min(right + _HALO, width)
    if first > left - _HALO or last < right + _HALO or top < _HALO or bottom + _HALO > height:
        scratch[_X:_GRAD] = 0
    errors = broadcast(0.0)
    for y in range(max(top - _HALO, 0), min(bottom + _HALO, height)):
        for x in range(first, last, LANES):
            is_inside = load(_LANE_NUMBERS, 0) < last - x
            for channel in range(3):
                image, error, _, _ = _compared(rgba, pixels, channel, background[channel], y * width + x)
                at = channel * _PLANE + (y - top + _HALO) * _STRIDE + _HALO + x - left
                store(scratch, _X + at, where(is_inside, image + error, 0.0))
                store(scratch, _Y + at, where(is_inside, image, 0.0))
                errors += where(is_inside, absolute(error), 0.0)
    return any_lane(errors > 0.0)


@kernel
def _ssim(scratch: NDArray, channel: int, width: int, height: int, image: tuple) -> float:
    """Returns a channel's summed 1 - SSIM in the patch, and leaves SSIM's gradient by the composited render."""
    render, photograph = _X + channel * _PLANE, _Y + channel * _PLANE
    for at in range(0, (height + 2 * _HALO) * _STRIDE, LANES):
        x, y = load(scratch, render + at), load(scratch, photograph + at)
        store(scratch, _SQUARES + at, x * x + y * y)
        store(scratch, _PRODUCTS + at, x * y)
    _blur_rows(scratch, (render, photograph, _SQUARES, _PRODUCTS), height + 2 * _HALO, width + _HALO)
    dissimilarity = broadcast(0.0)
    for row in range(height + _HALO):
        for column in range(0, width + _HALO, LANES):
            at = row * _STRIDE + column
            mean_x, mean_y = _blur(scratch, _ROWS + at, _STRIDE), _blur(scratch, _ROWS + _PLANE + at, _STRIDE)
            mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
            a = 2.0 * mean_product + MEAN_FLOOR
            b = 2.0 * (_blur(scratch, _ROWS + 3 * _PLANE + at, _STRIDE) - mean_product) + VARIANCE_FLOOR
            c = mean_squares + MEAN_FLOOR
            d = _blur(scratch, _ROWS + 2 * _PLANE + at, _STRIDE) - mean_squares + VARIANCE_FLOOR
            inverse = 1.0 / (c * d)
            ssim = a * b * inverse
            x, y = column - WINDOW_RADIUS, row - WINDOW_RADIUS
            dissimilarity += where(_within(x, y, (0, 0, width, height)) > 0.0, 1.0 - ssim, 0.0)
            inverse = 2.0 * inverse * _within(x, y, image)
            store(scratch, _SLOPES + at, inverse * (mean_y * (b - a) - mean_x * ssim * (d - c)))
            store(scratch, _SLOPES + _PLANE + at, -inverse * ssim * c)
            store(scratch, _SLOPES + 2 * _PLANE + at, inverse * a)
    _blur_rows(scratch, (_SLOPES, _SLOPES + _PLANE, _SLOPES + 2 * _PLANE), height + _HALO, width)
    for row in range(height):
        for at in range(row * _STRIDE, row * _STRIDE + width, LANES):
            inner = at + _HALO * _STRIDE + _HALO
            grad = _blur(scratch, _ROWS + at, _STRIDE)
            grad += load(scratch, render + inner) * _blur(scratch, _ROWS + _PLANE + at, _STRIDE)
            grad += load(scratch, photograph + inner) * _blur(scratch, _ROWS + 2 * _PLANE + at, _STRIDE)
            store(scratch, _GRAD + channel * _PLANE + at, grad)
    return reduce_sum(dissimilarity)


@inlined
def _sign(value: Lanes) -> Lanes:
    return where(value > 0.0, 1.0, where(value < 0.0, -1.0, 0.0))


@kernel
def _gradient(
    scratch: NDArray, rgba: NDArray, pixels: NDArray, background: NDArray, box: tuple, weights: tuple, out: NDArray
) -> float:
    """Writes the gradient of RGBA, and returns the loss without SSIM's part. `weights` are L1's and SSIM's."""
    (left, top, right, bottom), (_, height, width), (l1_weight, ssim_weight) = box, rgba.shape, weights
    total = broadcast(0.0)
    for y in range(top, bottom):
        for x in range(left, right, LANES):
            at, losses, alpha_grad = y * width + x, broadcast(0.0), broadcast(0.0)
            if not any_lane(_read(pixels, 4, at) + _read(pixels, len(pixels) - 1, at) > 0.0):  # nothing is known
                for channel in range(4):
                    store_some(out, channel * height * width + at, right - x, losses)
                continue
            if len(pixels) > MATTE_PLANES:
                weight, excess = _read(pixels, 8, at) * _LEVEL, _read(rgba, 3, at) - _read(pixels, 3, at) / 255.0
                losses, alpha_grad = weight * absolute(excess), weight * _sign(excess)
            for channel in range(4):
                prefetch(out, channel * height * width + at + _ROWS_AHEAD * width)
            for channel in range(3):
                _, error, by_colour, by_alpha = _compared(rgba, pixels, channel, background[channel], at)
                grad = _sign(error) * l1_weight
                if ssim_weight:
                    grad -= load(scratch, _GRAD + channel * _PLANE + (y - top) * _STRIDE + x - left) * ssim_weight
                store_some(out, channel * height * width + at, right - x, grad * by_colour)
                losses, alpha_grad = losses + absolute(error) * l1_weight, alpha_grad + grad * by_alpha
            store_some(out, 3 * height * width + at, right - x, alpha_grad)
            total += where(load(_LANE_NUMBERS, 0) < right - x, losses, 0.0)
    return reduce_sum(total)


@kernel
def fused_loss(
    counter: NDArray,
    rgba: NDArray,
    pixels: NDArray,
    background: NDArray,
    ssim_weight: float,
    patch_losses: NDArray,
    rgba_grad: NDArray,
) -> None:
    """`patch_losses` start as zeros."""
    scratch = aligned_floats(_SCRATCH + LANES)
    scratch[: len(scratch) if ssim_weight else 0] = 0
    _, height, width = rgba.shape
    across = -(-width // _PATCH_WIDTH)
    while True:
        patch = claim(counter)
        if patch >= len(patch_losses):
            return
        left, top = patch % across * _PATCH_WIDTH, patch // across * _PATCH_HEIGHT
        right, bottom = min(left + _PATCH_WIDTH, width), min(top + _PATCH_HEIGHT, height)
        box, image = (left, top, right, bottom), (-left, -top, width - left, height - top)
        has_ssim = ssim_weight > 0 and _is_known(pixels, *box) and _compose(scratch, rgba, pixels, background, box)
        for channel in range(3 * has_ssim):
            patch_losses[patch] += ssim_weight / 3 * _ssim(scratch, channel, right - left, bottom - top, image)
        weights = (1 - ssim_weight) / 3, has_ssim * ssim_weight / 3
        patch_losses[patch] += _gradient(scratch, rgba, pixels, background, box, weights, rgba_grad)
