"""The enhancer: a U-Net that changes a render, after looking up each of its patches in a reference picture."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from volucap_gs.prior import unet
from volucap_gs.prior.enhancer import backbone
from volucap_gs.prior.unet import Shapes, Weights, conv, conv_shapes
from volucap_gs.scene.view import View

_SHARPNESS = 20.0  # of the attention, on cosines
_CHANGE = 0.25  # that an output of 1 makes


def enhancer_shapes(width: int) -> Shapes:
    first = conv_shapes("render", 4, width) | conv_shapes("features", 2 * backbone.CHANNELS, width, 1)
    return first | unet.unet_shapes(width, backbone.CHANNELS, 4)


def rgba_of(view: View) -> Tensor:
    """[4, H, W], premultiplied."""
    planes = torch.from_numpy(np.dstack([view.colour, view.matte])).permute(2, 0, 1) / 255
    return torch.cat([planes[:3] * planes[3], planes[3:]])


def over_grey(rgba: Tensor) -> Tensor:
    return rgba[..., :3, :, :] + (1 - rgba[..., 3:, :, :]) / 2


class Enhancer(NamedTuple):
    weights: Weights
    backbone: Weights

    def features(self, rgba: Tensor) -> list[Tensor]:
        return backbone.features_of(self.backbone, over_grey(rgba))

    def __call__(self, renders: Tensor, references: Tensor) -> Tensor:
        """All are [B, 4, H, W] and premultiplied. The renders' sides are multiples of `unet.STRIDE`."""
        renders = renders.contiguous(memory_format=torch.channels_last)
        own, theirs = self.features(renders)[-1], self.features(references)[-1].flatten(2)
        attention = (_SHARPNESS * normalize(own).flatten(2).mT @ normalize(theirs)).softmax(2)
        found = (theirs @ attention.mT).view(own.shape)
        both = torch.cat([normalize(own), normalize(found)], 1).contiguous(memory_format=torch.channels_last)
        features = interpolate(conv(self.weights, "features", 4 * both), scale_factor=backbone.STRIDE, mode="bilinear")
        features += conv(self.weights, "render", 4 * renders - 2)
        return renders + _CHANGE * unet.unet(self.weights, features, normalize(theirs.mean(2)))

    @torch.no_grad()
    def enhanced(self, render: View, reference: View) -> View:
        device, (height, width) = self.backbone["conv1.bias"].device, render.matte.shape

        def padded(view: View) -> Tensor:
            rows, columns = view.matte.shape
            return pad(rgba_of(view).to(device), (0, -columns % unet.STRIDE, 0, -rows % unet.STRIDE))[None]

        rgba = self(padded(render), padded(reference))[0, :, :height, :width]
        straight = torch.cat([rgba[:3] / rgba[3].clamp(min=0.02), rgba[3:]]).clamp(0, 1)
        levels: NDArray = (255 * straight).round().byte().permute(1, 2, 0).cpu().numpy()
        return replace(render, colour=levels[..., :3].copy(), matte=levels[..., 3].copy())
