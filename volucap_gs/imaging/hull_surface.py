"""Coloured points on the visual hull's surface."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.morphology import window_minimum
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import MATTE_THRESHOLD, View

_GRID_SIZE = 32
_MAX_HALVINGS = 9
_TRIAL_FRACTION, _SPARE, _SPARE_POINTS = 0.03, 1.05, 5000
_COLOURED_POINTS = 40_000  # about as many as the silhouettes' small images resolve
_CORNERS = np.array(list(itertools.product((-0.25, 0.25), repeat=3)))
HALF_DIAGONAL = 3**0.5 / 2


def voxel_grid(stage: StageSpace) -> tuple[NDArray, float]:
    """The centres of a voxel grid that fills the rig, and the voxels' size."""
    size = 2 * stage.radius / _GRID_SIZE
    ticks = (np.arange(_GRID_SIZE) - (_GRID_SIZE - 1) / 2) * size
    return stage.focus + np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3), size


def subdivide(voxels: NDArray, size: float) -> NDArray:
    """The centres of each voxel's eight octants."""
    return (voxels[:, None] + size * _CORNERS).reshape(-1, 3)


def surface_points(silhouettes: Silhouettes, stage: StageSpace, count: int) -> tuple[NDArray, float]:
    """Up to `count` points just inside the hull, and their spacing. The octree divides only surface voxels."""
    voxels, size = voxel_grid(stage)
    thinnest = 0.75 * silhouettes.pixel_size(stage.focus)  # distances come in whole pixels
    for _ in range(_MAX_HALVINGS):
        voxels = voxels[silhouettes.contain(voxels, HALF_DIAGONAL * size, max(HALF_DIAGONAL * size, thinnest))]
        parents, size = voxels, size / 2
        if len(_CORNERS) * len(parents) > 5 * count:
            break
        voxels = subdivide(parents, 2 * size)
    rng = np.random.default_rng(0)

    def sample_shell(fraction: float) -> NDArray:
        tested = np.flatnonzero(rng.random(len(_CORNERS) * len(parents), np.float32) < fraction)
        voxels = parents.take(tested // len(_CORNERS), 0) + (2 * size * _CORNERS).take(tested % len(_CORNERS), 0)
        return voxels.compress(silhouettes.contain(voxels, 0, max(size, thinnest)), 0)

    # The shell often has many times the voxels that are wanted; a small trial says what fraction to test.
    in_shell = len(sample_shell(_TRIAL_FRACTION)) / _TRIAL_FRACTION
    fraction = min(1.0, (_SPARE * count + _SPARE_POINTS) / max(1, in_shell))
    shell = sample_shell(fraction)
    chosen = np.ones(len(shell), bool)
    chosen[rng.choice(len(shell), max(0, len(shell) - count), replace=False)] = False
    spacing = size * (len(shell) / fraction / max(1, min(count, len(shell)))) ** 0.5
    return shell.compress(chosen, 0) + rng.uniform(-0.25, 0.25, (min(count, len(shell)), 3)) * size, spacing


def _visible(view: View, xyz: NDArray, spacing: float) -> tuple[NDArray, NDArray]:
    """The indices and colours of the points [3, N] that pass a z-buffer test and lie in the view's matte."""
    indices, pixels, depths = view.camera.pixels_in_image(xyz)
    if len(indices):
        depths = depths.astype(np.float32)
        radius = min(25, int(np.ceil(spacing * view.camera.lens.fx / np.median(depths[::16]))))
        is_visible = depths < window_minimum(view.matte.shape, pixels, depths, radius) + 4 * spacing
        is_visible &= view.matte.take(pixels) >= MATTE_THRESHOLD
        indices, pixels = indices[is_visible], pixels[is_visible]
    return indices, view.colour.reshape(-1, 3).take(pixels, 0)


def _near_samples(positions: NDArray, stride: int, spacing: float) -> NDArray:
    """For each position, a near one of every `stride`th. In octree order, the previous sample usually is near."""
    samples, nearest = positions[::stride], np.arange(len(positions)) // stride
    gaps = positions - np.repeat(samples, stride, 0)[: len(positions)]
    far = np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) > (2 * spacing) ** 2)
    nearest[far] = KDTree(samples, balanced_tree=False).query(positions[far], eps=1)[1]
    return nearest


def colour_points(silhouettes: Silhouettes, positions: NDArray, spacing: float) -> Points:
    if (stride := len(positions) // _COLOURED_POINTS) > 1:
        sample = colour_points(silhouettes, positions[::stride], spacing * stride**0.5)
        return Points(positions, sample.colours[_near_samples(positions, stride, spacing * stride**0.5)])
    xyz = np.ascontiguousarray(positions.T)
    visible = in_parallel(lambda view: _visible(view, xyz, spacing), silhouettes.views)
    indices, colours = map(np.concatenate, zip(*visible, strict=True))
    sums = np.stack([np.bincount(indices, channel, len(positions)) for channel in colours.T], 1)
    counts = np.bincount(indices, minlength=len(positions))[:, None]
    unseen = sums.sum(0) / max(1, counts.sum())
    return Points(positions, np.where(counts > 0, sums / np.maximum(counts, 1), unseen).round().astype(np.uint8))
