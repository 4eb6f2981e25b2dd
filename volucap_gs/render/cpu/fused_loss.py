"""`render.loss.image_loss` and its gradient in one pass, a cache-sized patch at a time."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.render.cpu.columns import Lanes
from volucap_gs.render.cpu.kernel_pool import claim
from volucap_gs.render.cpu.simd import LANES, absolute, broadcast, inlined, kernel, load, reduce_sum, store, where
from volucap_gs.render.loss import ALPHA_FLOOR, CLIPPED_LEVEL, LIGHT_FLOOR, MATTE_PLANES
from volucap_gs.render.ssim import MEAN_FLOOR, VARIANCE_FLOOR, WINDOW, WINDOW_RADIUS

# A pixel's gradient depends on two SSIM windows around it: one in the forward pass and one in the backward.
_HALO = 2 * WINDOW_RADIUS
_PATCH_WIDTH, _PATCH_HEIGHT = 96, 64
_STRIDE = _PATCH_WIDTH + 3 * LANES
_PLANE = _STRIDE * (_PATCH_HEIGHT + 2 * _HALO)
# Planes of a thread's scratch. The first of them start at the halo's corner; each blur moves inward by a radius.
_X, _Y, _SQUARES, _PRODUCTS, _ROWS, _SLOPES, _GRAD = (_PLANE * index for index in (0, 1, 2, 3, 4, 8, 11))
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
_ONE, _LEVEL, _ALPHA_FLOOR, _LIGHT_FLOOR = map(np.float32, (1, 1 / 255, ALPHA_FLOOR, LIGHT_FLOOR))


def patch_count(height: int, width: int) -> int:
    return -(-height // _PATCH_HEIGHT) * -(-width // _PATCH_WIDTH)


@inlined
def _blur(scratch: NDArray, at: int, step: int) -> Lanes:
    result = load(scratch, at + WINDOW_RADIUS * step) * WINDOW[WINDOW_RADIUS]
    for tap in range(WINDOW_RADIUS):
        result += (load(scratch, at + tap * step) + load(scratch, at + (_HALO - tap) * step)) * WINDOW[tap]
    return result


@inlined
def _blur_rows(scratch: NDArray, source: int, planes: int, height: int, width: int) -> None:
    for plane in range(planes):
        for y in range(height):
            for x in range(0, width, LANES):
                at = plane * _PLANE + y * _STRIDE + x
                store(scratch, _ROWS + at, _blur(scratch, source + at, 1))


@inlined
def _within(x: int, y: int, box: tuple[int, int, int, int]) -> Lanes:
    columns = load(_LANE_NUMBERS, 0) + (x + 0.5)
    return where((columns > box[0]) & (columns < box[2]), 1.0 if box[1] <= y < box[3] else 0.0, 0.0)


@inlined
def _over_plate(colour: float, alpha: float, behind: float) -> tuple:
    """The level that the camera would record, and the subject's own colour."""
    own = colour / (alpha + _ALPHA_FLOOR)
    return np.sqrt(colour * own + (_ONE - alpha) * (behind * behind) + _LIGHT_FLOOR), own


@kernel
def _compose(scratch: NDArray, rgba: NDArray, pixels: NDArray, channel: int, fill: float, box: tuple) -> bool:
    """Fills the patch and its halo with the composited render and the image, and says whether they differ."""
    left, top, right, bottom = box
    first, last = max(left - _HALO, 0), min(right + _HALO, rgba.shape[2])
    if first > left - _HALO or last < right + _HALO or top < _HALO or bottom + _HALO > rgba.shape[1]:
        scratch[_X:_SQUARES] = 0
    differing = 0
    for y in range(max(top - _HALO, 0), min(bottom + _HALO, rgba.shape[1])):
        start = (y - top + _HALO) * _STRIDE + _HALO - left
        if len(pixels) > MATTE_PLANES:
            for signed_x in range(first, last):
                x = np.uintp(signed_x)
                recorded = pixels[channel, y, x] * _LEVEL
                image = np.sqrt(recorded * recorded + _LIGHT_FLOOR)
                render, _ = _over_plate(rgba[channel, y, x], rgba[3, y, x], pixels[5 + channel, y, x] * _LEVEL)
                is_clipped = (pixels[channel, y, x] >= CLIPPED_LEVEL) & (render > image)
                error = np.float32(0) if is_clipped else pixels[4, y, x] * _LEVEL * (render - image)
                scratch[np.uintp(_X + start + signed_x)] = image + error
                scratch[np.uintp(_Y + start + signed_x)] = image
                differing += error != 0
            continue
        for signed_x in range(first, last):
            x = np.uintp(signed_x)
            image = fill + pixels[3, y, x] * _LEVEL * (pixels[channel, y, x] * _LEVEL - fill)
            render = rgba[channel, y, x] + (_ONE - rgba[3, y, x]) * fill
            error = pixels[4, y, x] * _LEVEL * (render - image)
            scratch[np.uintp(_X + start + signed_x)] = image + error
            scratch[np.uintp(_Y + start + signed_x)] = image
            differing += error != 0
    return differing > 0


@kernel
def _ssim_slopes(scratch: NDArray, width: int, height: int, image: tuple) -> float:
    """Returns the patch's summed 1 - SSIM, and leaves its derivative by each blurred term, blurred along rows."""
    for at in range(0, (height + 2 * _HALO) * _STRIDE, LANES):
        x, y = load(scratch, _X + at), load(scratch, _Y + at)
        store(scratch, _SQUARES + at, x * x + y * y)
        store(scratch, _PRODUCTS + at, x * y)
    _blur_rows(scratch, _X, 4, height + 2 * _HALO, width + _HALO)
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
    _blur_rows(scratch, _SLOPES, 3, height + _HALO, width)
    return reduce_sum(dissimilarity)


@kernel
def _patch_gradient(scratch: NDArray, width: int, height: int, ssim_weight: float) -> float:
    """Leaves the gradient with respect to the composited render, and returns the summed L1."""
    errors = broadcast(0.0)
    for row in range(height):
        for column in range(0, width, LANES):
            at = row * _STRIDE + column
            inner = at + _HALO * _STRIDE + _HALO
            x, y = load(scratch, _X + inner), load(scratch, _Y + inner)
            errors += absolute(x - y) * _within(column, row, (0, 0, width, height))
            grad = where(x > y, 1.0 - ssim_weight, where(x < y, ssim_weight - 1.0, 0.0))
            if ssim_weight:
                slope = _blur(scratch, _ROWS + at, _STRIDE) + x * _blur(scratch, _ROWS + _PLANE + at, _STRIDE)
                grad -= ssim_weight * (slope + y * _blur(scratch, _ROWS + 2 * _PLANE + at, _STRIDE))
            store(scratch, _GRAD + at, grad)
    return reduce_sum(errors)


@kernel
def _compose_backward(
    scratch: NDArray, rgba: NDArray, pixels: NDArray, channel: int, fill: float, box: tuple, rgba_grad: NDArray
) -> None:
    """The backward pass of compositing: the gradients of colour and alpha."""
    left, top, right, bottom = box
    for y in range(top, bottom):
        start = _GRAD + (y - top) * _STRIDE - left
        if len(pixels) > MATTE_PLANES:
            for signed_x in range(left, right):
                x = np.uintp(signed_x)
                behind = pixels[5 + channel, y, x] * _LEVEL
                render, own = _over_plate(rgba[channel, y, x], rgba[3, y, x], behind)
                grad = scratch[np.uintp(start + signed_x)] * pixels[4, y, x] * np.float32(1 / (3 * 255)) / render
                recorded = pixels[channel, y, x] * _LEVEL
                image = np.sqrt(recorded * recorded + _LIGHT_FLOOR)
                is_clipped = (pixels[channel, y, x] >= CLIPPED_LEVEL) & (render > image)
                grad = np.float32(0) if is_clipped else grad
                rgba_grad[channel, y, x] = grad * own
                rgba_grad[3, y, x] -= grad * np.float32(0.5) * (own * own + behind * behind)
            continue
        for signed_x in range(left, right):
            x = np.uintp(signed_x)
            grad = scratch[np.uintp(start + signed_x)] * pixels[4, y, x] * np.float32(1 / (3 * 255))
            rgba_grad[channel, y, x] = grad
            rgba_grad[3, y, x] -= grad * fill


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _alpha_loss(rgba: NDArray, pixels: NDArray, box: tuple, rgba_grad: NDArray) -> float:
    left, top, right, bottom = box
    loss = np.float32(0)
    for y in range(top, bottom):
        for signed_x in range(left, right):
            x = np.uintp(signed_x)
            weight, excess = pixels[8, y, x] * _LEVEL, rgba[3, y, x] - pixels[3, y, x] * _LEVEL
            loss += weight * abs(excess)
            rgba_grad[3, y, x] += weight if excess > 0 else -weight if excess < 0 else np.float32(0)
    return loss  # type: ignore[return-value]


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
    """`patch_losses` and `rgba_grad` start as zeros."""
    memory = np.zeros(_GRAD + _PLANE + LANES, np.float32)
    scratch = memory[(-np.int64(memory.ctypes.data) % 64) // 4 :]
    _, height, width = rgba.shape
    across = -(-width // _PATCH_WIDTH)
    while True:
        patch = claim(counter)
        if patch >= len(patch_losses):
            return
        left, top = patch % across * _PATCH_WIDTH, patch // across * _PATCH_HEIGHT
        right, bottom = min(left + _PATCH_WIDTH, width), min(top + _PATCH_HEIGHT, height)
        for channel in range(3):
            fill = background[channel]
            if not _compose(scratch, rgba, pixels, channel, fill, (left, top, right, bottom)):
                continue
            if ssim_weight:
                image = -left, -top, width - left, height - top
                patch_losses[patch] += ssim_weight * _ssim_slopes(scratch, right - left, bottom - top, image) / 3
            l1 = _patch_gradient(scratch, right - left, bottom - top, ssim_weight)
            patch_losses[patch] += (1 - ssim_weight) * l1 / 3
            _compose_backward(scratch, rgba, pixels, channel, fill, (left, top, right, bottom), rgba_grad)
        if len(pixels) > MATTE_PLANES:
            patch_losses[patch] += _alpha_loss(rgba, pixels, (left, top, right, bottom), rgba_grad)
