"""Dense optical flow in torch: iterated Lucas-Kanade, from coarse to fine."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pad

from volucap_gs.render.filters import mean_3x3

_COARSEST_SIDE = 10
_ITERATIONS = 3
_DAMPING = 0.003**2  # a squared contrast to a pixel: where there is less, the coarser level's flow stands
_MAX_STEP_PX = 1.5


def pixel_centres(image: Tensor) -> Tensor:
    """[2, H, W]: x and y."""
    height, width = image.shape[-2:]
    across, down = (torch.arange(side, device=image.device) + 0.5 for side in (width, height))
    return torch.stack([across.expand(height, width), down[:, None].expand(height, width)])


def sampled(planes: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """[C, H, W] at [2, A, B] places in pixels, as [C, A, B]. The edge is repeated."""
    return _each_sampled(planes[None], places[None], mode)[0]


def _each_sampled(images: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    (height, width), (x, y) = images.shape[2:], places.unbind(1)
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1)
    return grid_sample(images, grid, mode, "border", align_corners=False)


def _halved(images: Tensor) -> Tensor:
    return avg_pool2d(images, 2, ceil_mode=True)


def _doubled(images: Tensor, like: Tensor) -> Tensor:
    height, width = like.shape[2:]
    return interpolate(images, scale_factor=2, mode="bilinear")[..., :height, :width]


def _refined(pairs: Tensor, flow: Tensor) -> Tensor:
    """Both are [N, 2, H, W]. `flow` is in this level's pixels, with one vector for 2 x 2 of them."""
    first, centres = pairs[:, 0], pixel_centres(pairs)
    for _ in range(_ITERATIONS):
        dense = _doubled(flow, pairs)
        second = _each_sampled(pairs[:, 1:], centres + dense)[:, 0]
        both = pad(first + second, (1, 1, 1, 1), "replicate").div_(4)
        x, y = both[:, 1:-1, 2:] - both[:, 1:-1, :-2], both[:, 2:, 1:-1] - both[:, :-2, 1:-1]
        # Solving for the whole flow, not for a step, lets textured pixels correct their plain neighbours.
        excess = (first - second).addcmul_(x, dense[:, 0]).addcmul_(y, dense[:, 1])
        products = torch.stack([_halved(a * b) for a, b in ((x, x), (x, y), (y, y), (x, excess), (y, excess))])
        xx, xy, yy, along_x, along_y = mean_3x3(products)
        prior = _DAMPING * mean_3x3(flow)
        xx, yy, along_x, along_y = xx + _DAMPING, yy + _DAMPING, along_x + prior[:, 0], along_y + prior[:, 1]
        solved = torch.stack([yy * along_x - xy * along_y, xx * along_y - xy * along_x], 1)
        flow = flow + (solved / (xx * yy - xy * xy)[:, None] - flow).clamp_(-_MAX_STEP_PX, _MAX_STEP_PX)
    return flow


def _coarse_to_fine(pairs: Tensor, finest: int) -> Tensor:
    pyramid = [pairs]
    while min(pyramid[-1].shape[2:]) >= 2 * _COARSEST_SIDE:
        pyramid.append(_halved(pyramid[-1]))
    flow = torch.zeros_like(_halved(pyramid[-1]))
    for level, images in reversed(list(enumerate(pyramid))):
        flow = _doubled(_refined(images, flow) if level >= finest else flow, images) * (2 if level else 1)
    return flow


def optical_flows(pairs: Sequence[Tensor], finest: int = 0) -> list[Tensor]:
    """For each [2, H, W] pair of images from 0 to 1: from each pixel of the first to its match, as [2, H, W] pixels.

    They are padded into one batch, since a flow takes a thousand small operations. The `finest` levels are skipped.
    """
    if not pairs:
        return []
    upright = [pair.mT if pair.shape[2] > pair.shape[1] else pair for pair in pairs]  # which need less padding
    height, width = (max(pair.shape[axis] for pair in upright) for axis in (1, 2))
    padded = [pad(pair, (0, width - pair.shape[2], 0, height - pair.shape[1]), "replicate") for pair in upright]
    return [
        (flow if given is used else flow.flip(0).mT)[:, : given.shape[1], : given.shape[2]]
        for flow, given, used in zip(_coarse_to_fine(torch.stack(padded), finest), pairs, upright, strict=True)
    ]
