"""Births where the photographs show something that the splats lack, and deaths where the reverse is so."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import log_expit

from volucap_gs.dataset.frames import FrameData
from volucap_gs.imaging.hair_seeds import are_near
from volucap_gs.imaging.plate_background import SUBJECT_SIDE
from volucap_gs.metrics.scoring import sample_views
from volucap_gs.render.backend import Backend
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.error_map import ErrorMap
from volucap_gs.tracking.model import NEWBORN, TrackedSplats
from volucap_gs.tracking.options import BirthOptions
from volucap_gs.train.model import splats_from_hair_seeds, splats_from_points


def survivors(splats: Splats, frame: FrameData, size: float, options: BirthOptions) -> NDArray:
    """The rows that are still near the visual hull, or near loose hair."""
    if frame.silhouettes is None:
        return np.arange(len(splats))
    kept = frame.silhouettes.contain(splats.means, options.hull_margin * size)
    kept[~kept] = are_near(splats.means[~kept], frame.hair_seeds, options.hull_margin * size)
    return np.flatnonzero(kept)


def protruding(splats: Splats, frame: FrameData, size: float, options: BirthOptions) -> NDArray:
    """Which are wide, and centred outside the hull. Left alone, they drift further out from frame to frame.

    Narrow ones are kept, since rough masks and small pose errors erode fingers and hair from the hull.
    """
    if frame.silhouettes is None:
        return np.zeros(len(splats), bool)
    pixel = frame.silhouettes.pixel_size(frame.points.positions[0])
    found = np.median(splats.log_scales, 1) > np.log(max(options.wide_scale * size, pixel / 2))
    found[found] = ~frame.silhouettes.contain(splats.means[found])
    return found


def _new_hair(splats: Splats, seeds: Points, size: float) -> Splats:
    """Splats for the hair seeds that have none near. Loose hair is too faint to show in the error map."""
    width = size / SUBJECT_SIDE
    if seeds:
        gaps = KDTree(splats.means, balanced_tree=False).query(seeds.positions, distance_upper_bound=3 * width)[0]
        seeds = Points(seeds.positions[np.isinf(gaps)], seeds.colours[np.isinf(gaps)])
    return splats_from_hair_seeds(seeds, splats.sh_degree, width)


def with_births(
    tracked: TrackedSplats, frame: FrameData, size: float, max_splats: int, backend: Backend, options: BirthOptions
) -> tuple[TrackedSplats, NDArray]:
    """Adds splats where the error is high. Also returns each splat's freedom, for `TrackedModel`."""
    splats, surface = tracked.splats, frame.hull or frame.points
    errors = ErrorMap(splats, sample_views(frame.views, options.error_views), backend)
    wanted = np.flatnonzero(errors.at(surface.positions) >= options.min_error_fraction)[: max_splats // 2]
    new = splats_from_points(Points(surface.positions[wanted], surface.colours[wanted]), splats.sh_degree, surface)
    new = Splats.joined(new, _new_hair(splats, frame.hair_seeds, size))
    freedom = np.where(tracked.parent_rows == NEWBORN, 1.0, errors.at(splats.means))
    kept = _most_visible(splats, max_splats - len(new))
    parent_rows = np.concatenate([tracked.parent_rows[kept], np.full(len(new), NEWBORN)])
    grown = TrackedSplats(Splats.joined(splats.rows(kept), new), parent_rows)
    return grown, np.concatenate([freedom[kept], np.ones(len(new))])


def _most_visible(splats: Splats, count: int) -> NDArray:
    """Rows, in order, by opacity times area."""
    log_weights = log_expit(splats.opacity_logits) + splats.log_scales.sum(1) - splats.log_scales.min(1)
    return np.sort(np.argsort(-log_weights)[:count])
