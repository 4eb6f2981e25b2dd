"""3D Gaussian Splatting as Markov Chain Monte Carlo (Kheradmand et al., 2024): relocation, noise, regularisers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from volucap_gs.render.backend import Rendering
from volucap_gs.train.model import StaticModel
from volucap_gs.train.strategy import DEAD_OPACITY, DensifySchedule, rotated, rotation_matrices

_MAX_COPIES = 32
_BINOMIALS = [
    [math.comb(copies, k) * (-1) ** (k - 1) / k**0.5 for k in range(1, _MAX_COPIES + 1)]
    for copies in range(_MAX_COPIES + 1)
]


@dataclass(frozen=True)
class McmcOptions:
    opacity_weight: float = 0.01
    # On scales over the mean spacing, so that neither units nor the count change its effect.
    scale_weight: float = 0.007
    noise: float = 1.0  # at first, a dead splat of the usual size moves this many of its widths in a step
    noise_interval: int = 24  # noise is added this seldom, and scaled up to match


def relocation(opacities: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
    """The opacity and the factor on scale with which `copies` stacked splats look like the one they replace."""
    copies = copies.clamp_max(_MAX_COPIES)
    opacities = opacities.double().clamp(1e-9, 1 - 1e-7)
    shared = 1 - (1 - opacities) ** (1 / copies.double())
    powers = shared[:, None] ** torch.arange(1, _MAX_COPIES + 1, device=opacities.device)
    mass = (torch.tensor(_BINOMIALS, dtype=torch.float64, device=opacities.device)[copies] * powers).sum(1)
    return shared.float(), (opacities / mass).float()


@torch.no_grad()
def add_by_relocation(model: StaticModel, count: int, generator: torch.Generator) -> None:
    """Adds splats on top of others, drawn by opacity, and leaves the image as it was."""
    if count <= 0 or not len(model):
        return
    splats = model.splats()
    opacities = splats.opacity_logits.sigmoid()
    cumulative = opacities.double().cumsum(0)
    draws = torch.rand(count, generator=generator, device=model.device, dtype=torch.float64) * cumulative[-1]
    sources = torch.searchsorted(cumulative, draws).clamp_max(len(model) - 1)
    rows, extra = sources.unique(return_counts=True)
    shared, factor = relocation(opacities[rows], extra + 1)
    splats.opacity_logits[rows] = shared.clamp(DEAD_OPACITY, 1 - 1e-6).logit()
    splats.log_scales[rows] += factor.log()[:, None]
    model.parameters.reset_moments(rows)
    model.add_copies(sources)


class Mcmc:
    def __init__(
        self, model: StaticModel, schedule: DensifySchedule, generator: torch.Generator, options: McmcOptions
    ) -> None:
        self._model, self._schedule, self._generator, self._options = model, schedule, generator, options

    def penalty(self) -> Tensor:
        splats, options = self._model.splats(), self._options
        sizes = splats.log_scales.exp().mean() * (options.scale_weight / self._model.mean_spacing)
        # Not the mean, which would press harder on each splat as others are pruned.
        return splats.opacity_logits.sigmoid().sum() * (options.opacity_weight / self._schedule.last_count) + sizes

    @torch.no_grad()
    def after_step(self, step: int, renderings: Sequence[Rendering], loss_scale: float) -> None:
        if self._schedule.is_due(step):
            alive = self._model.splats().opacity_logits.sigmoid() > DEAD_OPACITY
            if alive.any():
                self._model.keep(alive)
            add_by_relocation(self._model, self._schedule.count_at(step) - len(self._model), self._generator)
        if step % self._options.noise_interval == 0:
            self._shake(step / self._schedule.steps)

    def _shake(self, progress: float) -> None:
        """Noise shaped by each splat's covariance, on the nearly transparent alone, fading with the learning rate."""
        model, options = self._model, self._options
        splats = model.splats()
        gate = torch.sigmoid((100 * (DEAD_OPACITY - splats.opacity_logits.sigmoid())).clamp_min(-30))
        decay = model.rates(progress)["means"] / model.rates(0)["means"]
        strength = options.noise * options.noise_interval**0.5 * decay / model.mean_spacing
        noise = torch.randn(splats.means.shape, generator=self._generator, device=model.device)
        noise *= (2 * splats.log_scales).exp() * (gate * strength)[:, None]
        splats.means.add_(rotated(rotation_matrices(splats.quats_wxyz), noise))
