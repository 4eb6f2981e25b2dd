"""Points on a rendered surface, and their projections into cameras."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from volucap_gs.geometry.transforms import invert_rigid, normalized, transform_points
from volucap_gs.scene.camera import Camera


def _camera_points(camera: Camera, depth: NDArray) -> NDArray:
    lens, rows, columns = camera.lens, *np.indices(depth.shape)
    rays = np.stack([(columns + 0.5 - lens.cx) / lens.fx, (rows + 0.5 - lens.cy) / lens.fy, np.ones(depth.shape)], -1)
    return rays * np.where(np.isfinite(depth), depth, np.nan)[..., None]


def unproject_depth(camera: Camera, depth: NDArray, chosen: NDArray) -> NDArray:
    return transform_points(invert_rigid(camera.cam_from_world), _camera_points(camera, depth)[chosen])


def surface_from_depth(camera: Camera, depth: NDArray, step: float) -> tuple[NDArray, NDArray]:
    """Points on a rendered surface and their normals, away from where its depth jumps by more than `step`."""
    local = _camera_points(camera, depth)
    here = local[2:-2:2, 2:-2:2]
    across, down = local[2:-2:2, 4::2] - local[2:-2:2, :-4:2], local[4::2, 2:-2:2] - local[:-4:2, 2:-2:2]
    is_smooth = np.maximum(np.abs(across[..., 2]), np.abs(down[..., 2])) < step
    is_smooth &= ~np.isnan(here[..., 2])
    normals = normalized(np.cross(down[is_smooth], across[is_smooth])) @ camera.rotation
    return transform_points(invert_rigid(camera.cam_from_world), here[is_smooth]), normals


def project_to_pixels(camera: Camera, valid: NDArray, positions: NDArray) -> tuple[tuple[NDArray, NDArray], NDArray]:
    """Each point's row and column, and its depth, which is NaN if the sensor does not cover it."""
    pixels, depths = camera.project(positions)
    is_inside = (depths > 0) & (pixels >= 0).all(1) & (pixels < valid.shape[::-1]).all(1)
    columns, rows = np.where(is_inside[:, None], pixels, 0).astype(int).T
    return (rows, columns), np.where(is_inside & valid[rows, columns], depths, np.nan)


def neighbours(positions: NDArray, radius: float) -> csr_array:
    """The [points, points] adjacency matrix within `radius`, including the diagonal."""
    pairs, count = KDTree(positions).query_pairs(radius, output_type="ndarray"), len(positions)
    first, second = np.vstack([pairs, pairs[:, ::-1], np.arange(count).repeat(2).reshape(-1, 2)]).T
    return csr_array((np.ones(len(first), np.float32), (first, second)), (count, count))


def voxel_downsample(positions: NDArray, spacing: float) -> NDArray:
    """The index of one point a voxel, chosen at random so that no camera is favoured."""
    order = np.random.default_rng(0).permutation(len(positions))
    cells = np.floor(positions[order] / spacing).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    return order[np.unique(cells, return_index=True)[1]]
