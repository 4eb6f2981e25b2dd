"""The encoder's motion model: patches of neighbouring splats, each moved by one affine map."""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.codec.decoder_state import node_centres
from volucap_gs.codec.layout import NODE
from volucap_gs.codec.quantization import UNITS_PER_PIXEL
from volucap_gs.codec.values import THREADS
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.morton import morton_order
from volucap_gs.geometry.transforms import normalized

_SPLATS_PER_NODE = 80
_JOINING_DISTANCE = 8 * UNITS_PER_PIXEL
_CANDIDATES = 6
_MAX_STRAIN = 2.0


def _tree(points: NDArray) -> cKDTree:
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def _sums(nodes: NDArray, values: NDArray, count: int) -> NDArray:
    return np.stack([np.bincount(nodes, column, count) for column in values.T], 1)


def _patches(points: NDArray) -> NDArray:
    """Each point's patch. Patches are compact, and numbered so that neighbours follow each other."""
    centres = points[morton_order(points)[::_SPLATS_PER_NODE]]
    for _ in range(3):
        patches = np.unique(_tree(centres).query(points, workers=THREADS)[1], return_inverse=True)[1]
        centres = _sums(patches, points, 0) / np.bincount(patches)[:, None]
    return patches


def nodes_for_births(points: NDArray, coords: NDArray, node_count: int) -> NDArray:
    """The node of the nearest living splat; away from them all, new nodes."""
    nodes = np.full(len(points), -1)
    if len(coords):
        distances, nearest = _tree(coords[:, :NODE]).query(points, distance_upper_bound=_JOINING_DISTANCE)
        near = np.isfinite(distances)
        nodes[near] = coords[nearest[near], NODE]
    if (alone := nodes < 0).any():
        nodes[alone] = node_count + _patches(points[alone])
    return nodes


def weighted_rotations(before: NDArray, now: NDArray, weights: NDArray) -> NDArray:
    """Each splat's rotation between two frames, as weighted quaternions that can be summed."""
    rotations = quaternions.multiply(now, before * np.array([1, -1, -1, -1], np.float32))
    return rotations * np.copysign(np.sqrt(weights) + 1e-4, rotations[:, 0])[:, None]


@numba.njit(nogil=True, cache=True, fastmath=True)
def _squared_errors(coords: NDArray, target: NDArray, nodes: NDArray, centres: NDArray, maps: NDArray) -> NDArray:
    """Squared distances between the positions that the nodes predict and the targets."""
    squares = np.zeros(len(coords))
    for row in range(len(coords)):
        node = nodes[row]
        for axis in range(3):
            error = coords[row, axis] + maps[node, axis, 3] - target[row, axis]
            for other in range(3):
                error += maps[node, axis, other] * (coords[row, other] - centres[node, other])
            squares[row] += error * error
    return squares


@numba.njit(nogil=True, cache=True, fastmath=True)
def _normal_equations(coords: NDArray, target: NDArray, weights: NDArray, centres: NDArray) -> NDArray:
    """[nodes, 4, 7]: the normal equations of each node's map, with their three right-hand sides."""
    sums, terms = np.zeros((len(centres), 4, 7)), np.ones(7)
    for row in range(len(coords)):
        node = coords[row, NODE]
        for axis in range(3):
            terms[axis] = coords[row, axis] - centres[node, axis]
            terms[4 + axis] = target[row, axis] - coords[row, axis]
        for left in range(4):
            for right in range(7):
                sums[node, left, right] += weights[row] * terms[left] * terms[right]
    return sums


def fit_motion(
    coords: NDArray, target: NDArray, steps: NDArray, splat_rotations: NDArray, count: int
) -> tuple[NDArray, NDArray]:
    """Each node's rotation, [count, 4], and its best-fit strain about its centre and translation, [count, 3, 4]."""
    nodes, centres = coords[:, NODE].astype(np.int64), node_centres(coords, count)
    rotations = normalized(_sums(nodes, splat_rotations, count) + np.array([1e-20, 0, 0, 0]))
    rigid = np.stack(quaternions.rotation_terms(*rotations.T), 1).reshape(-1, 3, 3) - np.eye(3)
    weights = steps**-2.0
    for attempt in range(4):
        sums = _normal_equations(coords, target, weights, centres)
        # A flat patch leaves its normal unconstrained, so regularize towards its splats' mean rotation.
        stiffness = UNITS_PER_PIXEL**2 * sums[:, 3, 3, None, None] / 4
        sums[:, :3, :3] += stiffness * np.eye(3)
        sums[:, :3, 4:] += stiffness * rigid.transpose(0, 2, 1)
        sums[sums[:, 3, 3] == 0, :, :4] = np.eye(4)
        maps = np.ascontiguousarray(np.linalg.solve(sums[:, :, :4], sums[:, :, 4:]).transpose(0, 2, 1))
        maps[:, :, :3] = maps[:, :, :3].clip(-_MAX_STRAIN, _MAX_STRAIN)
        if attempt < 3:  # reweight (IRLS): a residual's bits grow with its logarithm, so fit the majority
            weights = 1 / (steps**2 + _squared_errors(coords, target, nodes, centres, maps))
    return rotations, maps


def reassign_nodes(coords: NDArray, target: NDArray, steps: NDArray, maps: NDArray) -> NDArray:
    """Each splat's node. A badly predicted splat, as when a hand leaves a hip, moves to a neighbouring node."""
    nodes, centres = coords[:, NODE].astype(np.int64), node_centres(coords, len(maps))
    errors = _squared_errors(coords, target, nodes, centres, maps)
    lost = np.flatnonzero(errors > np.maximum(3 * steps, UNITS_PER_PIXEL) ** 2)
    used = np.flatnonzero(np.bincount(nodes))
    ranks = list(range(1, 1 + min(_CANDIDATES, len(used))))
    best = errors[lost] / 9
    for candidates in used[_tree(centres[used]).query(coords[lost, :NODE], ranks)[1].T]:
        tried = _squared_errors(coords[lost], target[lost], np.ascontiguousarray(candidates), centres, maps)
        nodes[lost[tried < best]] = candidates[tried < best]
        best = np.minimum(best, tried)
    return nodes
