"""Chooses the camera that shows a region of the outfit best, and an ellipse round it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera
from volucap_gs.wardrobe.surface_samples import DEPTH_TOLERANCE, PATCH, SurfaceSamples, project_to_pixels
from volucap_gs.wardrobe.view_comparison import Photograph, ViewComparison

_MIN_VISIBLE_FRACTION = 0.5  # of the points that the best camera sees


@dataclass(frozen=True, eq=False)
class Annotation:
    camera: Camera
    photograph: Photograph | None  # none if the camera is not one of the rig's
    centre: NDArray  # [2], in the camera's pixels
    radii: NDArray  # [2]: the ellipse's half width and half height

    @classmethod
    def around(cls, pixels: NDArray, camera: Camera, comparison: ViewComparison | None = None) -> Self:
        """`pixels` are in `camera`. With a comparison, the annotation is on its full-size photograph."""
        shown = comparison.source.view.camera if comparison else camera
        first, last = np.quantile(pixels, [0.02, 0.98], axis=0)
        scale = shown.lens.fx / camera.lens.fx
        radii = 0.6 * (last - first) + PATCH
        return cls(shown, comparison.source if comparison else None, scale * (first + last) / 2, scale * radii)


def on_photograph(samples: SurfaceSamples, rows: NDArray, weights: NDArray) -> Annotation:
    """On the camera where the points' `weights` sum highest, preferring an evaluation view that sees them well."""
    seen = samples.visible[:, rows]
    counts = seen.sum(1)
    if not counts.any():
        return on_render(samples, rows)
    sums = (np.nan_to_num(weights[:, rows]) * seen).sum(1)
    counts = counts * (sums > 0) if sums.max() > 0 else counts
    is_good = counts >= _MIN_VISIBLE_FRACTION * counts.max()
    is_preferred = is_good & samples.is_eval_view & (sums > 0.3 * sums.max())
    best = int(np.where(is_preferred if is_preferred.any() else is_good, sums, -np.inf).argmax())
    comparison = samples.comparisons[best]
    pixels, _ = comparison.camera.project(samples.positions[rows[seen[best]]])
    return Annotation.around(pixels, comparison.camera, comparison)


def on_render(samples: SurfaceSamples, rows: NDArray) -> Annotation:
    positions = samples.positions[rows]

    def seen_count(camera: Camera, depth: NDArray) -> int:
        pixel, depths = project_to_pixels(camera, np.ones(depth.shape, bool), positions)
        return int(np.count_nonzero(depths - depth[pixel] < DEPTH_TOLERANCE * samples.unit))

    camera, _ = max(samples.virtual_cameras, key=lambda each: seen_count(*each))
    return Annotation.around(camera.project(positions)[0], camera)


def worst_patches(samples: SurfaceSamples, count: int) -> list[tuple[Annotation, float]]:
    """The patches with the greatest errors, well apart, and those errors."""
    errors, found = np.nan_to_num(samples.error, nan=-1), []
    for _ in range(count):
        if errors.max(initial=-1) < 0:
            break
        gaps = np.linalg.norm(samples.positions - samples.positions[errors.argmax()], axis=1) / samples.unit
        found.append((on_photograph(samples, np.flatnonzero(gaps < PATCH), samples.eval_errors), float(errors.max())))
        errors[gaps < 8 * PATCH] = -1
    return found
