"""Dense optical flow in torch: iterated Lucas-Kanade, from coarse to fine."""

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
    height, width = planes.shape[1:]
    grid = torch.stack([places[0] * (2 / width) - 1, places[1] * (2 / height) - 1], -1)
    return grid_sample(planes[None], grid[None], mode, "border", align_corners=False)[0]


def _halved(planes: Tensor) -> Tensor:
    return avg_pool2d(planes, 2, ceil_mode=True)


def _doubled(planes: Tensor, like: Tensor) -> Tensor:
    height, width = like.shape[-2:]
    return interpolate(planes[None], scale_factor=2, mode="bilinear")[0, :, :height, :width]


def _refined(pair: Tensor, flow: Tensor) -> Tensor:
    """`flow` is in this level's pixels, with one vector for 2 x 2 of them."""
    first, centres = pair[0], pixel_centres(pair)
    for _ in range(_ITERATIONS):
        dense = _doubled(flow, first)
        second = sampled(pair[1:], centres + dense)[0]
        both = pad((first + second)[None], (1, 1, 1, 1), "replicate")[0] / 4
        x, y = both[1:-1, 2:] - both[1:-1, :-2], both[2:, 1:-1] - both[:-2, 1:-1]
        # Solving for the whole flow, not for a step, lets textured pixels correct their plain neighbours.
        excess = first - second + x * dense[0] + y * dense[1]
        xx, xy, yy, along_x, along_y = mean_3x3(_halved(torch.stack([x * x, x * y, y * y, x * excess, y * excess])))
        prior = _DAMPING * mean_3x3(flow)
        xx, yy, along_x, along_y = xx + _DAMPING, yy + _DAMPING, along_x + prior[0], along_y + prior[1]
        solved = torch.stack([yy * along_x - xy * along_y, xx * along_y - xy * along_x]) / (xx * yy - xy * xy)
        flow = flow + (solved - flow).clamp(-_MAX_STEP_PX, _MAX_STEP_PX)
    return flow


def optical_flow(first: Tensor, second: Tensor, finest: int = 0) -> Tensor:
    """[2, H, W]: from each pixel of `first` to its match, in pixels. The `finest` levels are skipped.

    Both images are [H, W], from 0 to 1.
    """
    pyramid = [torch.stack([first, second])]
    while min(pyramid[-1].shape[1:]) >= 2 * _COARSEST_SIDE:
        pyramid.append(_halved(pyramid[-1]))
    flow = torch.zeros_like(_halved(pyramid[-1]))
    for level, pair in reversed(list(enumerate(pyramid))):
        flow = _doubled(_refined(pair, flow) if level >= finest else flow, pair) * (2 if level else 1)
    return flow
