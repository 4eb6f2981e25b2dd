"""How well a rig fits its masks as a whole, in metrics that tell wrong poses from rough masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.epipolar_tangency import MAX_PARTNERS, SilhouetteView, tangency_shifts
from volucap_gs.calibration.residuals import SilhouetteResiduals

AGREEMENT_TOLERANCE = 0.005  # of the subject's size in the image
DENSE_RIG = 10  # with fewer cameras, the hull of the others is much larger than the subject
_MIN_PAIRS, _MIN_PAIR_FRACTION = 6, 0.1
_MAX_FIGURE_SIZE = 0.6  # in focal lengths, as an adult at 3 m: a wider outline is a close-up or several performers

ViewsByCamera = Mapping[str, SilhouetteView]
ResidualsByCamera = Mapping[str, SilhouetteResiduals]


@dataclass(frozen=True)
class RigFit:
    misalignment: float  # how far apart two typical cameras put the subject, as a fraction of its size
    lower_quartile_error: float  # the median of the cameras' lower quartiles, in the same unit
    roughness: float  # the fraction of the typical outline that the other cameras contradict


def rig_fit(views: ViewsByCamera, tangency: ResidualsByCamera, hull: ResidualsByCamera, noise: float) -> RigFit:
    """Uses both measures: tangency cannot see a shift along the baseline, and a small rig's hull is loose."""
    shifts, outside = _relative_shifts(views), {name: each.outside_only for name, each in hull.items() if each}
    tangents = {name: each for name, each in tangency.items() if each and len(shifts) and len(outside) < DENSE_RIG}
    error = max(
        median_of([each.lower_quartile / views[name].subject_size for name, each in found.items()])
        for found in (tangents, outside)
    )
    measured = outside or tangents
    roughness = median_of([1 - agreement(each, views[name].subject_size) for name, each in measured.items()])
    return RigFit(max(median_of(shifts), _hull_misalignment(views, hull, noise)), error, roughness)


def agreement(residuals: SilhouetteResiduals, subject_size: float) -> float:
    return float(np.mean(np.abs(residuals.errors) < tolerance(subject_size)))


def tolerance(subject_size: float) -> float:
    return max(1.0, AGREEMENT_TOLERANCE * subject_size)


def median_of(values: Sequence[float] | NDArray) -> float:
    return float(np.median(values)) if len(values) else 0.0


def _figure_size(view: SilhouetteView) -> float:
    return min(view.subject_size, _MAX_FIGURE_SIZE * view.camera.lens.fx)


def _relative_shifts(views: ViewsByCamera) -> NDArray:
    """As fractions of a figure's size. Empty if most images crop the subject: they may show different performers."""
    seeing = [each for each in views.values() if each.subject_size]
    shifts = np.concatenate([tangency_shifts(each, seeing) / _figure_size(each) for each in seeing])
    outlines = sum(outline is not None for each in seeing for outline in each.outlines)
    pairs = outlines * min(len(seeing) - 1, MAX_PARTNERS // 2)
    return shifts if len(shifts) >= max(_MIN_PAIRS, _MIN_PAIR_FRACTION * pairs) else np.zeros(0)


def _hull_misalignment(views: ViewsByCamera, hull: ResidualsByCamera, noise: float) -> float:
    """A hull too large on one side also suggests a rotation, so one counts only as far as the outline protrudes."""
    shifts = [
        np.clip(each.upper_quartile, 0, each.shift(each.fit_rotation(noise))) / _figure_size(views[name])
        for name, each in hull.items()
        if each
    ]
    return 2**0.5 * median_of(shifts)  # two cameras' errors add
