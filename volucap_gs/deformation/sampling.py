"""A field's outputs as a differentiable operation: plain torch on a GPU, and the fused kernels on the CPU."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from volucap_gs.deformation import kernels
from volucap_gs.deformation.shape import CHANNELS, PLANES, SPACE_PLANES

Level = Sequence[Tensor]  # in the order of PLANES, the time planes cut to the wanted rows


def evaluate(places: Tensor, levels: Sequence[Level], weights: Tensor, biases: Tensor, heads: Tensor) -> Tensor:
    """[N, 3] from 0 to 1, in one equal group for each time, to [outputs, N]."""
    if places.device.type == "cpu":
        return _Fused.apply(places, weights, biases, heads, *chain.from_iterable(levels))
    return evaluate_plainly(places, levels, weights, biases, heads)


def evaluate_plainly(places: Tensor, levels: Sequence[Level], weights: Tensor, biases: Tensor, heads: Tensor) -> Tensor:
    features = torch.cat([_product(2 * places - 1, level) for level in levels], 1)
    return heads @ torch.addmm(biases, features, weights).relu().T


def _product(places: Tensor, level: Level) -> Tensor:
    factors = [
        _bilinear(plane[None], places[:, down], places[:, across])
        for plane, (down, across) in zip(level[:3], SPACE_PLANES.values(), strict=True)
    ]
    for axis, lines in enumerate(level[3:]):
        factors.append(_bilinear(lines[:, None], torch.zeros_like(places[:, axis]), places[:, axis]))
    return math.prod(factors[1:], start=factors[0])


def _bilinear(planes: Tensor, down: Tensor, across: Tensor) -> Tensor:
    grid = torch.stack([across, down], 1).reshape(len(planes), 1, -1, 2)
    sampled = grid_sample(planes.permute(0, 3, 1, 2), grid, padding_mode="border", align_corners=True)
    return sampled.permute(0, 2, 3, 1).reshape(-1, CHANNELS)


def _for_kernels(tensors: Sequence[Tensor]) -> tuple[NDArray, tuple, kernels.Network]:
    """The places, the levels and the network."""
    places, weights, biases, heads, *planes = (tensor.detach().contiguous().numpy() for tensor in tensors)
    levels = tuple(tuple(planes[start : start + len(PLANES)]) for start in range(0, len(planes), len(PLANES)))
    return places, levels, kernels.Network(weights, biases, heads)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(kernels.forward(*_for_kernels(tensors)))

    @staticmethod
    def backward(ctx: Any, output_grads: Tensor) -> tuple:
        (places, *others), wants_places = ctx.saved_tensors, ctx.needs_input_grad[0]
        grads = [torch.zeros(len(places) * wants_places, 3), *(torch.zeros(each.shape) for each in others)]
        given, (moves, level_sums, sums) = _for_kernels(ctx.saved_tensors), _for_kernels(grads)
        kernels.backward(*given, output_grads.contiguous().numpy(), level_sums, sums, moves)
        return grads[0] if wants_places else None, *grads[1:]
