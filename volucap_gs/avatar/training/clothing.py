"""Moves the body's surface out to loose clothes and hair, by carving along its normals with every pose's masks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.body.surface import BodySurface
from volucap_gs.scene.view import MATTE_THRESHOLD

_OFFSETS = np.arange(0.03, 0.35, 0.02, dtype="f4")  # metres; training finds what is nearer
_VIEWS, _MIN_VIEWS = 100, 3
_MIN_COUNTED = 0.3  # of the views: a few may all have the same object in front of them
_MIN_INSIDE = 0.85  # of those: a prop, or something in front of some cameras, has fewer
_NEIGHBOURS = 12


def _thicknesses(points: SurfacePoints, weights: NDArray, footage: Footage) -> NDArray:
    """A view counts only where the bare body does not explain its mask."""
    counted, inside = np.zeros((2, len(_OFFSETS) * len(weights)), np.int32)
    for frame, views in footage.some_small_views(_VIEWS):
        posed = points.posed(weights, frame.bones)
        probes = np.ascontiguousarray((posed.positions + _OFFSETS[:, None, None] * posed.normals).reshape(-1, 3).T)
        for view in views:
            rows, pixels, _ = view.camera.pixels_in_image(probes)
            counts = (np.isinf(posed.depth_map(view.camera)) & view.valid).ravel()[pixels]
            counted[rows] += counts
            inside[rows] += counts & (view.matte.ravel()[pixels] >= MATTE_THRESHOLD)
    counted, inside = counted.reshape(len(_OFFSETS), -1), inside.reshape(len(_OFFSETS), -1)
    gaps = KDTree(points.positions).query(points.positions + _OFFSETS[:, None, None] * points.normals, eps=0.2)[0]
    is_carved = (inside < _MIN_INSIDE * counted) | (gaps < 0.6 * _OFFSETS[:, None])  # or nearer to another limb
    is_reached = (is_carved.cumsum(0) == 0) & (counted >= max(_MIN_VIEWS, _MIN_COUNTED * counted.max()))
    return (is_reached * _OFFSETS[:, None]).max(0)


def with_loose_clothes(surface: BodySurface, nodes: NDArray, spacing: float, footage: Footage) -> BodySurface:
    """`nodes` are the vertices to measure at."""
    points = SurfacePoints(surface.vertices[nodes].astype("f4"), surface.normals[nodes].astype("f4"), spacing)
    thicknesses, tree = _thicknesses(points, surface.weights[nodes], footage), KDTree(points.positions)
    thicknesses = np.median(thicknesses[tree.query(points.positions, _NEIGHBOURS)[1]], 1)
    offsets = (thicknesses[:, None] * points.normals)[tree.query(surface.vertices, _NEIGHBOURS)[1]].mean(1)
    return replace(surface, vertices=surface.vertices + offsets)
