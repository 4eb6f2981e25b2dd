"""Holds the inside of the silhouette opaque, from closer than any camera stood.

A sheet of paper is one layer of splats. The image loss lets it draw dark print as gaps, which the rasterizer's
dilation hides at the cameras' distance. So every few steps the splats are drawn with a close-up's dilation, and light
that passes through them is penalised. A thick body has layers behind, and lets none pass.
"""

from dataclasses import replace

import torch
from torch import Tensor

from volucap_gs.imaging.plate_background import FIRM_WEIGHT
from volucap_gs.render.backend import DeviceCamera
from volucap_gs.render.loss import MATTE_PLANES

INTERVAL = 6  # steps; a multiple of the minified steps' interval, so that the two never meet
_MAGNIFICATION = 2.5
_WEIGHT = 8.0  # beside the image loss
# Below the first, the other cameras dispute the mask. Above the second, more opacity would only blur.
_LEAST_ALPHA, _SOLID_ALPHA = 0.3, 0.97
_EDGE_FRACTION, _LEAST_EDGE_PX = 0.008, 2  # of the subject's side: a mask's edge is no surer than this


def close_up(camera: DeviceCamera) -> DeviceCamera:
    return replace(camera, blur_px2=camera.blur_px2 / _MAGNIFICATION**2)


def solidity_loss(rgba: Tensor, pixels: Tensor, subject_pixels: float) -> Tensor:
    """Summed over pixels. `pixels` is a masked `Target`'s."""
    is_solid = torch.minimum(pixels[3], pixels[4]) == 255
    edge = max(_LEAST_EDGE_PX, round(_EDGE_FRACTION * subject_pixels**0.5))
    if len(pixels) > MATTE_PLANES:
        is_solid &= pixels[8] >= FIRM_WEIGHT  # elsewhere it may be glass
        edge *= 2  # glass is unlike the plate too, in narrow highlights
    before, middle, after = slice(None, -2 * edge), slice(edge, -edge), slice(2 * edge, None)
    is_solid = is_solid[before] & is_solid[middle] & is_solid[after]
    is_solid = is_solid[:, before] & is_solid[:, middle] & is_solid[:, after]
    alpha = rgba[3, middle, middle]
    return _WEIGHT * ((_SOLID_ALPHA - alpha).relu() * (is_solid & (alpha > _LEAST_ALPHA))).sum()
