"""Coloured points on the visual hull's surface."""

import itertools

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import View

_FIRST_CELLS = 32
_MAX_HALVINGS = 9
_TRIAL_SHARE, _SPARE, _SPARE_POINTS = 0.03, 1.05, 5000
_COLOURED_POINTS = 40_000  # about as many as the silhouettes' small images can tell apart
_CORNERS = np.array(list(itertools.product((-0.25, 0.25), repeat=3)))
HALF_DIAGONAL = 3**0.5 / 2


def stage_cells(stage: StageSpace) -> tuple[NDArray, float]:
    """The centres of cubes that fill the rig, and their width."""
    size = 2 * stage.radius / _FIRST_CELLS
    ticks = (np.arange(_FIRST_CELLS) - (_FIRST_CELLS - 1) / 2) * size
    return stage.focus + np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3), size


def divided(cells: NDArray, size: float) -> NDArray:
    """Each cube's eight octants."""
    return (cells[:, None] + size * _CORNERS).reshape(-1, 3)


def surface_points(silhouettes: Silhouettes, stage: StageSpace, count: int) -> tuple[NDArray, float]:
    """Up to `count` points just inside the hull, and their spacing. Only cells on the surface are divided."""
    cells, size = stage_cells(stage)
    thinnest = 0.75 * silhouettes.pixel_size(stage.focus)  # distances come in whole pixels
    for _ in range(_MAX_HALVINGS):
        cells = cells[silhouettes.contain(cells, HALF_DIAGONAL * size, max(HALF_DIAGONAL * size, thinnest))]
        parents, size = cells, size / 2
        if len(_CORNERS) * len(parents) > 5 * count:
            break
        cells = divided(parents, 2 * size)
    rng = np.random.default_rng(0)

    def shell_among(share: float) -> NDArray:
        asked = np.flatnonzero(rng.random(len(_CORNERS) * len(parents), np.float32) < share)
        cells = parents.take(asked // len(_CORNERS), 0) + (2 * size * _CORNERS).take(asked % len(_CORNERS), 0)
        return cells.compress(silhouettes.contain(cells, 0, max(size, thinnest)), 0)

    # The shell often has many times the cells that are wanted, and a trial says how few need be asked.
    in_shell = len(shell_among(_TRIAL_SHARE)) / _TRIAL_SHARE
    share = min(1.0, (_SPARE * count + _SPARE_POINTS) / max(1, in_shell))
    shell = shell_among(share)
    chosen = np.ones(len(shell), bool)
    chosen[rng.choice(len(shell), max(0, len(shell) - count), replace=False)] = False
    spacing = size * (len(shell) / share / max(1, min(count, len(shell)))) ** 0.5
    return shell.compress(chosen, 0) + rng.uniform(-0.25, 0.25, (min(count, len(shell)), 3)) * size, spacing


def _unhidden(view: View, columns_xyz: NDArray, spacing: float) -> tuple[NDArray, NDArray, NDArray]:
    """The points that the view sees on its subject with no other in front: their indices, rows and columns."""
    camera, (height, width) = view.camera, view.matte.shape
    projection = camera.lens.matrix @ camera.cam_from_world[:3]
    across, down, depths = np.einsum("ij,jn->in", projection[:, :3], columns_xyz) + projection[:, 3:]
    indices = np.flatnonzero((across >= 0) & (down >= 0) & (across < width * depths) & (down < height * depths))
    depths = depths[indices]
    columns, rows = (
        np.minimum(each[indices] / depths, most - 1).astype(int) for each, most in ((across, width), (down, height))
    )
    depths = depths.astype(np.float32)
    if not len(indices):
        return indices, rows, columns
    nearest: NDArray = np.full(view.matte.shape, np.inf, np.float32)
    np.minimum.at(nearest.reshape(-1), rows * nearest.shape[1] + columns, depths)
    reach = min(25, int(np.ceil(spacing * view.camera.lens.fx / np.median(depths[::16]))))
    nearest = cv2.erode(nearest, np.ones((2 * reach + 1,) * 2, np.uint8))
    seen = (depths < nearest[rows, columns] + 4 * spacing) & (view.matte[rows, columns] >= 128)
    return indices[seen], rows[seen], columns[seen]


def _near_samples(positions: NDArray, stride: int, spacing: float) -> NDArray:
    """For each position, a near one of every `stride`th. Points come cell by cell, so the last is near as a rule."""
    samples, nearest = positions[::stride], np.arange(len(positions)) // stride
    gaps = positions - np.repeat(samples, stride, 0)[: len(positions)]
    far = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) > (2 * spacing) ** 2)
    nearest[far] = KDTree(samples, balanced_tree=False).query(positions[far], eps=1)[1]
    return nearest


def coloured(silhouettes: Silhouettes, positions: NDArray, spacing: float) -> Points:
    if (stride := len(positions) // _COLOURED_POINTS) > 1:
        sample = coloured(silhouettes, positions[::stride], spacing * stride**0.5)
        return Points(positions, sample.colours[_near_samples(positions, stride, spacing * stride**0.5)])
    columns_xyz = np.ascontiguousarray(positions.T)

    def seen_by(view: View) -> tuple[NDArray, NDArray]:
        indices, rows, columns = _unhidden(view, columns_xyz, spacing)
        return indices, view.colour.reshape(-1, 3).take(rows * view.matte.shape[1] + columns, 0)

    indices, colours = map(np.concatenate, zip(*in_parallel(seen_by, silhouettes.views), strict=True))
    sums = np.stack([np.bincount(indices, channel, len(positions)) for channel in colours.T], 1)
    counts = np.bincount(indices, minlength=len(positions))[:, None]
    unseen = sums.sum(0) / max(1, counts.sum())
    return Points(positions, np.where(counts > 0, sums / np.maximum(counts, 1), unseen).round().astype(np.uint8))
