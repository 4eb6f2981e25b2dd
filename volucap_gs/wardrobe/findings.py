"""From a survey's measurements to plain findings. Colour differences are shares of the range from black to white."""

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
from volucap_gs.wardrobe.surface import neighbours
from volucap_gs.wardrobe.surface_samples import PATCH, SPACING, SurfaceSamples, mean_of

SHINE, CLEAR_SHARE = 0.05, 1 / 6
SMALL_ERROR, LARGE_ERROR = 0.05, 0.10
FEW_VIEWPOINTS = 3  # fewer cannot fix a surface's depth and check it
_FRINGE = 0.6  # a region spreads from where a limit is passed for as long as this share of it is
_LEAST_POINTS = 20  # about half a patch
_SAME_OBJECT = 4 * PATCH  # a hand's breadth, which may part the top of a thing from its bottom
_LEAST_UNCOVERED = 0.01  # of the surface: every rig misses the armpits


class Kind(StrEnum):
    SEE_THROUGH = "See-through"
    SHINY = "Shiny or view-dependent"
    INACCURATE = "Other detail"
    UNCOVERED = "Poorly covered by cameras"
    MASKS = "Masks disagree"


class Outcome(StrEnum):
    WELL = "reproduced well"
    ROUGHLY = "reproduced roughly"
    BADLY = "reconstructs badly"
    SOLID = "comes out solid"
    UNJUDGED = "not judged"


@dataclass(frozen=True, eq=False)
class Finding:
    kind: Kind
    outcome: Outcome | None  # none for faults of the capture
    text: str
    spot: Annotation
    position: NDArray | None = None  # on the stage


def _regions(survey: SurfaceSamples, excess: NDArray, least: float = _LEAST_POINTS) -> list[NDArray]:
    """The rows of each connected part where `excess` passes 1, the strongest first."""
    rows = np.flatnonzero(excess >= _FRINGE)
    count, labels = connected_components(neighbours(survey.positions[rows], 2 * SPACING * survey.unit), directed=False)
    seeds = np.bincount(labels, excess[rows] >= 1, count)
    return [rows[labels == label] for label in np.argsort(-seeds) if seeds[label] >= least]


def _peak(values: NDArray, rows: NDArray) -> float:
    return float(np.quantile(np.nan_to_num(values[rows]), 0.9))


def _root_mean(values: NDArray) -> float:
    return float(np.sqrt(mean_of(np.square(values))))


class _Finder:
    def __init__(self, survey: SurfaceSamples) -> None:
        self._survey, self._is_explained = survey, np.zeros(len(survey.positions), bool)
        self._judge = "held-out" if survey.witnesses[survey.judges.argmax()].source.is_held_out else "training"

    def _new_regions(self, excess: NDArray) -> Iterator[NDArray]:
        """One object gives one finding: glass is shiny too, and both are hard to reconstruct."""
        survey = self._survey
        for rows in _regions(survey, excess):
            new = rows[~self._is_explained[rows]]
            if len(new) > len(rows) / 2 and np.count_nonzero(excess[new] >= 1) >= _LEAST_POINTS:
                reach = _SAME_OBJECT * survey.unit
                gaps, _ = KDTree(survey.positions[new]).query(survey.positions, distance_upper_bound=reach)
                self._is_explained |= gaps < reach
                yield new

    def _judged(self, rows: NDArray, small: float = SMALL_ERROR) -> tuple[Outcome, str]:
        errors = self._survey.error[rows]
        if np.isnan(errors).mean() > 0.75:
            return Outcome.UNJUDGED, f"No {self._judge} camera sees enough of it to judge the result."
        error, usual = _root_mean(errors), np.nanmedian(self._survey.error)
        outcome = Outcome.WELL if error < small else Outcome.ROUGHLY if error < LARGE_ERROR else Outcome.BADLY
        text = f"On {self._judge} cameras the result is {error:.1%} off here; {usual:.1%} is typical of this outfit."
        return outcome, text

    def _found(self, kind: Kind, outcome: Outcome, text: str, rows: NDArray, telling: NDArray) -> Finding:
        survey = self._survey
        return Finding(kind, outcome, text, on_photograph(survey, rows, telling), survey.positions[rows].mean(0))

    def see_through(self) -> Iterator[Finding]:
        survey = self._survey
        shows, clear = survey.plate_shows, survey.comes_out_clear
        limit = max(CLEAR_SHARE, -2 * np.quantile(shows, 0.002))  # chance reaches as far below zero as above
        for rows in self._new_regions(np.maximum(shows / limit, clear / CLEAR_SHARE)):
            (outcome, judged), in_photographs, in_render = self._judged(rows), _peak(shows, rows), _peak(clear, rows)
            if in_photographs < _FRINGE * limit:
                text = f"The reconstruction lets the background through here, from {in_render:.0%} of the cameras."
                yield self._found(Kind.SEE_THROUGH, outcome, f"{text} {judged}", rows, survey.squared_errors)
                continue
            text = f"The studio shows through here in {in_photographs:.0%} of the photographs"
            if in_render < _FRINGE * CLEAR_SHARE:
                outcome, text = Outcome.SOLID, f"{text}, but the reconstruction hides what is behind it."
            else:
                text = f"{text}, and the reconstruction lets the background through too."
            yield self._found(Kind.SEE_THROUGH, outcome, f"{text} {judged}", rows, survey.plate_votes)

    def shiny(self) -> Iterator[Finding]:
        survey = self._survey
        for rows in self._new_regions(survey.shine / SHINE):
            swing = _root_mean(survey.swing[rows])
            outcome, judged = self._judged(rows, min(SMALL_ERROR, swing / 2))  # a dull copy is off by the whole swing
            text = f"Its colour changes by {swing:.0%} from one camera to another, as a reflection does. {judged}"
            yield self._found(Kind.SHINY, outcome, text, rows, survey.squared_errors)

    def inaccurate(self) -> Iterator[Finding]:
        survey = self._survey
        for rows in self._new_regions(survey.error / LARGE_ERROR):
            worst = rows[survey.error[rows] >= LARGE_ERROR]
            yield self._found(Kind.INACCURATE, *self._judged(worst), worst, survey.judged_errors)

    def uncovered(self) -> Iterator[Finding]:
        survey = self._survey
        surface = np.count_nonzero(survey.on_surface)
        least = max(_LEAST_POINTS, _LEAST_UNCOVERED * surface)
        heights = survey.positions[:, 1]
        is_off_the_floor = heights > np.quantile(heights, 0.001) + PATCH * survey.unit  # nobody will see the soles
        for rows in _regions(survey, (survey.viewpoints < FEW_VIEWPOINTS) & is_off_the_floor, least):
            text = (
                f"This part, {len(rows) / surface:.0%} of the surface, is photographed from fewer than "
                f"{FEW_VIEWPOINTS} places, so its shape and colour are partly a guess."
            )
            yield Finding(Kind.UNCOVERED, None, text, on_render(survey, rows), survey.positions[rows].mean(0))


def outfit_findings(survey: SurfaceSamples) -> list[Finding]:
    finder = _Finder(survey)
    return [*finder.see_through(), *finder.shiny(), *finder.inaccurate(), *finder.uncovered()]


def mask_findings(faults: Sequence[MaskFault]) -> list[Finding]:
    """One for all the cameras, marked on the worst."""
    wrong = sorted((fault for fault in faults if fault.area), key=lambda fault: -fault.area)
    if not wrong:
        return []
    worst, names = wrong[0], listed(fault.witness.camera.name for fault in wrong)
    lacks = np.count_nonzero(worst.lacking) >= np.count_nonzero(worst.stray)
    text = (
        f"In {len(wrong)} of {len(faults)} cameras ({names}), the mask that separates the outfit from the studio "
        f"differs from what the others see. Here, outlined in blue, it "
        f"{'leaves a part out' if lacks else 'takes in something else'}."
    )
    return [Finding(Kind.MASKS, None, text, worst.spot())]
