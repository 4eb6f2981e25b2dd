"""Where on an image a part of the outfit is best seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera
from volucap_gs.wardrobe.surface import places_in
from volucap_gs.wardrobe.surface_samples import PATCH, SLACK, SurfaceSamples
from volucap_gs.wardrobe.view_comparison import Photograph, ViewComparison

_WELL_SEEN = 0.5  # of the points that the best placed camera sees


@dataclass(frozen=True, eq=False)
class Annotation:
    camera: Camera
    photograph: Photograph | None  # none if the camera is not one of the rig's
    centre: NDArray  # [2], in the camera's pixels
    reach: NDArray  # [2]: across and down from there

    @classmethod
    def round(cls, pixels: NDArray, camera: Camera, witness: ViewComparison | None = None) -> Self:
        """Pixels are the measuring camera's; a witness's spot is on its photograph at full size."""
        shown = witness.source.view.camera if witness else camera
        first, last = np.quantile(pixels, [0.02, 0.98], axis=0)
        scale = shown.lens.fx / camera.lens.fx
        reach = 0.6 * (last - first) + PATCH
        return cls(shown, witness.source if witness else None, scale * (first + last) / 2, scale * reach)


def on_photograph(survey: SurfaceSamples, rows: NDArray, telling: NDArray) -> Annotation:
    """On the camera where the points' `telling` values add up to most: a judging one, if any sees them well."""
    seen = survey.in_sight[:, rows]
    counts = seen.sum(1)
    if not counts.any():
        return on_render(survey, rows)
    sums = (np.nan_to_num(telling[:, rows]) * seen).sum(1)
    counts = counts * (sums > 0) if sums.max() > 0 else counts
    is_good = counts >= _WELL_SEEN * counts.max()
    is_preferred = is_good & survey.judges & (sums > 0.3 * sums.max())
    best = int(np.where(is_preferred if is_preferred.any() else is_good, sums, -np.inf).argmax())
    witness = survey.witnesses[best]
    return Annotation.round(witness.camera.project(survey.positions[rows[seen[best]]])[0], witness.camera, witness)


def on_render(survey: SurfaceSamples, rows: NDArray) -> Annotation:
    positions = survey.positions[rows]

    def seen_count(camera: Camera, depth: NDArray) -> int:
        place, depths = places_in(camera, np.ones(depth.shape, bool), positions)
        return int(np.count_nonzero(depths - depth[place] < SLACK * survey.unit))

    camera, _ = max(survey.audience, key=lambda each: seen_count(*each))
    return Annotation.round(camera.project(positions)[0], camera)


def worst_spots(survey: SurfaceSamples, count: int) -> list[tuple[Annotation, float]]:
    """The patches with the greatest errors, well apart, and those errors."""
    errors, found = np.nan_to_num(survey.error, nan=-1), []
    for _ in range(count):
        if errors.max(initial=-1) < 0:
            break
        gaps = np.linalg.norm(survey.positions - survey.positions[errors.argmax()], axis=1) / survey.unit
        found.append((on_photograph(survey, np.flatnonzero(gaps < PATCH), survey.judged_errors), float(errors.max())))
        errors[gaps < 8 * PATCH] = -1
    return found
