"""Measures a reconstruction against every photograph, at points all over the outfit.

Lengths are in `unit`s, a fixed share of the subject's size, so that neither a rig's units nor its resolution matter.
Arrays are [cameras, points] or [points], and NaN is "not known".
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.geometry.transforms import normalized
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.holdout import stereo_groups
from volucap_gs.wardrobe.surface import neighbours, places_in, surface_seen, thinned
from volucap_gs.wardrobe.view_comparison import ViewComparison, blurred

UNITS_ACROSS = 180  # the side of a square as large as the silhouette: a unit is about 4 mm on an adult
SPACING, PATCH, SLACK = 3, 7, 6  # in units: between points, a patch's radius, and how far depths may differ
_FACING = 0.35  # the cosine past which a camera sees a surface too obliquely to tell its colour
_LIKE_THE_PLATE = 0.6
_FEWEST_VIEWS = 4
_QUORUM = 12  # a share is of at least this many cameras, so that one or two cannot make a finding


def mean_of(values: NDArray, fewest: int = 1) -> NDArray:
    """Along the first axis, without NaNs."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts >= fewest, np.nansum(values, 0) / np.maximum(counts, 1), np.nan)


class SurfaceSamples:
    """The points lie on the rendered surface, and on the masks' hull where nothing solid was reconstructed."""

    def __init__(
        self,
        witnesses: Sequence[ViewComparison],
        renderer: Renderer,
        audience: Sequence[Camera],
        hull: NDArray,
        unit: float,
    ) -> None:
        self.witnesses, self.unit = list(witnesses), unit
        self.audience = [(camera, renderer.depth(camera)) for camera in audience]
        depths = [(each.camera, each.depth) for each in witnesses] + self.audience
        surface, normals = map(np.vstack, zip(*(surface_seen(*each, SLACK * unit) for each in depths), strict=True))
        kept = thinned(surface, SPACING * unit)
        hull = hull[thinned(hull, SPACING * unit)]
        bare = hull[KDTree(surface[kept]).query(hull)[0] > SPACING * unit]
        self.positions = np.vstack([surface[kept], bare])
        self._normals = np.vstack([normals[kept], np.zeros_like(bare)])
        self.on_surface = np.arange(len(self.positions)) < len(kept)
        self._places, depths_seen = zip(
            *(places_in(each.camera, each.valid, self.positions) for each in witnesses), strict=True
        )
        self._in_frame = ~np.isnan(depths_seen)
        self._behind = (np.array(depths_seen) - self._sampled([each.depth for each in witnesses])) / unit
        self.in_sight = self._behind < SLACK
        self._patches = neighbours(self.positions, PATCH * unit)

    def _sampled(self, images: Sequence[NDArray]) -> NDArray:
        return np.array([image[place] for image, place in zip(images, self._places, strict=True)])

    def over_patches(self, values: NDArray, least_known: float = 0.3) -> NDArray:
        """The mean round each point. The points are the last axis."""
        columns = values.reshape(-1, values.shape[-1]).T.astype(np.float32)
        counts = self._patches @ (~np.isnan(columns)).astype(np.float32)
        means = self._patches @ np.nan_to_num(columns) / np.maximum(counts, 1)
        return np.where(counts > least_known * self._patches.sum(1)[:, None], means, np.nan).T.reshape(values.shape)

    @cached_property
    def judges(self) -> NDArray:
        """Which cameras the result is judged on: those held out, if any were."""
        held_out = np.array([each.source.is_held_out for each in self.witnesses])
        return held_out if held_out.any() else ~held_out

    @cached_property
    def squared_errors(self) -> NDArray:
        is_on_subject = self.in_sight & self._sampled([each.subject for each in self.witnesses])
        return np.where(is_on_subject, self._sampled([each.squared_error for each in self.witnesses]), np.nan)

    @cached_property
    def judged_errors(self) -> NDArray:
        """The squared errors of the judging cameras alone."""
        return np.where(self.judges[:, None], self.squared_errors, np.nan)

    @cached_property
    def error(self) -> NDArray:
        return np.sqrt(self.over_patches(mean_of(self.judged_errors)))

    @cached_property
    def _faced(self) -> NDArray:
        toward = normalized(np.array([each.camera.centre for each in self.witnesses])[:, None] - self.positions)
        is_faced = (np.abs(self._behind) < SLACK) & ((toward * self._normals).sum(-1) > _FACING)
        return is_faced & self._sampled([each.inner for each in self.witnesses])

    def _swing(self, images: Sequence[NDArray]) -> NDArray:
        """Signed differences are averaged over the patch first, so a fine print that is a little astray cancels."""
        colours = self._sampled([blurred(image, 0.8) for image in images])
        colours = np.where(self._faced[..., None], colours, np.nan).transpose(0, 2, 1)
        strays = self.over_patches(colours - mean_of(colours, _FEWEST_VIEWS))
        return np.sqrt(self.over_patches(mean_of(np.square(strays).mean(1), _FEWEST_VIEWS)))

    @cached_property
    def swing(self) -> NDArray:
        """How far a patch's colour strays from one photograph to another: a root mean square."""
        return self._swing([each.colour for each in self.witnesses])

    @cached_property
    def shine(self) -> NDArray:
        """The part of the swing that a matt render lacks. Bold prints and deep folds swing in that render too."""
        return np.minimum(self.swing, self._swing([each.colour - each.plain_render for each in self.witnesses]))

    def _share_of_cameras(self, votes: NDArray, is_known: NDArray) -> NDArray:
        """Hidden points vote too: a ray that reaches the backdrop shows that all along it is clear."""
        is_known = is_known & self._in_frame
        return self.over_patches((votes * is_known).sum(0) / np.maximum(is_known.sum(0), _QUORUM))

    @cached_property
    def plate_votes(self) -> NDArray:
        """1 where a photograph shows the clean plate's pattern, -1 where it shows its negative, and else 0."""
        likeness = self._sampled([each.plate_likeness for each in self.witnesses])
        return np.where(self._in_frame, np.sign(likeness) * (np.abs(likeness) > _LIKE_THE_PLATE), np.nan)

    @cached_property
    def plate_shows(self) -> NDArray:
        """The share of the cameras that see the backdrop through a point. Chance votes both ways, and cancels."""
        return self._share_of_cameras(np.nan_to_num(self.plate_votes), ~np.isnan(self.plate_votes))

    @cached_property
    def comes_out_clear(self) -> NDArray:
        """The share of the cameras whose mask holds a point, but whose render lets much through there."""
        alphas = self._sampled([each.alpha for each in self.witnesses])
        return self._share_of_cameras(alphas < 0.7, self._sampled([each.inner for each in self.witnesses]))

    @cached_property
    def viewpoints(self) -> NDArray:
        """From how many places a point is photographed. A stereo pair is one."""
        groups = stereo_groups([each.camera for each in self.witnesses], self.positions.mean(0))
        counts = np.sum([self.in_sight[group].any(0) for group in groups], 0)
        return self.over_patches(np.where(self.on_surface, counts, np.nan))
