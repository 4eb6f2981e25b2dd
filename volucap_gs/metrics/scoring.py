"""PSNR and SSIM on the subject, over mid grey."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.plate_background import FIRM_WEIGHT
from volucap_gs.imaging.views import downscale
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.loss import MATTE_PLANES, composite_for_comparison, over_plate_background
from volucap_gs.render.ssim import WINDOW_RADIUS, ssim_map
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View

MARGIN_PX = 4  # the mask is grown by this, so that a halo counts and the empty image does not flatter
_BAND_PIXELS = 2_000_000  # a whole 6K view would need gigabytes of floats


class Score(NamedTuple):
    psnr: float
    ssim: float


def scored_region(view: View) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * MARGIN_PX + 1,) * 2)
    return (cv2.dilate(view.matte, disc) > 0) & view.valid


def decibels(mean_square: float) -> float:
    return -10 * math.log10(max(mean_square, 1e-10))


@torch.no_grad()
def render_and_photograph(splats: SplatTensors, view: View, backend: Backend) -> tuple[torch.Tensor, torch.Tensor]:
    """The render and the photograph, each [3, H, W] over grey; over black if there is no mask."""
    return as_scored(splats, view.without_plate, backend)


@torch.no_grad()
def as_scored(splats: SplatTensors, view: View, backend: Backend) -> tuple[torch.Tensor, torch.Tensor]:
    return _paired(*_rendered(splats, view, backend), view)


def _rendered(splats: SplatTensors, view: View, backend: Backend) -> tuple[torch.Tensor, torch.Tensor]:
    target = Target.of(view, backend.device)
    return backend.rasterize(splats, target.camera, splats.sh_degree).rgba, target.pixels


def _paired(rgba: torch.Tensor, pixels: torch.Tensor, view: View) -> tuple[torch.Tensor, torch.Tensor]:
    """Where the plate may overrule the matte, the error is the one over the plate: clear glass is no fault."""
    render, photograph = composite_for_comparison(rgba, pixels[:MATTE_PLANES], view.is_masked)
    if view.plate:
        render = torch.where(
            pixels[-1] < FIRM_WEIGHT, photograph + torch.sub(*over_plate_background(rgba, pixels)), render
        )
    return render.clamp(0, 1), photograph


def _region_on(view: View, backend: Backend) -> torch.Tensor:
    return torch.from_numpy(scored_region(view)).to(backend.device)


def _psnr(render: torch.Tensor, photograph: torch.Tensor, region: torch.Tensor) -> float:
    return decibels((((render - photograph).square().mean(0) * region).sum() / region.sum()).item())


@torch.no_grad()
def _view_score(splats: SplatTensors, view: View, backend: Backend) -> Score:
    (rgba, pixels), region = _rendered(splats, view, backend), _region_on(view, backend)
    sums, rows = torch.zeros(2, device=backend.device), max(1, _BAND_PIXELS // region.shape[1])
    for top in range(0, len(region), rows):
        wider = slice(max(0, top - WINDOW_RADIUS), top + rows + WINDOW_RADIUS)
        render, photograph = _paired(rgba[:, wider], pixels[:, wider], view)
        maps = torch.stack([(render - photograph).square().mean(0), ssim_map(render, photograph).mean(0)])
        sums += (maps[:, top - wider.start :][:, :rows] * region[top : top + rows]).sum((1, 2))
    mean_square, ssim = (sums / region.sum()).tolist()
    return Score(decibels(mean_square), ssim)


def score(splats: SplatTensors, views: Sequence[View], backend: Backend) -> Score | None:
    """The mean over the views that see the subject."""
    scores = [_view_score(splats, view, backend) for view in views if view.subject_pixels]
    return Score(*np.mean(scores, 0).tolist()) if scores else None


def mean_psnr(splats: SplatTensors, views: Sequence[View], backend: Backend) -> float:
    """`score`'s PSNR alone, which takes a fraction of the time. Every view must see the subject."""
    return float(np.mean([_psnr(*as_scored(splats, view, backend), _region_on(view, backend)) for view in views]))


def quarter_size_psnr(splats: SplatTensors, views: Sequence[View], backend: Backend) -> float | None:
    """Viewers widen every splat to about a pixel, so a result can be right at full size and wrong at a smaller one."""
    small = [view for view in in_parallel(partial(downscale, factor=4), views) if view.subject_pixels]
    return mean_psnr(splats, small, backend) if small else None


def sample_views(views: Sequence[View], count: int) -> list[View]:
    seeing = [view for view in views if view.subject_pixels]
    return [seeing[index] for index in np.unique(np.linspace(0, len(seeing) - 1, min(count, len(seeing))).astype(int))]
