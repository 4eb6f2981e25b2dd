"""Births where the photographs show something that the splats lack, and deaths where the reverse is so."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import log_expit

from volucap_gs.imaging.hair_seeds import are_near
from volucap_gs.imaging.plate_background import SUBJECT_SIDE
from volucap_gs.metrics.scoring import spread_sample
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.error_map import ErrorMap
from volucap_gs.tracking.model import NEWBORN
from volucap_gs.tracking.moment import Moment
from volucap_gs.train.model import splats_from_hair_seeds, splats_from_points

BIRTH_TROUBLE = 0.5  # of the cameras that see a place, this share must see an error there
HEADROOM = 1.15  # on the count that a frame from scratch would have
_OUTSIDE_HULL = 0.04  # subject sizes
_WIDE = 0.003  # likewise, of a splat's middle axis
_WITNESSES = 21


@dataclass(frozen=True, eq=False)
class TrackedSplats:
    splats: Splats
    origins: NDArray  # [N]: each splat's row in the frame before, or NEWBORN

    def rows(self, chosen: NDArray) -> Self:
        return type(self)(self.splats.rows(chosen), self.origins[chosen])

    @property
    def births(self) -> int:
        return int(np.count_nonzero(self.origins == NEWBORN))


def survivors(population: TrackedSplats, moment: Moment, size: float) -> TrackedSplats:
    if moment.silhouettes is None:
        return population
    means = population.splats.means
    kept = moment.silhouettes.contain(means, _OUTSIDE_HULL * size)
    kept[~kept] = are_near(means[~kept], moment.hair_seeds, _OUTSIDE_HULL * size)
    return population.rows(kept)


def protruding(splats: Splats, moment: Moment, size: float) -> NDArray:
    """Which are wide, and centred outside the hull. Left alone, they drift further out from frame to frame.

    Narrow ones get more slack, since rough masks and a slightly wrong aim wear fingers and hair off the hull.
    """
    if moment.silhouettes is None:
        return np.zeros(len(splats), bool)
    pixel = moment.silhouettes.pixel_size(moment.points.positions[0])
    found = np.median(splats.log_scales, 1) > np.log(max(_WIDE * size, pixel / 2))
    found[found] = ~moment.silhouettes.contain(splats.means[found])
    return found


def _bare_hair_seeds(splats: Splats, moment: Moment, size: float) -> Splats:
    """Loose hair moves on its own, and is too faint to count as trouble."""
    hair_seeds, width = moment.hair_seeds, size / SUBJECT_SIDE
    is_bare = np.ones(len(hair_seeds), bool)
    if hair_seeds:
        is_bare = np.isinf(
            KDTree(splats.means, balanced_tree=False).query(hair_seeds.positions, distance_upper_bound=3 * width)[0]
        )
    return splats_from_hair_seeds(
        Points(hair_seeds.positions[is_bare], hair_seeds.colours[is_bare]), splats.sh_degree, width
    )


def most_splats(moment: Moment) -> int:
    return min(moment.ceiling, round(HEADROOM * moment.recipe.splats))


def with_births(
    population: TrackedSplats, moment: Moment, size: float, backend: Backend
) -> tuple[TrackedSplats, NDArray]:
    """The new population, within the budget, and how loose each splat should be."""
    splats, places = population.splats, moment.hull or moment.points
    trouble = ErrorMap(SplatTensors.of(splats, backend.device), spread_sample(moment.views, _WITNESSES), backend)
    wanted = np.flatnonzero(trouble.at(places.positions) >= BIRTH_TROUBLE)[: most_splats(moment) // 2]
    newborn = splats_from_points(Points(places.positions[wanted], places.colours[wanted]), splats.sh_degree, places)
    newborn = Splats.joined(newborn, _bare_hair_seeds(splats, moment, size))
    looseness = np.where(population.origins == NEWBORN, 1.0, trouble.at(splats.means))
    kept = _most_visible(splats, most_splats(moment) - len(newborn))
    origins = np.concatenate([population.origins[kept], np.full(len(newborn), NEWBORN)])
    grown = TrackedSplats(Splats.joined(splats.rows(kept), newborn), origins)
    return grown, np.concatenate([looseness[kept], np.ones(len(newborn))])


def _most_visible(splats: Splats, count: int) -> NDArray:
    """Rows, in order, by opacity times area."""
    log_weights = log_expit(splats.opacity_logits) + splats.log_scales.sum(1) - splats.log_scales.min(1)
    return np.sort(np.argsort(-log_weights)[:count])
