"""Measures a reconstruction against every photograph, at points all over the outfit.

Lengths are in `unit`s, a fixed fraction of the subject's size, so that a rig's units and resolution do not matter.
Arrays are [cameras, points] or [points], with NaN where a value is unknown.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from volucap_gs.geometry.transforms import invert_rigid, normalized, transform_points
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.holdout import stereo_groups
from volucap_gs.wardrobe.view_comparison import ViewComparison, blur

UNITS_ACROSS = 180  # the side of a square as large as the silhouette: a unit is about 4 mm on an adult
SPACING, PATCH, DEPTH_TOLERANCE = 3, 7, 6  # in units: between points, a patch's radius, and how far depths may differ
_MIN_FACING_COSINE = 0.35  # below it, a surface is seen too obliquely to tell its colour
_MIN_PLATE_CORRELATION = 0.6
_MIN_VIEWS = 4
_MIN_DENOMINATOR = 12  # a fraction is of at least this many cameras, so one or two cannot cause a finding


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


def nan_mean(values: NDArray, min_count: int = 1) -> NDArray:
    """Along the first axis, without NaNs."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts >= min_count, np.nansum(values, 0) / np.maximum(counts, 1), np.nan)


class SurfaceSamples:
    """The points lie on the rendered surface, and on the masks' hull where nothing solid was reconstructed."""

    def __init__(
        self,
        comparisons: Sequence[ViewComparison],
        renderer: Renderer,
        virtual_cameras: Sequence[Camera],
        hull: NDArray,
        unit: float,
    ) -> None:
        self.comparisons, self.unit = list(comparisons), unit
        self.virtual_cameras = [(camera, renderer.depth(camera)) for camera in virtual_cameras]
        depths = [(each.camera, each.depth) for each in comparisons] + self.virtual_cameras
        surfaces = [surface_from_depth(camera, depth, DEPTH_TOLERANCE * unit) for camera, depth in depths]
        surface, normals = map(np.vstack, zip(*surfaces, strict=True))
        kept = voxel_downsample(surface, SPACING * unit)
        hull = hull[voxel_downsample(hull, SPACING * unit)]
        bare = hull[KDTree(surface[kept]).query(hull)[0] > SPACING * unit]
        self.positions = np.vstack([surface[kept], bare])
        self._normals = np.vstack([normals[kept], np.zeros_like(bare)])
        self.on_surface = np.arange(len(self.positions)) < len(kept)
        projections = [project_to_pixels(each.camera, each.valid, self.positions) for each in comparisons]
        self._pixels, depths_seen = zip(*projections, strict=True)
        self._in_frame = ~np.isnan(depths_seen)
        self._behind = (np.array(depths_seen) - self._sample([each.depth for each in comparisons])) / unit
        self.visible = self._behind < DEPTH_TOLERANCE
        self._patches = neighbours(self.positions, PATCH * unit)

    def _sample(self, images: Sequence[NDArray]) -> NDArray:
        return np.array([image[pixel] for image, pixel in zip(images, self._pixels, strict=True)])

    def patch_mean(self, values: NDArray, min_known: float = 0.3) -> NDArray:
        """The mean over each point's neighbourhood. The points are the last axis."""
        columns = values.reshape(-1, values.shape[-1]).T.astype(np.float32)
        counts = self._patches @ (~np.isnan(columns)).astype(np.float32)
        means = self._patches @ np.nan_to_num(columns) / np.maximum(counts, 1)
        return np.where(counts > min_known * self._patches.sum(1)[:, None], means, np.nan).T.reshape(values.shape)

    @cached_property
    def is_eval_view(self) -> NDArray:
        """Which cameras the result is evaluated on: the held-out ones, or else all."""
        held_out = np.array([each.source.is_held_out for each in self.comparisons])
        return held_out if held_out.any() else ~held_out

    @cached_property
    def squared_errors(self) -> NDArray:
        is_on_subject = self.visible & self._sample([each.subject for each in self.comparisons])
        return np.where(is_on_subject, self._sample([each.squared_error for each in self.comparisons]), np.nan)

    @cached_property
    def eval_errors(self) -> NDArray:
        """The squared errors of the evaluation views alone."""
        return np.where(self.is_eval_view[:, None], self.squared_errors, np.nan)

    @cached_property
    def error(self) -> NDArray:
        return np.sqrt(self.patch_mean(nan_mean(self.eval_errors)))

    @cached_property
    def _facing(self) -> NDArray:
        toward = normalized(np.array([each.camera.centre for each in self.comparisons])[:, None] - self.positions)
        is_facing = (np.abs(self._behind) < DEPTH_TOLERANCE) & ((toward * self._normals).sum(-1) > _MIN_FACING_COSINE)
        return is_facing & self._sample([each.inner for each in self.comparisons])

    def _colour_std(self, images: Sequence[NDArray]) -> NDArray:
        """Signed differences are averaged over the patch first, so that a slightly misaligned fine print cancels."""
        colours = self._sample([blur(image, 0.8) for image in images])
        colours = np.where(self._facing[..., None], colours, np.nan).transpose(0, 2, 1)
        deviations = self.patch_mean(colours - nan_mean(colours, _MIN_VIEWS))
        return np.sqrt(self.patch_mean(nan_mean(np.square(deviations).mean(1), _MIN_VIEWS)))

    @cached_property
    def colour_std(self) -> NDArray:
        """The standard deviation of a patch's colour across the photographs."""
        return self._colour_std([each.colour for each in self.comparisons])

    @cached_property
    def specularity(self) -> NDArray:
        """The part of `colour_std` that a diffuse render lacks. Bold prints and deep folds vary in that render too."""
        residuals = [each.colour - each.diffuse_render for each in self.comparisons]
        return np.minimum(self.colour_std, self._colour_std(residuals))

    def _camera_fraction(self, votes: NDArray, is_known: NDArray) -> NDArray:
        """Occluded points vote too: a ray that reaches the background is clear along its whole length."""
        is_known = is_known & self._in_frame
        return self.patch_mean((votes * is_known).sum(0) / np.maximum(is_known.sum(0), _MIN_DENOMINATOR))

    @cached_property
    def plate_votes(self) -> NDArray:
        """1 where a photograph shows the clean plate's pattern, -1 where it shows its negative, and else 0."""
        correlation = self._sample([each.plate_correlation for each in self.comparisons])
        return np.where(self._in_frame, np.sign(correlation) * (np.abs(correlation) > _MIN_PLATE_CORRELATION), np.nan)

    @cached_property
    def plate_visibility(self) -> NDArray:
        """The fraction of cameras that see the background through a point. Random votes have both signs, and cancel."""
        return self._camera_fraction(np.nan_to_num(self.plate_votes), ~np.isnan(self.plate_votes))

    @cached_property
    def render_transparency(self) -> NDArray:
        """The fraction of cameras whose mask contains a point, but whose render has a low alpha there."""
        alphas = self._sample([each.alpha for each in self.comparisons])
        return self._camera_fraction(alphas < 0.7, self._sample([each.inner for each in self.comparisons]))

    @cached_property
    def viewpoints(self) -> NDArray:
        """From how many places a point is photographed. A stereo pair is one."""
        groups = stereo_groups([each.camera for each in self.comparisons], self.positions.mean(0))
        counts = np.sum([self.visible[group].any(0) for group in groups], 0)
        return self.patch_mean(np.where(self.on_surface, counts, np.nan))
