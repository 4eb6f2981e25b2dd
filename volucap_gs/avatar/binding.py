"""Ties points to the nodes near them, so that values at the nodes can be interpolated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from volucap_gs.render.backend import Backend

NODES_PER_POINT = 3
_SOFTENING = 0.004  # metres
_UNLIKE = 1.5  # on the squared difference in skinning weights: a finger must not follow the one beside it


@dataclass(frozen=True, eq=False)
class Binding:
    nodes: Tensor  # [N, NODES_PER_POINT]
    weights: Tensor  # likewise; each row sums to 1

    @classmethod
    def of(cls, points: Tensor, positions: Tensor, skinning_weights: Tensor, backend: Backend) -> Self:
        """A weight reaches 0 where its node stops being one of the nearest, so the interpolation is continuous."""
        distances, nodes = backend.nearest(points.detach(), positions, NODES_PER_POINT + 1)
        closeness, nodes = 1 / (distances + _SOFTENING), nodes[:, :-1].contiguous()
        nearest, *others = (skinning_weights.index_select(0, column) for column in nodes.T)
        unlike = torch.stack([(each - nearest).abs_().sum(1) for each in (nearest, *others)], 1)
        weights = (closeness[:, :-1] - closeness[:, -1:] + 1e-3) * (-_UNLIKE * unlike.square()).exp()
        return cls(nodes, weights / weights.sum(1, keepdim=True))

    def rows(self, chosen: Tensor) -> Self:
        return type(self)(self.nodes[chosen], self.weights[chosen])

    def to(self, device: torch.device) -> Self:
        return type(self)(self.nodes.to(device), self.weights.to(device))

    @cached_property
    def _by_node(self) -> tuple[Tensor, Tensor, Tensor]:
        nodes, order = self.nodes.flatten().sort(stable=True)
        return nodes, order // NODES_PER_POINT, self.weights.flatten()[order]

    def interpolate(self, values: Tensor) -> Tensor:
        """[nodes, C] to [N, C]."""
        return _Interpolate.apply(values, self)

    def sum_by_node(self, values: Tensor, node_count: int) -> Tensor:
        """The transpose of `interpolate`."""
        nodes, points, weights = self._by_node
        starts = torch.searchsorted(nodes, torch.arange(node_count, device=nodes.device))
        return embedding_bag(points, values.contiguous(), starts, mode="sum", per_sample_weights=weights)


class _Interpolate(torch.autograd.Function):
    """torch's own backward pass sorts the nodes again at every step."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, binding: Binding) -> Tensor:
        ctx.binding, ctx.count = binding, len(values)
        return embedding_bag(binding.nodes, values.detach(), mode="sum", per_sample_weights=binding.weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        return ctx.binding.sum_by_node(grad, ctx.count), None
