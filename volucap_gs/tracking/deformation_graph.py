"""An embedded deformation graph (Sumner et al., 2007), with a robust as-rigid-as-possible regulariser."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry import quaternions, sh
from volucap_gs.scene.splats import Splats

NODES_PER_POINT, EDGES_PER_NODE = 4, 8
_TEAR_STRAIN = 0.25  # of the nodes' spacing: an edge strained this much has half its weight, so that limbs can part
_TEAR_GAP = 0.6  # likewise: nodes that put a point this far apart are on two sides of a tear
_DAMPING = 1e-3
_SOLVER_STEPS = 60
_BLOCK_ROWS = 16384
_product_terms = njit(inline="always")(quaternions.product_terms)


class SkinWeights(NamedTuple):
    """Points, and the nodes that each is skinned to, nearest first."""

    points: NDArray  # [N, 3], before the move
    nodes: NDArray  # [N, K]
    weights: NDArray  # [N, K]


class DataTerm(NamedTuple):
    """A quadratic cost d'Ad - 2b'd on each point's displacement d. A well-observed point has A near 1."""

    information: NDArray  # [N, 3, 3]: A
    rhs: NDArray  # [N, 3]: b


def farthest_points(points: NDArray, count: int) -> NDArray:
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
    def __init__(self, centres: NDArray, features: NDArray) -> None:
        """`features` are further coordinates, such as velocity, that tell touching limbs apart."""
        self.centres = centres.astype(np.float64)
        self.translations, self.rotations = np.zeros_like(self.centres), Rotation.identity(len(centres))
        self._tree = KDTree(np.hstack([centres, features]))
        gaps, neighbours = self._tree.query(self._tree.data, range(2, min(len(centres), EDGES_PER_NODE + 1) + 1))
        self.spacing = float(np.median(gaps[:, 0]))
        self._from, self._to = np.arange(len(centres)).repeat(gaps.shape[1]), neighbours.ravel()
        # A prop in mid air still has nearest neighbours, but should not be tied to them.
        self._edge_weights = np.exp(-np.square(gaps.ravel() / (2.5 * self.spacing)))

    def skin(self, points: NDArray, features: NDArray) -> SkinWeights:
        gaps, nodes = self._tree.query(
            np.hstack([points, features]), min(len(self.centres), NODES_PER_POINT), workers=-1
        )
        weights = np.exp((gaps[:, :1] ** 2 - gaps**2) / (0.8 * self.spacing) ** 2)
        return SkinWeights(points, nodes, weights / weights.sum(1, keepdims=True))

    def _arms(self, points: NDArray, nodes: NDArray) -> NDArray:
        """[N, K, 3]: from each moved node to where it puts its point."""
        return np.einsum("nkij,nkj->nki", self.rotations.as_matrix()[nodes], points[:, None] - self.centres[nodes])

    def _deformed(self, skin: SkinWeights) -> tuple[NDArray, NDArray, NDArray]:
        """Positions, arms and weights. Across a tear, a point goes with its nearest node and not half way."""
        arms = self._arms(skin.points, skin.nodes)
        proposals = arms + (self.centres + self.translations)[skin.nodes]
        disagreement = np.square(proposals - proposals[:, :1]).sum(2) / (_TEAR_GAP * self.spacing) ** 2
        weights = skin.weights * np.exp(-disagreement)
        weights /= weights.sum(1, keepdims=True)
        return np.einsum("nk,nki->ni", weights, proposals), arms, weights

    def positions(self, skin: SkinWeights) -> NDArray:
        return self._deformed(skin)[0]

    def deform(self, splats: Splats, skin: SkinWeights) -> Splats:
        """SH coefficients rotate with their splat."""
        rotations = self.rotations.as_matrix()
        offsets = self.centres + self.translations - np.einsum("nij,nj->ni", rotations, self.centres)
        sh_rotations = sh.rotation_matrices(rotations, splats.sh.shape[1]).astype(np.float32)
        nodes = np.dstack([rotations, offsets]), self.rotations.as_quat(canonical=True, scalar_first=True), sh_rotations
        moved = [np.empty(part.shape, np.float32) for part in (splats.means, splats.quats_wxyz, splats.sh)]

        def deform_block(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            own, results = (tuple(part[rows] for part in parts) for parts in (skin, moved))
            deform_rows(own, nodes, _TEAR_GAP * self.spacing, splats.quats_wxyz[rows], splats.sh[rows], results)

        in_parallel(deform_block, range(0, len(splats), _BLOCK_ROWS))
        return replace(splats, means=moved[0], quats_wxyz=moved[1], sh=moved[2])

    def _jacobian(self, nodes: NDArray, translation_weights: NDArray, arms: NDArray) -> sparse.bsr_array:
        """How points move with their nodes' translations and rotations. Rotations are scaled by the spacing."""
        blocks = np.zeros((*nodes.shape, 3, 6))
        for axis in range(3):
            after, before = (axis + 1) % 3, (axis + 2) % 3
            blocks[..., axis, axis] = translation_weights
            blocks[..., axis, 3 + after] = arms[..., before] / self.spacing
            blocks[..., axis, 3 + before] = -arms[..., after] / self.spacing
        starts = np.arange(len(nodes) + 1) * nodes.shape[1]
        return sparse.bsr_array(
            (blocks.reshape(-1, 3, 6), nodes.ravel(), starts), (3 * len(nodes), 6 * len(self.centres))
        )

    def _rigidity(self, stiffness: float) -> tuple[sparse.bsr_array, DataTerm]:
        """Each edge's residual is its far node's distance from where the near node's transform puts it."""
        ends, moved = np.stack([self._from, self._to], 1), self.centres + self.translations
        arms = self._arms(self.centres[self._to], ends)
        strains = moved[self._to] - moved[self._from] - arms[:, 0]
        weights = stiffness / EDGES_PER_NODE * self._edge_weights
        weights /= 1 + np.square(strains).sum(1) / (_TEAR_STRAIN * self.spacing) ** 2
        jacobian = self._jacobian(ends, np.array([1.0, -1.0]), arms)
        return jacobian, DataTerm(weights[:, None, None] * np.eye(3), weights[:, None] * strains)

    def gauss_newton_step(self, skin: SkinWeights, term: DataTerm, stiffness: float) -> None:
        """At a stiffness of 1, the regulariser weighs as much as a well-observed data term."""
        count = len(self.centres)
        _, arms, weights = self._deformed(skin)
        scale = count / len(skin.points)
        data = self._jacobian(skin.nodes, weights, arms * weights[..., None]), DataTerm(*(scale * p for p in term))
        system, rhs = _block_diagonal(np.tile(_DAMPING * np.eye(6), (count, 1, 1))), np.zeros(6 * count)
        for jacobian, (information, gradients) in (data, self._rigidity(stiffness)):
            transposed = jacobian.T
            system = system + transposed @ (_block_diagonal(information) @ jacobian)
            rhs += transposed @ gradients.ravel()
        rows = np.arange(count).repeat(np.diff(system.indptr))
        own = np.zeros((count, 6, 6))
        own[rows[rows == system.indices]] = system.data[rows == system.indices]
        step = cg(system, rhs, rtol=1e-3, maxiter=_SOLVER_STEPS, M=_block_diagonal(np.linalg.inv(own)))[0]
        step = step.reshape(count, 6)
        self.translations += step[:, :3]
        self.rotations = Rotation.from_rotvec(step[:, 3:] / self.spacing) * self.rotations


def _block_diagonal(blocks: NDArray) -> sparse.bsr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


@njit(nogil=True, cache=True, error_model="numpy")
def deform_rows(skin: tuple, nodes: tuple, tear: float, quats: NDArray, sh: NDArray, moved: tuple) -> None:
    """Fills `moved`'s means, quaternions and SH. Each node has a [3, 4] transform, a quaternion and an SH matrix.

    A node that would put a point `tear` from where its nearest does gets little weight.
    """
    (points, skin_nodes, weights), (transforms, node_quats, sh_rotations), (means, new_quats, new_sh) = (
        skin,
        nodes,
        moved,
    )
    proposals, sums = np.empty((skin_nodes.shape[1], 3)), np.empty(7)
    for row in range(len(points)):
        sums[:], total = 0, 0.0
        for rank, node in enumerate(skin_nodes[row]):
            disagreement = 0.0
            for axis in range(3):
                proposals[rank, axis] = transforms[node, axis, 3]
                for other in range(3):
                    proposals[rank, axis] += transforms[node, axis, other] * points[row, other]
                disagreement += (proposals[rank, axis] - proposals[0, axis]) ** 2
            weight = weights[row, rank] * np.exp(-disagreement / tear**2)
            total += weight
            for part in range(7):
                sums[part] += weight * (proposals[rank, part] if part < 3 else node_quats[node, part - 3])
        own = quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]
        w, x, y, z = _product_terms((sums[3], sums[4], sums[5], sums[6]), own)
        for part, value in enumerate((w, x, y, z)):
            new_quats[row, part] = value / np.sqrt(w * w + x * x + y * y + z * z)
        for axis in range(3):
            means[row, axis] = sums[axis] / total
            for term in range(sh.shape[1]):
                rotated = np.float32(0)
                for other in range(sh.shape[1]):
                    rotated += sh_rotations[skin_nodes[row, 0], term, other] * sh[row, other, axis]
                new_sh[row, term, axis] = rotated
