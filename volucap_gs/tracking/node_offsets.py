"""Offsets that neighbouring splats share, trained beside their own values.

What the motion solve leaves is mostly common to a patch: a small slide, or a change of shading. One splat's gradient is
too noisy to find that in a few steps. A patch's is not, and a patch that moves as one neither flickers nor costs bytes.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from volucap_gs.render.backend import Backend
from volucap_gs.tracking.segments import Segments
from volucap_gs.train.parameters import Parameters

NODES_PER_SPLAT = 3


class NodeOffsets:
    def __init__(self, means: Tensor, lr_scales: Tensor, every: int, names: Iterable[str], backend: Backend) -> None:
        """One splat in `every` is a node. `names` have three numbers a splat, and `lr_scales` multiply its share."""
        centres = means[::every]
        gaps, nodes = backend.nearest(means, centres, NODES_PER_SPLAT + 1)
        # Sumner et al.'s weights, which fall to zero at the next node and so need no length scale.
        weights = normalize((1 - gaps / gaps[:, -1:].clamp_min(1e-12)).square()[:, :NODES_PER_SPLAT] + 1e-6, 1)
        self._offsets = Parameters({name: torch.zeros_like(centres) for name in names}, backend)
        self._count = len(centres)
        self._bind(nodes[:, :NODES_PER_SPLAT].contiguous(), weights, weights * lr_scales[:, None])

    def _bind(self, nodes: Tensor, weights: Tensor, shares: Tensor) -> None:
        self._nodes, self._weights, self._shares = nodes, weights, shares
        entries = Segments.by(nodes.flatten(), self._count)
        self._members = entries._replace(rows=entries.rows // nodes.shape[1])
        self._member_weights = weights.flatten()[entries.rows]

    def take_rows(self, rows: Tensor) -> None:
        self._bind(self._nodes[rows], self._weights[rows], self._shares[rows])

    @torch.no_grad()
    def step(self, grads: Mapping[str, Tensor], rates: Mapping[str, float]) -> dict[str, Tensor]:
        """What one step of the nodes adds to each splat, given the splats' gradients."""
        for name, grad in grads.items():
            self._offsets[name].zero_().grad = self._members.sums(grad.flatten(1), self._member_weights)
        self._offsets.step(rates)
        return {
            name: embedding_bag(
                self._nodes, self._offsets[name].detach(), mode="sum", per_sample_weights=self._shares
            ).view_as(grad)
            for name, grad in grads.items()
        }
