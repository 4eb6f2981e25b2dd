"""An embedded deformation graph (Sumner et al., 2007), with a robust as-rigid-as-possible regulariser."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from volucap_gs.geometry import quaternions, sh
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.tracking.normal_equations import DataTerm, NormalEquations
from volucap_gs.train.strategy import rotation_matrices

NODES_PER_POINT, EDGES_PER_NODE = 4, 8
_CANDIDATES = 400  # for nodes, in a round
_TEAR_STRAIN = 0.25  # of the nodes' spacing: an edge strained this much has half its weight, so that limbs can part
_TEAR_GAP = 0.6  # likewise: nodes that put a point this far apart are on two sides of a tear


class SkinWeights(NamedTuple):
    """Points, and the nodes that each is skinned to, nearest first."""

    points: Tensor  # [N, 3], before the move
    nodes: Tensor  # [N, K]
    weights: Tensor  # [N, K]

    def rows(self, chosen: Tensor | slice) -> "SkinWeights":
        return SkinWeights(*(part[chosen] for part in self))


def farthest_points(points: Tensor, count: int) -> Tensor:
    """Farthest-point sampling, so that fingers and props get nodes too.

    One at a time would start thousands of kernels. A point that lies in the gap of no farther one is sure to be taken
    with its own, so each round takes many, and the `count` with the largest gaps are kept.
    """
    points = points - points[:1]  # `cdist` subtracts squared lengths
    gaps = points.norm(dim=1)
    rows, taken_at, least = points.new_zeros(1, dtype=torch.long), gaps.new_full((1,), torch.inf), 1e-3 * gaps.max()
    while gaps.max() > (taken_at[count - 1] if len(rows) == count else least):
        largest, candidates = gaps.topk(min(len(points), 2 * len(rows), _CANDIDATES))
        is_covered = (torch.cdist(points[candidates], points[candidates]) < largest).tril(-1).any(1)
        new = candidates[~is_covered & (largest > least)]
        taken_at, order = torch.cat([taken_at, gaps[new]]).topk(min(count, len(rows) + len(new)))
        rows = torch.cat([rows, new])[order]
        gaps = torch.minimum(gaps, torch.cdist(points[new], points).amin(0)).index_fill_(0, new, 0)
    return rows.sort().values


def displacement_term(steps: Tensor, weights: Tensor) -> DataTerm:
    return DataTerm(torch.diag_embed(weights[:, None].expand(-1, 3)), weights[:, None] * steps)


def _product(a: Tensor, b: Tensor) -> Tensor:
    return normalize(torch.stack(quaternions.product_terms(a.unbind(1), b.unbind(1)), 1))


class DeformationGraph:
    def __init__(self, centres: Tensor, features: Tensor, backend: Backend) -> None:
        """`features` are further coordinates, such as velocity, that tell touching limbs apart."""
        self.centres, self.translations = centres, torch.zeros_like(centres)
        self.quats_wxyz = torch.eye(1, 4, device=backend.device).repeat(len(centres), 1)
        self._backend, self._keys = backend, torch.cat([centres, features], 1)
        gaps, neighbours = (part[:, 1:] for part in backend.nearest(self._keys, self._keys, EDGES_PER_NODE + 1))
        self.spacing = float(gaps[:, 0].median())
        own = torch.arange(len(centres), device=backend.device)[:, None].expand_as(neighbours)
        self._edges = torch.stack([own, neighbours], 2).flatten(0, 1)
        # A prop in mid air still has nearest neighbours, but should not be tied to them.
        self._edge_weights = (-(gaps.flatten() / (2.5 * self.spacing)).square()).exp()

    def skin(self, points: Tensor, features: Tensor) -> SkinWeights:
        gaps, nodes = self._backend.nearest(torch.cat([points, features], 1), self._keys, NODES_PER_POINT)
        return SkinWeights(points, nodes, (-(gaps / (0.8 * self.spacing)).square()).softmax(1))

    def _proposals(self, points: Tensor, nodes: Tensor) -> Tensor:
        """[3, K, N]: where each of its nodes puts each point. The long axis is last, which a CPU vectorises."""
        rotations = rotation_matrices(self.quats_wxyz)
        offsets = self.centres + self.translations - (rotations * self.centres[:, None]).sum(2)
        maps = torch.cat([rotations, offsets[..., None]], 2).permute(2, 1, 0).reshape(12, -1)
        x, y, z, offset = maps.gather(1, nodes.T.flatten().expand(12, -1)).view(4, 3, -1, len(points))
        columns = points.T.contiguous()
        return offset.addcmul_(x, columns[0]).addcmul_(y, columns[1]).addcmul_(z, columns[2])

    def _deformed(self, skin: SkinWeights) -> tuple[Tensor, Tensor]:
        """Proposals and their [K, N] weights. Across a tear, a point goes with its nearest node and not half way."""
        proposals = self._proposals(skin.points, skin.nodes)
        disagreement = (proposals - proposals[:, :1]).square_().sum(0) / (_TEAR_GAP * self.spacing) ** 2
        weights = (-disagreement.clamp_max(50)).exp() * skin.weights.T
        return proposals, weights / weights.sum(0)

    def positions(self, skin: SkinWeights) -> Tensor:
        proposals, weights = self._deformed(skin)
        return (proposals * weights).sum(1).T.contiguous()

    def moved(self, splats: SplatTensors, skin: SkinWeights) -> SplatTensors:
        """Positions and orientations alone."""
        proposals, weights = self._deformed(skin)
        quats = self.quats_wxyz.T.gather(1, skin.nodes.T.flatten().expand(4, -1)).view(4, *weights.shape)
        return splats._replace(
            means=(proposals * weights).sum(1).T.contiguous(),
            quats_wxyz=_product((quats * weights).sum(1).T, splats.quats_wxyz),
        )

    def deform(self, splats: SplatTensors, skin: SkinWeights) -> SplatTensors:
        """SH coefficients rotate too, with the nearest node."""
        by_node = sh.rotation_matrices(rotation_matrices(self.quats_wxyz).cpu().numpy(), splats.sh_rest.shape[1] + 1)
        matrices = torch.tensor(by_node[:, 1:, 1:], dtype=torch.float32, device=self._backend.device)
        return self.moved(splats, skin)._replace(sh_rest=matrices[skin.nodes[:, 0]] @ splats.sh_rest)

    def _jacobians(self, translation_weights: Tensor, arms: Tensor) -> Tensor:
        """[N, 3, 6K], from [K, N] weights and [3, K, N] arms. Rotations are scaled by the spacing."""
        (x, y, z), weight = arms / self.spacing, translation_weights.expand_as(arms[0])
        zero = torch.zeros_like(x)
        terms = weight, zero, zero, zero, z, -y, zero, weight, zero, -z, zero, x, zero, zero, weight, y, -x, zero
        return torch.stack(terms).view(3, 6, *x.shape).permute(3, 0, 2, 1).flatten(2)

    def _arms(self, proposals: Tensor, nodes: Tensor) -> Tensor:
        return proposals - (self.centres + self.translations)[nodes].permute(2, 1, 0)

    def _rigidity(self, stiffness: float) -> tuple[Tensor, DataTerm]:
        """Each edge's residual is its far node's distance from where the near node's transform puts it."""
        proposals = self._proposals(self.centres[self._edges[:, 1]], self._edges)
        strains = proposals[:, 1] - proposals[:, 0]
        weights = stiffness / EDGES_PER_NODE * self._edge_weights
        weights = weights / (1 + strains.square().sum(0) / (_TEAR_STRAIN * self.spacing) ** 2)
        signs = 1.0 - 2 * torch.arange(2, device=strains.device)[:, None]
        return self._jacobians(signs, self._arms(proposals, self._edges)), displacement_term(strains.T, weights)

    def equations_for(self, skin: SkinWeights) -> NormalEquations:
        return NormalEquations(len(self.centres), [skin.nodes, self._edges])

    def gauss_newton_step(
        self, equations: NormalEquations, skin: SkinWeights, term: DataTerm, stiffness: float
    ) -> None:
        """At a stiffness of 1, the regulariser weighs as much as a well-observed data term."""
        (proposals, weights), scale = self._deformed(skin), len(self.centres) / len(skin.points)
        jacobians = self._jacobians(weights, self._arms(proposals, skin.nodes) * weights)
        step = equations.solve([(jacobians, DataTerm(*(scale * part for part in term))), self._rigidity(stiffness)])
        self.translations = self.translations + step[:, :3]
        turns = torch.cat([torch.ones_like(step[:, :1]), step[:, 3:] / (2 * self.spacing)], 1)
        self.quats_wxyz = _product(turns, self.quats_wxyz)
