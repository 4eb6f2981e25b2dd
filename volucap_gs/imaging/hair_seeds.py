"""Seed points for loose hair and threads that the masks omit, where most cameras see a difference from the plate."""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.plate_background import HAIR_RANGE
from volucap_gs.scene.points import Points
from volucap_gs.scene.view import View, subject_size

MIN_CAMERAS = 7
_MIN_AGREEMENT = 0.55  # of the cameras with an answer; a hair is invisible against a wall of its own colour
_RAYS = 12_000
_DEPTH_PX = 300  # a ray is searched this far in front of and behind the subject's centre


def find_hair_seeds(views: Sequence[View], hull: Points, max_count: int) -> Points:
    """Each seed takes the colour of the nearest hull point, since the images show hair mixed with the background."""
    maps = [(view.camera, view.plate.traces) for view in views if view.plate]
    if len(maps) < MIN_CAMERAS or not len(hull):
        return Points.none()
    cameras = [camera.with_lens(camera.lens.resized(*traces.shape[::-1])) for camera, traces in maps]
    centre, rng = np.median(hull.positions[:: 1 + len(hull) // 1000], 0), np.random.default_rng(0)
    starts, steps = [], []
    for camera, (_, traces) in zip(cameras, maps, strict=True):
        pixels = rng.permutation(np.argwhere(traces > 0))[: _RAYS // len(maps), ::-1] + 0.5
        lens, depth = camera.lens, camera.project(centre[None])[1][0]
        rays = np.c_[(pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy), np.ones(len(pixels))] @ camera.rotation
        starts.append(camera.centre + depth * rays)
        steps.append(rays * depth / lens.fx)
    projections = np.array([camera.projection_matrix for camera in cameras])
    layouts = np.c_[np.cumsum([1] + [traces.size for _, traces in maps[:-1]]), [traces.shape for _, traces in maps]]
    flat = np.concatenate([np.zeros(1, np.int8), *(traces.ravel() for _, traces in maps)])
    order = rng.permutation(len(maps))  # neighbouring cameras agree, so shuffling rejects a point sooner
    rig = projections[order], layouts[order], flat
    searched = in_parallel(lambda rays: _search(*rays, *rig), zip(starts, steps, strict=True))
    points, agreements = map(np.concatenate, zip(*searched, strict=True))
    found = np.flatnonzero(agreements >= _MIN_AGREEMENT)
    positions = points[found[np.argsort(-agreements[found], kind="stable")[:max_count]]]
    every = 1 + len(hull) // 50_000
    gaps, nearest = KDTree(hull.positions[::every], balanced_tree=False).query(positions)
    # Far from the hull few cameras have an answer, and the rays of different hairs cross by chance.
    is_near = gaps < HAIR_RANGE * subject_size(views, hull.positions)
    return Points(positions[is_near], hull.colours[::every][nearest[is_near]])


def are_near(positions: NDArray, hair_seeds: Points, radius: float) -> NDArray:
    near = np.isfinite(positions).all(1)  # the tree refuses the others
    near[near] = KDTree(hair_seeds.positions).query(positions[near], distance_upper_bound=radius)[0] < radius
    return near


@njit(nogil=True, cache=True, error_model="numpy")
def _search(starts: NDArray, steps: NDArray, projections: NDArray, layouts: NDArray, traces: NDArray) -> tuple:
    """The point on each ray that most cameras agree on, and their fraction."""
    points, agreements = starts.copy(), np.zeros(len(starts))
    distances, places = np.empty(2 * _DEPTH_PX, np.float32), np.empty(2 * _DEPTH_PX, np.uint32)
    seen, unseen = np.empty(2 * _DEPTH_PX, np.int16), np.empty(2 * _DEPTH_PX, np.int16)
    found = np.empty(2 * _DEPTH_PX, np.int8)
    for ray in range(len(starts)):
        count = 2 * _DEPTH_PX
        for each in range(count):
            distances[each], seen[each], unseen[each] = each - _DEPTH_PX, 0, 0
        for index in range(len(layouts)):
            start, step = _projected(projections[index], starts[ray], 1), _projected(projections[index], steps[ray], 0)
            _find_pixels(
                start, step, distances, count, (layouts[index, 0], layouts[index, 1], layouts[index, 2]), places
            )
            for each in range(count):
                found[each] = traces[places[each]]
            needed = int(3 * (index + 1) >= len(layouts))  # a third of the cameras would have seen it by now
            count = _count_and_drop(found, count, needed, distances, seen, unseen)
            if not count:
                break
        for each in range(count):
            agreement = seen[each] / (seen[each] + unseen[each] + 1)
            if seen[each] >= MIN_CAMERAS and agreement > agreements[ray]:
                agreements[ray], points[ray] = agreement, starts[ray] + distances[each] * steps[ray]
    return points, agreements


@njit(nogil=True, cache=True, _nrt=False)
def _count_and_drop(found: NDArray, count: int, needed: int, distances: NDArray, seen: NDArray, unseen: NDArray) -> int:
    """Adds one camera's answers, and returns how many points are still likely. They are moved to the front."""
    any_unlikely = False
    for each in range(count):  # this loop vectorises, and the next does not
        seen[each] += found[each] > 0
        unseen[each] += found[each] < 0
        any_unlikely |= not _is_likely(seen[each], unseen[each], needed)
    if not any_unlikely:
        return count
    kept = 0
    for each in range(count):
        ayes, noes, at = seen[each], unseen[each], np.uint64(kept)
        distances[at], seen[at], unseen[at] = distances[each], ayes, noes
        kept += _is_likely(ayes, noes, needed)
    return kept


@njit(nogil=True, cache=True)
def _is_likely(seen: int, unseen: int, needed: int) -> bool:
    return (unseen <= 3 + 2 * seen) & (seen >= needed)


@njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _find_pixels(start: tuple, step: tuple, distances: NDArray, count: int, layout: tuple, places: NDArray) -> None:
    """Free of branches, so that it vectorises. A point outside the image gets place 0, whose trace is unknown."""
    first, height, width = np.int32(layout[0]), np.int32(layout[1]), np.int32(layout[2])
    for each in range(count):
        depth = start[2] + distances[each] * step[2]
        u, v = (start[0] + distances[each] * step[0]) / depth, (start[1] + distances[each] * step[1]) / depth
        is_inside = (depth > 0) & (u >= 0) & (u < np.float32(width)) & (v >= 0) & (v < np.float32(height))
        places[each] = np.int32(first + np.int32(v) * width + np.int32(u)) if is_inside else np.int32(0)


@njit(inline="always")
def _projected(p: NDArray, vector: NDArray, w: float) -> tuple:
    x, y, z = vector
    return (
        np.float32(p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3] * w),
        np.float32(p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3] * w),
        np.float32(p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3] * w),
    )
