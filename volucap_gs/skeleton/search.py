"""Where to look for people who are not being followed yet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import MATTE_THRESHOLD
from volucap_gs.skeleton.contours import SmallMask
from volucap_gs.skeleton.crops import are_seen
from volucap_gs.skeleton.occlusion import Spheres

# In metres.
_VOXEL, _GRID, _HIP_HEIGHT, _MAX_REACH = 0.1, 0.7, 0.95, 6.0
_EXPLAINED, _COLUMN = 0.08, 0.3
_MIN_VOXELS, _MAX_PLACES, _ON_STAGE_VIEWS = 15, 12, 6
_MIN_SEEN, _MIN_INSIDE = 0.3, 0.9  # of the cameras, and of those that see a point


def _lattice(stage: StageSpace, spacing: float, heights: NDArray) -> NDArray:
    half = int(min(0.9 * stage.radius, _MAX_REACH) / spacing)
    across = spacing * np.arange(-half, half + 1)
    return np.stack(np.meshgrid(across + stage.focus[0], heights, across + stage.focus[2]), -1).reshape(-1, 3)


def are_on_stage(points: NDArray, cameras: Sequence[Camera]) -> NDArray:
    """Crew at the room's edge are in view of a few cameras only."""
    return np.sum([are_seen(camera, points) for camera in cameras], 0) >= min(_ON_STAGE_VIEWS, len(cameras) // 2 + 1)


def on_a_grid(stage: StageSpace, cameras: Sequence[Camera]) -> NDArray:
    """Hip heights all over the floor, from the centre outwards."""
    places = _lattice(stage, _GRID, np.array([_HIP_HEIGHT if stage.has_floor else stage.focus[1]]))
    places = places[are_on_stage(places, cameras)]
    return places[np.argsort(np.linalg.norm(places - stage.focus, axis=1))]


def visual_hull(stage: StageSpace, masks: Sequence[SmallMask]) -> NDArray:
    """The centres of its voxels."""
    points = _lattice(
        stage, _VOXEL, np.arange(0.1, 2.2, _VOXEL) if stage.has_floor else np.arange(-1.6, 1.6, _VOXEL) + stage.focus[1]
    )
    seen, outside = np.zeros((2, len(points)), int)
    for mask in masks:
        rows = np.flatnonzero(are_seen(mask.camera, points))
        xs, ys = mask.camera.project(points[rows])[0].clip(0, np.array(mask.levels.shape[::-1]) - 1).astype(int).T
        seen[rows] += 1
        outside[rows] += mask.levels[ys, xs] < MATTE_THRESHOLD
        is_kept = outside <= (1 - _MIN_INSIDE) * len(masks)
        points, seen, outside = points[is_kept], seen[is_kept], outside[is_kept]
    return points[(seen >= max(2, _MIN_SEEN * len(masks))) & (outside <= (1 - _MIN_INSIDE) * seen)]


def unexplained(points: NDArray, people: Sequence[NDArray]) -> NDArray:
    """Those that lie away from these people."""
    centres, radii = Spheres.of(people)
    return points[(cdist(points, centres) > radii + _EXPLAINED).all(1)]


def in_a_hull(voxels: NDArray) -> NDArray:
    """The centres of its fullest columns."""
    places = list[NDArray]()
    while len(voxels) >= _MIN_VOXELS and len(places) < _MAX_PLACES:
        plan = voxels[:, ::2]
        counts = cKDTree(plan).query_ball_point(plan, _COLUMN, return_length=True)
        if counts.max() < _MIN_VOXELS:
            break
        distances = np.linalg.norm(plan - plan[counts.argmax()], axis=1)
        places.append(voxels[distances <= _COLUMN].mean(0))
        voxels = voxels[distances > 1.5 * _COLUMN]
    return np.reshape(places, (-1, 3))
