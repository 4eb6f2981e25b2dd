"""How well a rig fits its masks as a whole, in figures that keep wrong poses apart from rough masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.consensus import MAX_PARTNERS, shifts_against
from volucap_gs.calibration.epipolar_tangency import SilhouetteView
from volucap_gs.calibration.residuals import SilhouetteResiduals

AGREEING_SHARE = 0.005  # of the subject's size in the image
DENSE_RIG = 10  # with fewer cameras, the hull of the others is much fatter than the subject
_LEAST_PAIRS, _LEAST_PAIR_SHARE = 6, 0.1
_WIDEST_FIGURE = 0.6  # in focal lengths, as an adult at 3 m: a wider outline is a close-up or several performers


@dataclass(frozen=True)
class RigFit:
    misalignment: float  # how far apart two typical cameras put the subject, as a share of its size
    least_miss: float  # the typical camera's `Misses.least`, likewise
    roughness: float  # the share of the typical outline that the other cameras contradict


def rig_fit(
    sightings: Mapping[str, SilhouetteView],
    touching: Mapping[str, SilhouetteResiduals],
    grazing: Mapping[str, SilhouetteResiduals],
    noise: float,
) -> RigFit:
    """Planes are blind to a shift along the line between two cameras, and a small rig's hull hides much."""
    shifts, outside = _plane_shifts(sightings), {name: each.outside for name, each in grazing.items() if each}
    by_planes = {name: each for name, each in touching.items() if each and len(shifts) and len(outside) < DENSE_RIG}
    least = max(
        median_of([each.least / sightings[name].span for name, each in found.items()]) for found in (by_planes, outside)
    )
    roughness = median_of([1 - agreement(each, sightings[name].span) for name, each in (outside or by_planes).items()])
    return RigFit(max(median_of(shifts), _hull_misalignment(sightings, grazing, noise)), least, roughness)


def agreement(misses: SilhouetteResiduals, span: float) -> float:
    return float(np.mean(np.abs(misses.gaps) < tolerance(span)))


def tolerance(span: float) -> float:
    return max(1.0, AGREEING_SHARE * span)


def median_of(values: Sequence[float] | NDArray) -> float:
    return float(np.median(values)) if len(values) else 0.0


def _figure_size(sighting: SilhouetteView) -> float:
    return min(sighting.span, _WIDEST_FIGURE * sighting.camera.lens.fx)


def _plane_shifts(sightings: Mapping[str, SilhouetteView]) -> NDArray:
    """As shares of a figure's size. Empty if most images cut the subject: they may then show different performers."""
    seeing = [each for each in sightings.values() if each.span]
    shifts = np.concatenate([shifts_against(each, seeing) / _figure_size(each) for each in seeing])
    outlines = sum(outline is not None for each in seeing for outline in each.outlines)
    pairs = outlines * min(len(seeing) - 1, MAX_PARTNERS // 2)
    return shifts if len(shifts) >= max(_LEAST_PAIRS, _LEAST_PAIR_SHARE * pairs) else np.zeros(0)


def _hull_misalignment(
    sightings: Mapping[str, SilhouetteView], grazing: Mapping[str, SilhouetteResiduals], noise: float
) -> float:
    """A hull that is fat on one side suggests a turn too, so a turn counts only as far as the outline sticks out."""
    shifts = [
        np.clip(each.overreach, 0, each.shift(each.turn(noise))) / _figure_size(sightings[name])
        for name, each in grazing.items()
        if each
    ]
    return 2**0.5 * median_of(shifts)  # two cameras' errors add
