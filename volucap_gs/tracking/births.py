"""Births where the photographs show something that the splats lack, and deaths where the reverse is so."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from volucap_gs.dataset.frames import FrameData
from volucap_gs.imaging.hair_seeds import are_near
from volucap_gs.imaging.plate_background import SUBJECT_SIDE
from volucap_gs.metrics.scoring import sample_views
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.points import Points
from volucap_gs.tracking.error_map import ErrorMap
from volucap_gs.tracking.model import NEWBORN, TrackedSplats
from volucap_gs.tracking.options import BirthOptions
from volucap_gs.train.model import NEIGHBOURS, splats_from_hair_seeds, splats_from_points


def survivors(means: Tensor, frame: FrameData, size: float, options: BirthOptions) -> Tensor:
    """The rows that are still near the visual hull, or near loose hair."""
    kept = np.ones(len(means), bool)
    if frame.silhouettes:
        positions = means.cpu().numpy()
        kept = frame.silhouettes.contain(positions, options.hull_margin * size)
        kept[~kept] = are_near(positions[~kept], frame.hair_seeds, options.hull_margin * size)
    return torch.from_numpy(np.flatnonzero(kept)).to(means.device)


def protruding(splats: SplatTensors, frame: FrameData, size: float, options: BirthOptions) -> Tensor:
    """Which are wide, and centred outside the hull. Left alone, they drift further out from frame to frame.

    Narrow ones are kept, since rough masks and small pose errors erode fingers and hair from the hull.
    """
    if frame.silhouettes is None:
        return torch.zeros_like(splats.opacity_logits, dtype=torch.bool)
    pixel = frame.silhouettes.pixel_size(frame.points.positions[0])
    found = (splats.log_scales > math.log(max(options.wide_scale * size, pixel / 2))).sum(1) > 1
    is_outside = ~frame.silhouettes.contain(splats.means[found].cpu().numpy())
    return found.masked_scatter(found, torch.from_numpy(is_outside).to(found.device))


def positions_of(points: Points, backend: Backend) -> Tensor:
    return torch.tensor(points.positions, dtype=torch.float32, device=backend.device)


def _new_hair(splats: SplatTensors, seeds: Points, size: float, backend: Backend) -> SplatTensors:
    """Splats for the hair seeds that have none near. Loose hair is too faint to show in the error map."""
    width = size / SUBJECT_SIDE
    if seeds:
        gaps = backend.nearest(positions_of(seeds, backend), splats.means)[0][:, 0].cpu().numpy()
        seeds = Points(seeds.positions[gaps > 3 * width], seeds.colours[gaps > 3 * width])
    return SplatTensors.of(splats_from_hair_seeds(seeds, splats.sh_degree, width), backend.device)


def with_births(
    tracked: TrackedSplats,
    frame: FrameData,
    targets: TargetCache,
    size: float,
    max_splats: int,
    backend: Backend,
    options: BirthOptions,
) -> tuple[TrackedSplats, Tensor]:
    """Adds splats where the error is high. Also returns each splat's freedom, for `TrackedModel`."""
    splats, surface = tracked.splats, frame.hull or frame.points
    # At 4K the hull has several times as many points as pruning leaves splats.
    every = max(1, round(len(surface) / (options.density * len(splats.means))))
    surface = Points(surface.positions[::every], surface.colours[::every])
    errors = ErrorMap(splats, sample_views(frame.views, options.error_views), targets, backend)
    candidates = positions_of(surface, backend)
    wanted = (errors.at(candidates) >= options.min_error_fraction).nonzero()[: max_splats // 2, 0]
    rows, gaps = wanted.cpu().numpy(), backend.nearest(candidates[wanted], candidates, NEIGHBOURS + 1)[0].cpu().numpy()
    born = splats_from_points(Points(surface.positions[rows], surface.colours[rows]), splats.sh_degree, gaps)
    new = SplatTensors.joined(SplatTensors.of(born, backend.device), _new_hair(splats, frame.hair_seeds, size, backend))
    freedom = errors.at(splats.means).where(tracked.parent_rows != NEWBORN, 1.0)
    if (room := max_splats - len(new.means)) < len(freedom):
        kept = _most_visible(splats, room)
        tracked, freedom = tracked.rows(kept), freedom[kept]
    parent_rows = torch.cat([tracked.parent_rows, tracked.parent_rows.new_full((len(new.means),), NEWBORN)])
    grown = TrackedSplats(SplatTensors.joined(tracked.splats, new), parent_rows)
    return grown, torch.cat([freedom, torch.ones_like(new.opacity_logits)])


def _most_visible(splats: SplatTensors, count: int) -> Tensor:
    """Rows, in order, by opacity times area."""
    log_weights = logsigmoid(splats.opacity_logits) + splats.log_scales.sum(1) - splats.log_scales.amin(1)
    return log_weights.topk(count).indices.sort().values
