"""Small image filters in torch, over the last two dimensions. Shifted slices are quicker than pooling on a CPU."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad


def _over_3x3(planes: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """[C, H, W] or [N, C, H, W]. The edge is repeated."""
    padded = pad(planes, (1, 1, 1, 1), "replicate")
    rows = combine(combine(padded[..., :-2], padded[..., 1:-1]), padded[..., 2:])
    return combine(combine(rows[..., :-2, :], rows[..., 1:-1, :]), rows[..., 2:, :])


def mean_3x3(planes: Tensor) -> Tensor:
    return _over_3x3(planes, torch.add) / 9


def min_3x3(planes: Tensor) -> Tensor:
    return _over_3x3(planes, torch.minimum)


def max_3x3(planes: Tensor) -> Tensor:
    return _over_3x3(planes, torch.maximum)


def enlarged(planes: Tensor, factor: int) -> Tensor:
    """Each value becomes a square."""
    rows = planes[..., None].expand(*planes.shape, factor).flatten(-2)
    return rows[..., None, :].expand(*rows.shape[:-1], factor, -1).flatten(-3, -2)


def dilated(mask: Tensor, radius: int) -> Tensor:
    """[H, W] bool, by the disc of OpenCV's `MORPH_ELLIPSE`."""
    (height, width), padded = mask.shape, pad(mask, (radius,) * 4)
    result, rows, reach = torch.zeros_like(mask), padded[:, radius : radius + width], 0
    for down in range(radius, -1, -1):
        while reach < round((radius**2 - down**2) ** 0.5):
            reach += 1
            rows = rows | padded[:, radius - reach :][:, :width] | padded[:, radius + reach :][:, :width]
        result |= rows[radius - down :][:height] | rows[radius + down :][:height]
    return result
