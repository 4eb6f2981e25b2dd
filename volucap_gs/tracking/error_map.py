"""Where renders disagree with photographs, and a depth test that finds the surface points behind those pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from volucap_gs.metrics.scoring import rendered
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.filters import max_3x3, mean_3x3, min_3x3
from volucap_gs.render.loss import MATTE_PLANES, alpha_errors, over_plate_background
from volucap_gs.render.target import Target
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.view import MATTE_THRESHOLD, View

_MIN_VIEWS = 3
_SUBJECT_PIXELS = 1e5  # larger images are shrunk to this: finer errors are the refinement's job
_VISIBLE_ERROR = 0.05  # of full scale, averaged over a few pixels
_TIMES_MEDIAN = 3
_EDGE_WEIGHT = 0.25
_DEPTH_SLACK = 3  # spacings


def render_pair(splats: SplatTensors, target: Target, backend: Backend) -> tuple[Tensor, Tensor]:
    """Render and photograph, each [4, H, W] and premultiplied. Where the sensor saw nothing, the two are equal."""
    render, levels = rendered(splats, target, backend).clamp(0, 1), target.pixels[:MATTE_PLANES] / 255
    if not target.is_masked:
        render[3] = 1
    levels[:3] *= levels[3]
    return render, torch.lerp(render, levels[:4], levels[4])


def pixel_errors(splats: SplatTensors, target: Target, backend: Backend) -> Tensor:
    """[H, W]. Over a clean plate, glass that is rightly clear has none."""
    if len(target.pixels) == MATTE_PLANES:
        return torch.sub(*render_pair(splats, target, backend)).abs().sum(0) / 3
    rgba = rendered(splats, target, backend)
    return torch.sub(*over_plate_background(rgba, target.pixels)).abs().mean(0) + alpha_errors(rgba, target.pixels)


class ProjectedPoints(NamedTuple):
    is_visible: Tensor  # [N] bool
    places: Tensor  # [2, N], in pixels
    pixels: Tensor  # [N]: indices into the flattened image
    depths: Tensor


def visible_points(target: Target, positions: Tensor, spacing: float) -> ProjectedPoints:
    """Projects the points of a surface, `spacing` apart, and finds those that lie near its front."""
    camera, (height, width) = target.camera, target.pixels.shape[1:]
    projection = camera.intrinsics @ camera.cam_from_world[:3]
    x, y, depths = torch.addmm(projection[:, 3:], projection[:, :3], positions.T)
    x, y = (x / depths).nan_to_num_(-1), (y / depths).nan_to_num_(-1)
    columns, rows = x.clamp(0, width - 1), y.clamp(0, height - 1)
    is_inside = (depths > 0) & (x == columns) & (y == rows)
    cell = max(1, round(spacing * camera.host.lens.fx / max(float(depths[:: 1 + len(depths) // 200].median()), 1e-6)))
    across, down = width // cell + 1, height // cell + 1
    cells = (rows / cell).floor_().mul_(across).add_((columns / cell).floor_()).long()
    front = torch.full((down * across,), torch.inf, device=positions.device)
    front.scatter_reduce_(0, cells, depths.where(is_inside, torch.inf), "amin")
    limits = min_3x3(front.view(1, down, across)).flatten() + _DEPTH_SLACK * spacing
    pixels = rows.long() * width + columns.long()
    is_valid = target.pixels[4].flatten().index_select(0, pixels) > 0
    is_visible = is_inside & (depths < limits.index_select(0, cells)) & is_valid
    return ProjectedPoints(is_visible, torch.stack([x, y]), pixels, depths)


def spacing_of(positions: Tensor, neighbours: int, backend: Backend) -> float:
    """The typical distance within which a point has this many others."""
    return float(backend.nearest(positions[::10], positions, neighbours + 1)[0][:, -1].median()) or 1e-6


class ErrorMap:
    def __init__(self, splats: SplatTensors, views: Sequence[View], cache: TargetCache, backend: Backend) -> None:
        self._targets, self._backend = cache.about(views, _SUBJECT_PIXELS), backend
        self._is_wrong = []
        for target in self._targets:
            errors, matte = pixel_errors(splats, target, backend)[None], target.pixels[3:4].float()
            # A matte's edge is never met exactly, and on fingers every point is near one.
            errors = mean_3x3(errors.where(max_3x3(matte) - min_3x3(matte) <= 64, _EDGE_WEIGHT * errors)).flatten()
            median = errors.where(matte.flatten() >= MATTE_THRESHOLD, torch.nan)[::7].nanmedian().nan_to_num()
            self._is_wrong.append(errors > (_TIMES_MEDIAN * median).clamp_min(_VISIBLE_ERROR))

    def at(self, positions: Tensor) -> Tensor:
        """For each point of a surface, the fraction of the cameras that see it which see an error there."""
        spacing = spacing_of(positions[:: max(1, len(positions) // 20_000)], 5, self._backend)
        seen, wrong = torch.zeros(2, len(positions), device=positions.device)
        for target, is_wrong in zip(self._targets, self._is_wrong, strict=True):
            found = visible_points(target, positions, spacing)
            seen += found.is_visible
            wrong += found.is_visible & is_wrong.index_select(0, found.pixels)
        return wrong / seen.clamp_min(1) * (wrong >= min(_MIN_VIEWS, len(self._targets) // 4))
