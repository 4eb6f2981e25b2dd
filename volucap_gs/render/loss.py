"""The picture loss, L1 + SSIM, in plain torch. It runs as it is on CUDA, and defines what the CPU kernel fuses."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW_RADIUS = 5
_BELL = np.exp(-0.5 * (np.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1) / 1.5) ** 2)
WINDOW = (_BELL / _BELL.sum()).astype(np.float32)
MEAN_FLOOR, VARIANCE_FLOOR = 0.01**2, 0.03**2
PLAIN_PLANES = 5  # a target with more has a backdrop
ALPHA_FLOOR, LIGHT_FLOOR = 1e-4, 1e-3


@cache
def _window_on(device: torch.device, channels: int) -> Tensor:
    return torch.tensor(np.tile(WINDOW, (channels, 1, 1, 1)), device=device)


def _blurred(planes: Tensor) -> Tensor:
    window = _window_on(planes.device, len(planes))
    rows = conv2d(planes[None], window, padding=(0, WINDOW_RADIUS), groups=len(planes))
    return conv2d(rows, window.transpose(2, 3), padding=(WINDOW_RADIUS, 0), groups=len(planes))[0]


def ssim_map(x: Tensor, y: Tensor) -> Tensor:
    """[3, H, W] each, zero-padded as in 3DGS."""
    mean_x, mean_y, squares, products = _blurred(torch.cat([x, y, x * x + y * y, x * y])).chunk(4)
    mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
    agreement = (2 * mean_product + MEAN_FLOOR) * (2 * (products - mean_product) + VARIANCE_FLOOR)
    return agreement / ((mean_squares + MEAN_FLOOR) * (squares - mean_squares + VARIANCE_FLOOR))


def over_background(rgba: Tensor, pixels: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """The render and the photograph over one colour. Where the photograph is unknown, the two are equal."""
    levels = pixels / 255
    backdrop = background[:, None, None]
    photograph = torch.lerp(backdrop, levels[:3], levels[3])
    return torch.lerp(photograph, rgba[:3] + (1 - rgba[3]) * backdrop, levels[4]), photograph


def over_backdrop(rgba: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The render as the camera would have seen it, and the photograph.

    A sensor adds light, not encoded levels. Light is taken as the square of the level, which mixes within a level or
    two of sRGB's curve. Alpha is then true coverage and the colour is the subject's own, as a viewer assumes.
    """
    levels = pixels / 255
    light = rgba[:3].square() / (rgba[3] + ALPHA_FLOOR) + (1 - rgba[3]) * levels[5:8].square()
    photograph = (levels[:3].square() + LIGHT_FLOOR).sqrt()
    return torch.lerp(photograph, (light + LIGHT_FLOOR).sqrt(), levels[4]), photograph


def alpha_errors(rgba: Tensor, pixels: Tensor) -> Tensor:
    """[H, W], for a target with a backdrop."""
    return pixels[8] / 255 * (rgba[3] - pixels[3] / 255).abs()


def as_photographed(rgba: Tensor, pixels: Tensor, is_masked: bool) -> tuple[Tensor, Tensor]:
    """Over the backdrop if there is one, or else over grey; over black if there is no mask."""
    if len(pixels) > PLAIN_PLANES:
        return over_backdrop(rgba, pixels)
    return over_background(rgba, pixels, torch.full((3,), 0.5 * is_masked, device=rgba.device))


def image_loss(rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
    has_backdrop = len(pixels) > PLAIN_PLANES
    render, photograph = over_backdrop(rgba, pixels) if has_backdrop else over_background(rgba, pixels, background)
    errors = (1 - ssim_weight) * (render - photograph).abs()
    if has_backdrop:
        errors = errors + alpha_errors(rgba, pixels)
    if ssim_weight:
        errors = errors + ssim_weight * (1 - ssim_map(render, photograph))
    return errors.sum() / 3
