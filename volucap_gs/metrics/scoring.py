"""PSNR and SSIM on the subject, over mid grey."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volucap_gs.imaging.plate_background import FIRM_WEIGHT
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.filters import dilated
from volucap_gs.render.loss import MATTE_PLANES, composite_for_comparison, over_plate_background
from volucap_gs.render.ssim import WINDOW_RADIUS, ssim_map
from volucap_gs.render.target import Target
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.view import View

MARGIN_PX = 4  # the mask is grown by this, so that a halo counts and the empty image does not flatter
QUARTER = 4
_BAND_PIXELS = 2_000_000  # a whole 6K view would need gigabytes of floats


class Score(NamedTuple):
    psnr: float
    ssim: float


def scored_region(target: Target) -> Tensor:
    return dilated(target.pixels[3] > 0, MARGIN_PX) & (target.pixels[4] > 0)


def decibels(mean_square: float) -> float:
    return -10 * math.log10(max(mean_square, 1e-10))


@torch.no_grad()
def rendered(splats: SplatTensors, target: Target, backend: Backend) -> Tensor:
    return backend.rasterize(splats, target.camera, splats.sh_degree).rgba


def render_and_photograph(splats: SplatTensors, view: View, backend: Backend) -> tuple[Tensor, Tensor]:
    """The render and the photograph, each [3, H, W] over grey; over black if there is no mask."""
    return as_scored(splats, Target.of(view.without_plate, backend.device), backend)


def as_scored(splats: SplatTensors, target: Target, backend: Backend) -> tuple[Tensor, Tensor]:
    return _paired(rendered(splats, target, backend), target.pixels, target.is_masked)


def _paired(rgba: Tensor, pixels: Tensor, is_masked: bool) -> tuple[Tensor, Tensor]:
    """Where the plate may overrule the matte, the error is the one over the plate: clear glass is no fault."""
    render, photograph = composite_for_comparison(rgba, pixels[:MATTE_PLANES], is_masked)
    if len(pixels) > MATTE_PLANES:
        render = torch.where(
            pixels[-1] < FIRM_WEIGHT, photograph + torch.sub(*over_plate_background(rgba, pixels)), render
        )
    return render.clamp(0, 1), photograph


def _targets(views: Sequence[View], backend: Backend, cache: TargetCache | None, shrink: int = 1) -> Iterator[Target]:
    """Of the views that see the subject. Without a cache, one is held at a time."""
    for view in views:
        if view.subject_pixels:
            yield from (cache or TargetCache(backend)).at([view], shrink)


def _view_score(splats: SplatTensors, target: Target, backend: Backend) -> Score:
    rgba, pixels, region = rendered(splats, target, backend), target.pixels, scored_region(target)
    sums, rows = torch.zeros(2, device=backend.device), max(1, _BAND_PIXELS // region.shape[1])
    for top in range(0, len(region), rows):
        wider = slice(max(0, top - WINDOW_RADIUS), top + rows + WINDOW_RADIUS)
        render, photograph = _paired(rgba[:, wider], pixels[:, wider], target.is_masked)
        maps = torch.stack(
            [(render - photograph).square().mean(0), ssim_map(render, photograph, backend.blurred).mean(0)]
        )
        sums += (maps[:, top - wider.start :][:, :rows] * region[top : top + rows]).sum((1, 2))
    mean_square, ssim = (sums / region.sum().clamp_min(1)).tolist()
    return Score(decibels(mean_square), ssim)


def score(
    splats: SplatTensors, views: Sequence[View], backend: Backend, cache: TargetCache | None = None
) -> Score | None:
    """The mean over the views that see the subject."""
    scores = [_view_score(splats, target, backend) for target in _targets(views, backend, cache)]
    return Score(*np.mean(scores, 0).tolist()) if scores else None


def mean_psnr(
    splats: SplatTensors, views: Sequence[View], backend: Backend, cache: TargetCache | None = None, shrink: int = 1
) -> float:
    """`score`'s PSNR alone, which takes a fraction of the time. A view must see the subject."""
    squares = []
    for target in _targets(views, backend, cache, shrink):
        region = scored_region(target)
        errors = torch.sub(*as_scored(splats, target, backend)).square().mean(0)
        squares.append((errors * region).sum() / region.sum().clamp_min(1))
    return float(np.mean(list(map(decibels, torch.stack(squares).tolist()))))


def view_psnr(render: View, photograph: View) -> float:
    """For a render that is no longer splats."""
    ours, theirs = (Target.of(each.without_plate, torch.device("cpu")) for each in (render, photograph))
    levels = ours.pixels / 255
    errors = torch.sub(*_paired(torch.cat([levels[:3] * levels[3], levels[3:4]]), theirs.pixels, True))
    return decibels(float(errors.square().mean(0)[scored_region(theirs)].mean()))


def sample_views(views: Sequence[View], count: int) -> list[View]:
    seeing = [view for view in views if view.subject_pixels]
    return [seeing[index] for index in np.unique(np.linspace(0, len(seeing) - 1, min(count, len(seeing))).astype(int))]
