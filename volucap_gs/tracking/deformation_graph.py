"""Rigid nodes that carry splats, held as rigidly together as the evidence allows (Sumner et al., 2007)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry import sh
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.skinning import carry_rows

NODES_TO_A_POINT, EDGES_TO_A_NODE = 4, 8
_TEAR = 0.25  # of the nodes' spacing: an edge strained this much holds at half strength, so that limbs can part
_DISSENT = 0.6  # likewise: nodes that put a point this far apart are on two sides of a tear
_DAMPING = 1e-3
_SOLVER_STEPS = 60
_BLOCK_ROWS = 16384


class SkinWeights(NamedTuple):
    """Points, and the nodes that carry each, nearest first."""

    points: NDArray  # [N, 3], before the move
    nodes: NDArray  # [N, K]
    weights: NDArray  # [N, K]


class DataTerm(NamedTuple):
    """Evidence on where points should go: the step d that minimises d'Ad - 2b'd. A sure point has A near 1."""

    certainties: NDArray  # [N, 3, 3]: A
    forces: NDArray  # [N, 3]: b


def spread_rows(points: NDArray, count: int) -> NDArray:
    """Farthest-point sampling, so that fingers and props get nodes too."""
    columns = np.ascontiguousarray(points.T, np.float32)
    rows, gaps = [0], np.full(len(points), np.inf, np.float32)
    while len(rows) < count:
        np.minimum(gaps, np.square(columns - columns[:, rows[-1], None]).sum(0), out=gaps)
        if not gaps.any():
            break
        rows.append(int(gaps.argmax()))
    return np.array(rows)


class DeformationGraph:
    def __init__(self, places: NDArray, traits: NDArray) -> None:
        """`traits` are further coordinates, such as velocity, that tell touching limbs apart."""
        self.places = places.astype(np.float64)
        self.shifts, self.turns = np.zeros_like(self.places), Rotation.identity(len(places))
        self._tree = KDTree(np.hstack([places, traits]))
        gaps, neighbours = self._tree.query(self._tree.data, range(2, min(len(places), EDGES_TO_A_NODE + 1) + 1))
        self.spacing = float(np.median(gaps[:, 0]))
        self._from, self._to = np.arange(len(places)).repeat(gaps.shape[1]), neighbours.ravel()
        # A prop in mid air still has nearest neighbours, but should not hang on them.
        self._bonds = np.exp(-np.square(gaps.ravel() / (2.5 * self.spacing)))

    def skin(self, points: NDArray, traits: NDArray) -> SkinWeights:
        gaps, nodes = self._tree.query(np.hstack([points, traits]), min(len(self.places), NODES_TO_A_POINT), workers=-1)
        weights = np.exp((gaps[:, :1] ** 2 - gaps**2) / (0.8 * self.spacing) ** 2)
        return SkinWeights(points, nodes, weights / weights.sum(1, keepdims=True))

    def _arms(self, points: NDArray, nodes: NDArray) -> NDArray:
        """[N, K, 3]: from each moved node to where it puts its point."""
        return np.einsum("nkij,nkj->nki", self.turns.as_matrix()[nodes], points[:, None] - self.places[nodes])

    def _carried(self, skin: SkinWeights) -> tuple[NDArray, NDArray, NDArray]:
        """Positions, arms and weights. Across a tear, a point goes with its nearest node and not half way."""
        arms = self._arms(skin.points, skin.nodes)
        proposals = arms + (self.places + self.shifts)[skin.nodes]
        dissent = np.square(proposals - proposals[:, :1]).sum(2) / (_DISSENT * self.spacing) ** 2
        weights = skin.weights * np.exp(-dissent)
        weights /= weights.sum(1, keepdims=True)
        return np.einsum("nk,nki->ni", weights, proposals), arms, weights

    def positions(self, skin: SkinWeights) -> NDArray:
        return self._carried(skin)[0]

    def carry(self, splats: Splats, skin: SkinWeights) -> Splats:
        """View-dependent colour turns with its splat."""
        turns = self.turns.as_matrix()
        offsets = self.places + self.shifts - np.einsum("nij,nj->ni", turns, self.places)
        sh_turns = sh.rotation_matrices(turns, splats.sh.shape[1]).astype(np.float32)
        nodes = np.dstack([turns, offsets]), self.turns.as_quat(canonical=True, scalar_first=True), sh_turns
        moved = [np.empty(part.shape, np.float32) for part in (splats.means, splats.quats_wxyz, splats.sh)]

        def carry_block(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            own, results = (tuple(part[rows] for part in parts) for parts in (skin, moved))
            carry_rows(own, nodes, _DISSENT * self.spacing, splats.quats_wxyz[rows], splats.sh[rows], results)

        in_parallel(carry_block, range(0, len(splats), _BLOCK_ROWS))
        return replace(splats, means=moved[0], quats_wxyz=moved[1], sh=moved[2])

    def _jacobian(self, nodes: NDArray, shift_weights: NDArray, arms: NDArray) -> sparse.bsr_array:
        """How points move with their nodes' shifts and turns. A turn is measured along a lever of one spacing."""
        blocks = np.zeros((*nodes.shape, 3, 6))
        for axis in range(3):
            after, before = (axis + 1) % 3, (axis + 2) % 3
            blocks[..., axis, axis] = shift_weights
            blocks[..., axis, 3 + after] = arms[..., before] / self.spacing
            blocks[..., axis, 3 + before] = -arms[..., after] / self.spacing
        starts = np.arange(len(nodes) + 1) * nodes.shape[1]
        return sparse.bsr_array(
            (blocks.reshape(-1, 3, 6), nodes.ravel(), starts), (3 * len(nodes), 6 * len(self.places))
        )

    def _rigidity(self, stiffness: float) -> tuple[sparse.bsr_array, DataTerm]:
        """Each edge wants its far node where its near node would carry it."""
        ends, moved = np.stack([self._from, self._to], 1), self.places + self.shifts
        arms = self._arms(self.places[self._to], ends)
        strains = moved[self._to] - moved[self._from] - arms[:, 0]
        holds = stiffness / EDGES_TO_A_NODE * self._bonds
        holds /= 1 + np.square(strains).sum(1) / (_TEAR * self.spacing) ** 2
        jacobian = self._jacobian(ends, np.array([1.0, -1.0]), arms)
        return jacobian, DataTerm(holds[:, None, None] * np.eye(3), holds[:, None] * strains)

    def follow(self, skin: SkinWeights, pulls: DataTerm, stiffness: float) -> None:
        """One Gauss-Newton step. At a stiffness of 1, a node's neighbours hold it as firmly as sure evidence."""
        count = len(self.places)
        _, arms, weights = self._carried(skin)
        share = count / len(skin.points)
        evidence = self._jacobian(skin.nodes, weights, arms * weights[..., None]), DataTerm(*(share * p for p in pulls))
        system, forces = _block_diagonal(np.tile(_DAMPING * np.eye(6), (count, 1, 1))), np.zeros(6 * count)
        for jacobian, (certainties, pushes) in (evidence, self._rigidity(stiffness)):
            transposed = jacobian.T
            system = system + transposed @ (_block_diagonal(certainties) @ jacobian)
            forces += transposed @ pushes.ravel()
        rows = np.arange(count).repeat(np.diff(system.indptr))
        own = np.zeros((count, 6, 6))
        own[rows[rows == system.indices]] = system.data[rows == system.indices]
        step = cg(system, forces, rtol=1e-3, maxiter=_SOLVER_STEPS, M=_block_diagonal(np.linalg.inv(own)))[0]
        step = step.reshape(count, 6)
        self.shifts += step[:, :3]
        self.turns = Rotation.from_rotvec(step[:, 3:] / self.spacing) * self.turns


def _block_diagonal(blocks: NDArray) -> sparse.bsr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))
