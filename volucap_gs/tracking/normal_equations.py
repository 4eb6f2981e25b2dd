"""The block-sparse normal equations of a deformation graph, solved by preconditioned conjugate gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from volucap_gs.tracking.segments import Segments

_DAMPING = 1e-3
_MAX_ITERATIONS, _CHECK_INTERVAL = 40, 8  # a check waits for the device
_TOLERANCE = 1e-2
_UNKNOWNS = 6  # of a node: a translation and a rotation


class DataTerm(NamedTuple):
    """A quadratic cost d'Ad - 2b'd on each point's displacement d. A well-observed point has A near 1."""

    information: Tensor  # [N, 3, 3]: A
    rhs: Tensor  # [N, 3]: b


class NormalEquations:
    """Every row of blocks is padded to one length (ELLPACK), so that a product with the matrix is one `bmm`."""

    def __init__(self, node_count: int, term_nodes: Sequence[Tensor]) -> None:
        """`term_nodes` has, for each term, the [N, K] nodes that its residuals depend on."""
        self._count, self._term_nodes = node_count, term_nodes
        own = torch.arange(node_count, device=term_nodes[0].device)
        keys = [(nodes[:, None] * node_count + nodes[:, :, None]).flatten() for nodes in (own[:, None], *term_nodes)]
        pairs, pair_of = torch.cat(keys).unique(return_inverse=True)
        rows = pairs // node_count
        ranks = torch.arange(len(pairs), device=own.device) - torch.searchsorted(rows, rows)
        width = int(ranks.max()) + 1
        slots = rows * width + ranks
        self._columns = own.new_zeros(node_count * width).index_copy_(0, slots, pairs % node_count)
        self._diagonal, *term_slots = slots[pair_of].split(list(map(len, keys)))
        self._segments = [
            self._block_rows(each, nodes.shape[1]) for each, nodes in zip(term_slots, term_nodes, strict=True)
        ]

    def _block_rows(self, slots: Tensor, count: int) -> Segments:
        """Sums a term's [N, 6K, 6K] products where they lie, to [6, blocks, 6]. K is `count`."""
        pairs, starts = Segments.by(slots, len(self._columns))
        unknowns = torch.arange(_UNKNOWNS, device=slots.device)[:, None]
        rows = (pairs // count * _UNKNOWNS + unknowns) * count + pairs % count
        return Segments(rows.flatten(), (starts + unknowns * len(pairs)).flatten())

    def solve(self, terms: Sequence[tuple[Tensor, DataTerm]]) -> Tensor:
        """[nodes, 6], from each term's [N, 3, 6K] Jacobians and its cost."""
        device = self._columns.device
        blocks = torch.zeros(len(self._columns), _UNKNOWNS, _UNKNOWNS, device=device)
        blocks[self._diagonal] = _DAMPING * torch.eye(_UNKNOWNS, device=device)
        rhs = torch.zeros(self._count, _UNKNOWNS, device=device)
        for nodes, segments, (jacobians, term) in zip(self._term_nodes, self._segments, terms, strict=True):
            products = jacobians.mT @ (term.information @ jacobians)
            blocks += segments.sums(products.view(-1, _UNKNOWNS)).view(_UNKNOWNS, -1, _UNKNOWNS).transpose(0, 1)
            rhs.index_add_(0, nodes.flatten(), (jacobians * term.rhs[..., None]).sum(1).view(-1, _UNKNOWNS))
        inverses = torch.linalg.inv_ex(blocks[self._diagonal]).inverse
        return self._conjugate_gradients(blocks.view(self._count, -1, _UNKNOWNS), inverses, rhs)

    def _conjugate_gradients(self, matrix: Tensor, inverses: Tensor, residual: Tensor) -> Tensor:
        solution, direction = torch.zeros_like(residual), torch.zeros_like(residual)
        limit, last = _TOLERANCE * residual.norm(), residual.new_ones(())
        for iteration in range(_MAX_ITERATIONS):
            if iteration % _CHECK_INTERVAL == 0 and residual.norm() <= limit:
                break
            preconditioned = (inverses * residual[:, None]).sum(2)
            size = (residual * preconditioned).sum().clamp_min(1e-30)
            direction, last = preconditioned.addcmul_(size / last, direction), size
            product = (direction.index_select(0, self._columns).view(self._count, 1, -1) @ matrix)[:, 0]
            length = size / (direction * product).sum().clamp_min(1e-30)
            solution, residual = solution.addcmul_(length, direction), residual.addcmul(length, product, value=-1)
        return solution
