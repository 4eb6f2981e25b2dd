"""SSIM in torch: the plain formula, and a summed loss with an analytic gradient."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW_RADIUS = 5
_GAUSSIAN = np.exp(-0.5 * (np.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1) / 1.5) ** 2)
WINDOW = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)
MEAN_FLOOR, VARIANCE_FLOOR = 0.01**2, 0.03**2


@cache
def _window_on(device: torch.device, channels: int) -> Tensor:
    return torch.tensor(np.tile(WINDOW, (channels, 1, 1, 1)), device=device)


def blurred(planes: Tensor) -> Tensor:
    window = _window_on(planes.device, len(planes))
    rows = conv2d(planes[None], window, padding=(0, WINDOW_RADIUS), groups=len(planes))
    return conv2d(rows, window.transpose(2, 3), padding=(WINDOW_RADIUS, 0), groups=len(planes))[0]


def ssim_map(x: Tensor, y: Tensor, blur: Callable[[Tensor], Tensor] = blurred) -> Tensor:
    """[3, H, W] each, zero-padded as in 3DGS."""
    mean_x, mean_y, squares, products = blur(torch.cat([x, y, x * x + y * y, x * y])).chunk(4)
    mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
    agreement = (2 * mean_product + MEAN_FLOOR) * (2 * (products - mean_product) + VARIANCE_FLOOR)
    return agreement / ((mean_squares + MEAN_FLOOR) * (squares - mean_squares + VARIANCE_FLOOR))


class _Dissimilarity(torch.autograd.Function):
    """Autograd would store a dozen images, and also back-propagate through the target's blurs."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        mean_x, mean_y, d, b = blurred(torch.cat([x, y, (x * x).addcmul_(y, y), x * y])).chunk(4)
        a, c = mean_x * mean_y, (mean_x * mean_x).addcmul_(mean_y, mean_y)
        # SSIM is ab / cd. Here a and b are held at half their size.
        b.sub_(a).add_(VARIANCE_FLOOR / 2)
        d.sub_(c).add_(VARIANCE_FLOOR)
        inverse = (c.add_(MEAN_FLOOR) * d).reciprocal_().mul_(4)
        ssim = (a.add_(MEAN_FLOOR / 2) * b).mul_(inverse)
        by_mean = b.sub_(a).mul_(mean_y).addcmul_(d.sub_(c).mul_(mean_x), ssim, value=-0.5)
        ctx.save_for_backward(x, y, torch.stack([by_mean, c.mul_(ssim).mul_(-0.5), a]).mul_(inverse).flatten(0, 1))
        return ssim.neg_().add_(1).sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, y, slopes = ctx.saved_tensors
        by_mean, by_square, by_product = blurred(slopes).chunk(3)
        return by_mean.addcmul_(x, by_square).addcmul_(y, by_product) * -grad, None


def dissimilarity(x: Tensor, y: Tensor) -> Tensor:
    """The sum of 1 - `ssim_map`, differentiable in `x`."""
    return _Dissimilarity.apply(x, y)
