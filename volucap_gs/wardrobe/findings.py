"""Turns surface measurements into findings. Colour differences are fractions of the range from black to white."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from volucap_gs.core.listing import listed
from volucap_gs.wardrobe.annotations import Annotation, on_photograph, on_render
from volucap_gs.wardrobe.mask_faults import MaskFault
from volucap_gs.wardrobe.surface_samples import PATCH, SPACING, SurfaceSamples, nan_mean, neighbours

MIN_SPECULARITY, MIN_CLEAR_FRACTION = 0.05, 1 / 6
SMALL_ERROR, LARGE_ERROR = 0.05, 0.10
MIN_VIEWPOINTS = 3  # fewer cannot fix a surface's depth and check it
_HYSTERESIS = 0.6  # a region grows from points over a limit to neighbours over this fraction of it
_MIN_POINTS = 20  # about half a patch
_SAME_OBJECT_RADIUS = 4 * PATCH  # a hand's breadth: regions this close belong to one object
_MIN_UNCOVERED = 0.01  # of the surface: every rig misses the armpits


class FindingKind(StrEnum):
    SEE_THROUGH = "See-through"
    SHINY = "Shiny or view-dependent"
    INACCURATE = "Other detail"
    UNCOVERED = "Poorly covered by cameras"
    MASKS = "Masks disagree"


class FindingOutcome(StrEnum):
    WELL = "reproduced well"
    ROUGHLY = "reproduced roughly"
    BADLY = "reconstructs badly"
    SOLID = "comes out solid"
    UNJUDGED = "not judged"


@dataclass(frozen=True, eq=False)
class OutfitFinding:
    kind: FindingKind
    outcome: FindingOutcome | None  # none for faults of the capture
    text: str
    annotation: Annotation
    position: NDArray | None = None  # on the stage


def _regions(samples: SurfaceSamples, excess: NDArray, min_points: float = _MIN_POINTS) -> list[NDArray]:
    """The point indices of each connected region where `excess` exceeds 1, the strongest first."""
    rows = np.flatnonzero(excess >= _HYSTERESIS)
    graph = neighbours(samples.positions[rows], 2 * SPACING * samples.unit)
    count, labels = connected_components(graph, directed=False)
    seeds = np.bincount(labels, excess[rows] >= 1, count)
    return [rows[labels == label] for label in np.argsort(-seeds) if seeds[label] >= min_points]


def _peak(values: NDArray, rows: NDArray) -> float:
    return float(np.quantile(np.nan_to_num(values[rows]), 0.9))


def _rms(values: NDArray) -> float:
    return float(np.sqrt(nan_mean(np.square(values))))


class _FindingDetector:
    def __init__(self, samples: SurfaceSamples) -> None:
        self._samples, self._is_explained = samples, np.zeros(len(samples.positions), bool)
        self._eval_label = "held-out" if any(each.source.is_held_out for each in samples.comparisons) else "training"

    def _new_regions(self, excess: NDArray) -> Iterator[NDArray]:
        """One object gives one finding: glass is shiny too, and both are hard to reconstruct."""
        samples = self._samples
        for rows in _regions(samples, excess):
            new = rows[~self._is_explained[rows]]
            if len(new) > len(rows) / 2 and np.count_nonzero(excess[new] >= 1) >= _MIN_POINTS:
                radii = _SAME_OBJECT_RADIUS * samples.unit
                gaps, _ = KDTree(samples.positions[new]).query(samples.positions, distance_upper_bound=radii)
                self._is_explained |= gaps < radii
                yield new

    def _assess(self, rows: NDArray, small: float = SMALL_ERROR) -> tuple[FindingOutcome, str]:
        errors = self._samples.error[rows]
        if np.isnan(errors).mean() > 0.75:
            return FindingOutcome.UNJUDGED, f"No {self._eval_label} camera sees enough of it to judge the result."
        error, typical = _rms(errors), np.nanmedian(self._samples.error)
        outcome = (
            FindingOutcome.WELL
            if error < small
            else FindingOutcome.ROUGHLY
            if error < LARGE_ERROR
            else FindingOutcome.BADLY
        )
        text = f"On {self._eval_label} cameras the result is {error:.1%} off here"
        return outcome, f"{text}; {typical:.1%} is typical of this outfit."

    def _finding(
        self, kind: FindingKind, outcome: FindingOutcome, text: str, rows: NDArray, weights: NDArray
    ) -> OutfitFinding:
        position = self._samples.positions[rows].mean(0)
        return OutfitFinding(kind, outcome, text, on_photograph(self._samples, rows, weights), position)

    def see_through(self) -> Iterator[OutfitFinding]:
        samples = self._samples
        shows, clear = samples.plate_visibility, samples.render_transparency
        limit = max(MIN_CLEAR_FRACTION, -2 * np.quantile(shows, 0.002))  # the noise is symmetric about zero
        for rows in self._new_regions(np.maximum(shows / limit, clear / MIN_CLEAR_FRACTION)):
            outcome, assessment = self._assess(rows)
            in_photographs, in_render = _peak(shows, rows), _peak(clear, rows)
            if in_photographs < _HYSTERESIS * limit:
                text = f"The reconstruction lets the background through here, from {in_render:.0%} of the cameras."
                yield self._finding(
                    FindingKind.SEE_THROUGH, outcome, f"{text} {assessment}", rows, samples.squared_errors
                )
                continue
            text = f"The studio shows through here in {in_photographs:.0%} of the photographs"
            if in_render < _HYSTERESIS * MIN_CLEAR_FRACTION:
                outcome, text = FindingOutcome.SOLID, f"{text}, but the reconstruction hides what is behind it."
            else:
                text = f"{text}, and the reconstruction lets the background through too."
            yield self._finding(FindingKind.SEE_THROUGH, outcome, f"{text} {assessment}", rows, samples.plate_votes)

    def shiny(self) -> Iterator[OutfitFinding]:
        samples = self._samples
        for rows in self._new_regions(samples.specularity / MIN_SPECULARITY):
            std = _rms(samples.colour_std[rows])
            outcome, assessment = self._assess(rows, min(SMALL_ERROR, std / 2))  # a matt result is off by all of `std`
            text = f"Its colour changes by {std:.0%} from one camera to another, as a reflection does. {assessment}"
            yield self._finding(FindingKind.SHINY, outcome, text, rows, samples.squared_errors)

    def inaccurate(self) -> Iterator[OutfitFinding]:
        samples = self._samples
        for rows in self._new_regions(samples.error / LARGE_ERROR):
            worst = rows[samples.error[rows] >= LARGE_ERROR]
            yield self._finding(FindingKind.INACCURATE, *self._assess(worst), worst, samples.eval_errors)

    def uncovered(self) -> Iterator[OutfitFinding]:
        samples = self._samples
        surface = np.count_nonzero(samples.on_surface)
        min_points = max(_MIN_POINTS, _MIN_UNCOVERED * surface)
        heights = samples.positions[:, 1]
        is_off_the_floor = heights > np.quantile(heights, 0.001) + PATCH * samples.unit  # nobody will see the soles
        for rows in _regions(samples, (samples.viewpoints < MIN_VIEWPOINTS) & is_off_the_floor, min_points):
            text = (
                f"This part, {len(rows) / surface:.0%} of the surface, is photographed from fewer than "
                f"{MIN_VIEWPOINTS} places, so its shape and colour are partly a guess."
            )
            yield OutfitFinding(
                FindingKind.UNCOVERED, None, text, on_render(samples, rows), samples.positions[rows].mean(0)
            )


def outfit_findings(samples: SurfaceSamples) -> list[OutfitFinding]:
    detector = _FindingDetector(samples)
    return [*detector.see_through(), *detector.shiny(), *detector.inaccurate(), *detector.uncovered()]


def mask_findings(faults: Sequence[MaskFault]) -> list[OutfitFinding]:
    """One finding for all the cameras, annotated on the worst."""
    wrong = sorted((fault for fault in faults if fault.area), key=lambda fault: -fault.area)
    if not wrong:
        return []
    worst, names = wrong[0], listed(fault.comparison.camera.name for fault in wrong)
    is_missing = np.count_nonzero(worst.missing) >= np.count_nonzero(worst.extra)
    text = (
        f"In {len(wrong)} of {len(faults)} cameras ({names}), the mask that separates the outfit from the studio "
        f"differs from what the others see. Here, outlined in blue, it "
        f"{'leaves a part out' if is_missing else 'takes in something else'}."
    )
    return [OutfitFinding(FindingKind.MASKS, None, text, worst.annotation())]
