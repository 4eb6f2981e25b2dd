"""Adaptive density control (Kerbl et al., 2023): clone, split, prune and opacity reset, up to a maximum count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from volucap_gs.render.backend import Rendering
from volucap_gs.train.model import StaticModel
from volucap_gs.train.strategy import DEAD_OPACITY, DensifySchedule, rotated, rotation_matrices


@dataclass(frozen=True)
class AdcOptions:
    # By pixel position, of the loss summed over pixels: unlike the published figure, no crop changes it.
    min_gradient: float = 0.05
    split_size: float = 0.01  # of the subject's size; smaller splats are cloned
    prune_size: float = 0.3
    split_shrink: float = 1.6
    reset_opacity: float = 0.01
    reset_at: tuple[float, ...] = (0.25, 0.5)  # of the steps that densify
    min_recovery_steps: int = 150  # a shorter wait would leave the image faded, so the reset is skipped


class Adc:
    def __init__(
        self, model: StaticModel, schedule: DensifySchedule, generator: torch.Generator, options: AdcOptions
    ) -> None:
        self._model, self._schedule, self._generator, self._options = model, schedule, generator, options
        resets = (round(progress * schedule.stop_at * schedule.steps) for progress in options.reset_at)
        self._resets = {step for step in resets if step >= options.min_recovery_steps}
        self._clear_statistics()

    def _clear_statistics(self) -> None:
        self._gradients = torch.zeros(len(self._model), device=self._model.device)
        self._visible_counts = torch.zeros_like(self._gradients)

    def penalty(self) -> float:
        return 0.0

    @torch.no_grad()
    def after_step(self, step: int, renderings: Sequence[Rendering], loss_scale: float) -> None:
        if step >= self._schedule.stop_at * self._schedule.steps:
            return
        for rendering in renderings:
            self._gradients += rendering.centre_grads().square().sum(1).sqrt() / loss_scale
            self._visible_counts += rendering.radii() > 0
        if self._schedule.is_due(step):
            gradients = self._gradients / self._visible_counts.clamp_min(1)
            self._densify(gradients[self._prune()], self._schedule.count_at(step))
            self._clear_statistics()
        if step in self._resets:
            self._reset_opacity()

    def _prune(self) -> Tensor:
        splats = self._model.splats()
        kept = splats.opacity_logits.sigmoid() > DEAD_OPACITY
        kept &= splats.log_scales.amax(1).exp() < self._options.prune_size * self._model.subject_size
        kept |= ~kept.any()
        self._model.keep(kept)
        return kept

    def _densify(self, gradients: Tensor, max_count: int) -> None:
        """A clone and a split each add one splat; when room is short, the largest gradients get it."""
        model, options = self._model, self._options
        candidates = len(model) if self._schedule.exact else int((gradients > options.min_gradient).sum())
        parents = gradients.topk(max(0, min(candidates, max_count - len(model)))).indices
        children = model.add_copies(parents)
        splats = model.splats()
        is_large = splats.log_scales[parents].amax(1).exp() > options.split_size * model.subject_size
        halves = torch.cat([parents[is_large], children[is_large]])
        offsets = torch.randn((len(halves), 3), generator=self._generator, device=model.device)
        offsets *= splats.log_scales[halves].exp()
        splats.means[halves] += rotated(rotation_matrices(splats.quats_wxyz[halves]), offsets)
        splats.log_scales[halves] -= math.log(options.split_shrink)
        model.parameters.reset_moments(halves)

    def _reset_opacity(self) -> None:
        model, opacity = self._model, self._options.reset_opacity
        model.splats().opacity_logits.clamp_(max=math.log(opacity / (1 - opacity)))
        model.parameters.reset_moments(torch.arange(len(model), device=model.device), "opacity_logits")
