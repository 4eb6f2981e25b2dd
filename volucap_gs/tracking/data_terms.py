"""Data terms for large, medium and small motion: the visual hull, optical flow, and image gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from volucap_gs.metrics.optical_flow import optical_flows, sampled
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.target import Target
from volucap_gs.tracking.deformation_graph import displacement_term
from volucap_gs.tracking.error_map import render_pair, visible_points
from volucap_gs.tracking.normal_equations import DataTerm

_MIN_CONTRAST = 0.02**2  # squared contrast to a pixel, below which a patch says little about where it is
_OCCLUSION = 0.2**2  # a squared difference that is more likely an occlusion than a shift
_PATCH_SIDE, _PATCH_STRIDE = 4, 1.5  # samples, and the pixels between them


def hull_term(points: Tensor, hull: Tensor, near: float, reach: float, backend: Backend) -> DataTerm:
    """Both sets are [N, 6]: a position, and a colour scaled to a length. Only matches beyond `near` count."""
    count, device = len(points), backend.device
    sources = torch.cat([torch.arange(count, device=device), backend.nearest(hull, points)[1][:, 0]])
    targets = torch.cat([backend.nearest(points, hull)[1][:, 0], torch.arange(len(hull), device=device)])
    steps = hull[targets, :3] - points[sources, :3]
    lengths, directions = steps.norm(dim=1), normalize(steps)
    # Matches are weighted by distance, to recover fast limbs.
    weights = (lengths / near - 1).clamp(0, 1) * (lengths < reach)
    weights[count:] *= count / len(hull)
    blocks = 0.3 * torch.eye(3, device=device) + 0.7 * directions[:, :, None] * directions[:, None]
    term = displacement_term(torch.zeros_like(steps[:count]), 0.05 * (lengths[:count] < near))
    term.information.index_add_(0, sources, weights[:, None, None] * blocks)
    term.rhs.index_add_(0, sources, weights[:, None] * steps)
    return term


def _grey(rgba: Tensor) -> Tensor:
    """Alpha counts as brightness, so that dark cloth has an outline."""
    return 0.25 * rgba[0] + 0.4 * rgba[1] + 0.1 * rgba[2] + 0.25 * rgba[3]


def _lucas_kanade_terms(render: Tensor, photograph: Tensor, places: Tensor, flows: Tensor) -> Tensor:
    """[5, N] round each of [2, N] places: the structure tensor's xx, xy and yy, then the right-hand side."""
    steps = (torch.arange(_PATCH_SIDE, device=places.device) - (_PATCH_SIDE - 1) / 2) * _PATCH_STRIDE
    grid = places[:, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy")).view(2, -1, 1)
    ours, theirs = (
        sampled(image, at).view(4, _PATCH_SIDE, _PATCH_SIDE, -1)
        for image, at in ((render, grid), (photograph, grid + flows[:, None]))
    )
    both, excess = (ours + theirs) / (4 * _PATCH_STRIDE), (ours - theirs) / 4
    rows, columns, excess = both[:, 1:] + both[:, :-1], both[:, 1:] - both[:, :-1], excess[:, 1:] + excess[:, :-1]
    across, down = rows[:, :, 1:] - rows[:, :, :-1], columns[:, :, 1:] + columns[:, :, :-1]
    excess = excess[:, :, 1:] + excess[:, :, :-1]
    robust_weights = 1 / (1 + excess.square().sum(0) / _OCCLUSION)
    pairs = (across, across), (across, down), (down, down), (across, excess), (down, excess)
    return (torch.stack([(one * other).sum(0) for one, other in pairs]) * robust_weights).mean((1, 2))


def photometric_term(
    splats: SplatTensors, points: Tensor, spacing: float, targets: Sequence[Target], backend: Backend, with_flow: bool
) -> DataTerm:
    """`points` lie on the splats' surface, about `spacing` apart."""
    sums = torch.zeros(3, 4, len(points), device=backend.device)
    pairs = [render_pair(splats, target, backend) for target in targets]
    dense = optical_flows([torch.stack([*map(_grey, pair)]) for pair in pairs if with_flow], finest=1)
    for index, (target, (render, photograph)) in enumerate(zip(targets, pairs, strict=True)):
        found = visible_points(target, points, spacing)
        if not len(indices := found.is_visible.nonzero()[:, 0]):
            continue
        places = found.places[:, indices]
        flows = dense[index].flatten(1)[:, found.pixels[indices]] if with_flow else torch.zeros_like(places)
        terms = _lucas_kanade_terms(render, photograph, places, flows)
        xx, xy, yy, along_x, along_y = terms / (terms[0] + terms[2] + _MIN_CONTRAST)
        lens, (right, down, forward) = target.camera.host.lens, target.camera.cam_from_world[:3, :3, None]
        # The image's axes in the world, [3, N] each.
        x_axes = right - (places[0] - lens.cx) / lens.fx * forward
        y_axes = down - (places[1] - lens.cy) / lens.fy * forward
        pull_x = (along_x + xx * flows[0] + xy * flows[1]) * found.depths[indices] / lens.fx
        pull_y = (along_y + xy * flows[0] + yy * flows[1]) * found.depths[indices] / lens.fy
        for_x = torch.cat([xx * x_axes + xy * y_axes, pull_x[None]])
        for_y = torch.cat([xy * x_axes + yy * y_axes, pull_y[None]])
        sums.index_add_(2, indices, x_axes[:, None] * for_x + y_axes[:, None] * for_y)
    # A point is seen by a third of the views, and each fixes one direction of three.
    sums = (10 / len(targets) * sums).permute(2, 0, 1)
    return DataTerm(sums[..., :3], sums[..., 3])
