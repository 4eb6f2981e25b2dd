"""Points in a sparse grid of cubes: a quick way to find what is near or connected."""

import itertools
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_STRIDES = np.array([1 << 42, 1 << 21, 1])
_AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ _STRIDES


class Voxels:
    def __init__(self, points: NDArray, size: float) -> None:
        cells = np.floor(points / size).clip(2 - 2**20, 2**20 - 2).astype(np.int64)
        self._keys, self.of_points = np.unique(cells @ _STRIDES, return_inverse=True)

    def __len__(self) -> int:
        return len(self._keys)

    def sums(self, values: NDArray) -> NDArray:
        """By voxel, of a value for each point."""
        return np.bincount(self.of_points, values, len(self))

    @cached_property
    def _touching(self) -> tuple[NDArray, NDArray]:
        """Every pair of voxels that share a corner, both ways round, and each with itself."""
        wanted = self._keys[:, None] + _AROUND
        found = np.searchsorted(self._keys, wanted).clip(max=len(self) - 1)
        is_there = self._keys[found] == wanted
        return np.nonzero(is_there)[0], found[is_there]

    def near(self, is_chosen: NDArray) -> NDArray:
        """Which points are in a voxel that holds or touches a chosen point's."""
        voxels, others = self._touching
        return (np.bincount(voxels, self.sums(is_chosen)[others], len(self)) > 0)[self.of_points]

    def components(self, is_solid: NDArray) -> NDArray:
        """Each point's connected component. A voxel that is not solid joins no other."""
        voxels, others = self._touching
        joins = is_solid[voxels] & is_solid[others]
        graph = coo_array((np.ones(joins.sum(), bool), (voxels[joins], others[joins])), (len(self), len(self)))
        return connected_components(graph, directed=False)[1][self.of_points]
