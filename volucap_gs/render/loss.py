"""The image loss, L1 + SSIM, in torch. It runs as it is on CUDA, and defines what the CPU kernel fuses."""

import torch
from torch import Tensor

from volucap_gs.render.ssim import dissimilarity

PLAIN_PLANES = 5  # a target with more has a backdrop
ALPHA_FLOOR, LIGHT_FLOOR = 1e-4, 1e-3
BURNT_OUT = 248  # a level from here up says only that there was at least this much light


def over_background(rgba: Tensor, pixels: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """The render and the photograph over one colour. Where the photograph is unknown, the two are equal."""
    levels = pixels / 255
    plate = background[:, None, None]
    photograph = torch.lerp(plate, levels[:3], levels[3])
    return torch.lerp(photograph, rgba[:3] + (1 - rgba[3]) * plate, levels[4]), photograph


def over_plate_background(rgba: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The render as the camera would have seen it, and the photograph.

    A sensor adds light, not encoded levels. Light is taken as the square of the level, which mixes within about two
    levels of sRGB's curve. Alpha is then true coverage and the colour is the subject's own, as a viewer assumes.
    """
    levels = pixels / 255
    light = rgba[:3].square() / (rgba[3] + ALPHA_FLOOR) + (1 - rgba[3]) * levels[5:8].square()
    photograph = (levels[:3].square() + LIGHT_FLOOR).sqrt()
    render = (light + LIGHT_FLOOR).sqrt()
    render = torch.where((pixels[:3] >= BURNT_OUT) & (render > photograph), photograph, render)
    return torch.lerp(photograph, render, levels[4]), photograph


def alpha_errors(rgba: Tensor, pixels: Tensor) -> Tensor:
    """[H, W], for a target with a backdrop."""
    return pixels[8] / 255 * (rgba[3] - pixels[3] / 255).abs()


def as_photographed(rgba: Tensor, pixels: Tensor, is_masked: bool) -> tuple[Tensor, Tensor]:
    """Over the backdrop if there is one, or else over grey; over black if there is no mask."""
    if len(pixels) > PLAIN_PLANES:
        return over_plate_background(rgba, pixels)
    return over_background(rgba, pixels, torch.full((3,), 0.5 * is_masked, device=rgba.device))


def image_loss(rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
    has_plate = len(pixels) > PLAIN_PLANES
    render, photograph = over_plate_background(rgba, pixels) if has_plate else over_background(rgba, pixels, background)
    loss = (render - photograph).abs().sum() * ((1 - ssim_weight) / 3)
    if ssim_weight:
        loss = loss + dissimilarity(render, photograph) * (ssim_weight / 3)
    return loss + alpha_errors(rgba, pixels).sum() if has_plate else loss
