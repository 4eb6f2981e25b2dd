"""The image loss, L1 + SSIM, in torch. CUDA runs it directly, and it is the reference for the fused CPU kernel."""

import torch
from torch import Tensor

from volucap_gs.render.ssim import dissimilarity

MATTE_PLANES = 5  # a target with more has a plate background
ALPHA_FLOOR, LIGHT_FLOOR = 1e-4, 1e-3
CLIPPED_LEVEL = 248  # a level from here up is clipped: it is only a lower bound on the light


def over_background(rgba: Tensor, pixels: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """The render and the image composited over one colour. Where the image is invalid, the two are equal."""
    levels = pixels / 255
    colour = background[:, None, None]
    image = torch.lerp(colour, levels[:3], levels[3])
    return torch.lerp(image, rgba[:3] + (1 - rgba[3]) * colour, levels[4]), image


def over_plate_background(rgba: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The render composited over the plate as the camera would have recorded it, and the image.

    A sensor adds linear light, not encoded levels. Gamma 2 is used, which blends within about two levels of sRGB's
    curve. Alpha is then true coverage and the colour is the subject's own, as a viewer assumes.
    """
    levels = pixels / 255
    light = rgba[:3].square() / (rgba[3] + ALPHA_FLOOR) + (1 - rgba[3]) * levels[5:8].square()
    image = (levels[:3].square() + LIGHT_FLOOR).sqrt()
    render = (light + LIGHT_FLOOR).sqrt()
    render = torch.where((pixels[:3] >= CLIPPED_LEVEL) & (render > image), image, render)
    return torch.lerp(image, render, levels[4]), image


def alpha_errors(rgba: Tensor, pixels: Tensor) -> Tensor:
    """[H, W]: the weighted alpha loss of a target with a plate background."""
    return pixels[8] / 255 * (rgba[3] - pixels[3] / 255).abs()


def composite_for_comparison(rgba: Tensor, pixels: Tensor, is_masked: bool) -> tuple[Tensor, Tensor]:
    """Render and image over the plate if there is one, or else over grey; over black if there is no mask."""
    if len(pixels) > MATTE_PLANES:
        return over_plate_background(rgba, pixels)
    return over_background(rgba, pixels, torch.full((3,), 0.5 * is_masked, device=rgba.device))


def image_loss(rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
    has_plate = len(pixels) > MATTE_PLANES
    render, image = over_plate_background(rgba, pixels) if has_plate else over_background(rgba, pixels, background)
    loss = (render - image).abs().sum() * ((1 - ssim_weight) / 3)
    if ssim_weight:
        loss = loss + dissimilarity(render, image) * (ssim_weight / 3)
    return loss + alpha_errors(rgba, pixels).sum() if has_plate else loss
