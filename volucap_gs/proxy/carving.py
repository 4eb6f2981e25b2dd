"""Space carving by the splats' silhouettes and depths, and marching cubes on what is left."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from skimage.measure import marching_cubes

from volucap_gs.codec.probe import directions
from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.proxy.depth_maps import DepthMaps, depth_maps
from volucap_gs.scene.mesh import Mesh
from volucap_gs.scene.splats import Splats, sanitized
from volucap_gs.scene.viewpoint import Extent

_FORWARDS = directions(28)[:14]  # each also serves for its opposite
_PIXELS_A_SIDE = 400
_TRIANGLES_A_SQUARED_CELL = 2.4  # of a standing person, with the cells counted along the height
_MAX_CELLS = 8_000_000
_GAP, _MIN_PART = 0.15, 0.001  # of the scene's middle side, and of its surface
_NOTHING = Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int32))
_ROUNDING = 0.1  # in cells: flat triangles cut the corners of a round limb
_SKIN = 1.0  # in pixels, from a splat's centre to the surface


@numba.njit(nogil=True, cache=True, fastmath=True)
def _carve(distances: NDArray, to_image: NDArray, pixels_a_cell: float, maps: tuple[NDArray, NDArray, NDArray]) -> None:
    """Raises each grid point's signed distance, in cells, to what one view shows of it."""
    outline, front, back = maps
    for i, j, k in np.ndindex(distances.shape):
        if distances[i, j, k] > 2:
            continue
        x = to_image[0, 0] * i + to_image[0, 1] * j + to_image[0, 2] * k + to_image[0, 3]
        y = to_image[1, 0] * i + to_image[1, 1] * j + to_image[1, 2] * k + to_image[1, 3]
        z = to_image[2, 0] * i + to_image[2, 1] * j + to_image[2, 2] * k + to_image[2, 3]
        row, column = min(max(round(y), 0), outline.shape[0] - 1), min(max(round(x), 0), outline.shape[1] - 1)
        # A gap in depth is only an upper bound on the distance, and a poor one where the surface slopes away.
        gap = min(max(front[row, column] - z, z - back[row, column]) - _SKIN, pixels_a_cell)
        distances[i, j, k] = max(distances[i, j, k], max(outline[row, column], gap) / pixels_a_cell)


def _surface(views: list[DepthMaps], low: NDArray, high: NDArray, cell: float) -> Mesh:
    origin = (np.floor(low / cell) - 1) * cell  # the same lattice in every frame, so that still parts stay still
    distances = np.full(np.ceil((high - origin) / cell).astype(int) + 2, -2, np.float32)
    for camera, *maps in views:
        to_image = np.column_stack([camera.axes * cell, camera.axes @ origin - camera.corner]) / camera.pixel
        _carve(distances, to_image, cell / camera.pixel, tuple(maps))
    distances = np.pad(distances - _ROUNDING, 1, constant_values=1)  # the border closes the mesh
    if distances.min() >= 0:
        return _NOTHING
    distances[np.abs(distances) < 0.01] = 0.01  # a vertex on a grid point would make triangles of no area
    vertices, triangles, *_ = marching_cubes(distances, 0)
    return Mesh(origin + (vertices - 1.0) * cell, triangles)


class _Part(NamedTuple):
    """Splats that stand apart from the rest, and are carved at a resolution of their own size."""

    views: list[DepthMaps]
    low: NDArray
    high: NDArray
    size: float


def _parts(splats: Splats) -> Iterator[_Part]:
    box, areas = Extent([splats]).box, splats.areas
    voxels = Voxels(splats.means, max(_GAP * float(np.median(box.high - box.low)), 1e-3))
    components = voxels.components(np.ones(len(voxels), bool))
    for component in np.flatnonzero(np.bincount(components, areas) > _MIN_PART * areas.sum()):
        own = splats.rows(components == component)
        size = max(Extent([own]).size, float(np.exp(np.median(own.log_scales.max(1)))))
        views = in_parallel(partial(depth_maps, own, pixel=size / _PIXELS_A_SIDE), _FORWARDS)
        low, high = np.quantile(own.means, [0.0002, 0.9998], axis=0)
        yield _Part(views, low - 0.02 * size, high + 0.02 * size, size)


def _joined(meshes: list[Mesh]) -> Mesh:
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    triangles = [mesh.triangles + first for mesh, first in zip(meshes, firsts, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(triangles))


class ProxyBuilder:
    """Its cells only grow from frame to frame, and only when a frame would have too many triangles."""

    def __init__(self, max_triangles: int) -> None:
        self._max_triangles, self._cell = max_triangles, 0.0

    def mesh(self, splats: Splats) -> Mesh:
        if not (parts := list(_parts(sanitized(splats.with_sh_degree(0))))):
            return _NOTHING
        # Too fine at first, so that the second try is near the limit.
        size, volume = max(part.size for part in parts), sum(np.prod(part.high - part.low) for part in parts)
        cell = self._cell or 0.5 * size * math.sqrt(_TRIANGLES_A_SQUARED_CELL / self._max_triangles)
        cell = max(cell, (volume / _MAX_CELLS) ** (1 / 3))
        while len((mesh := _joined([_surface(*part[:3], cell) for part in parts])).triangles) > self._max_triangles:
            cell *= 1.02 * math.sqrt(len(mesh.triangles) / self._max_triangles)
        self._cell = cell
        return mesh
