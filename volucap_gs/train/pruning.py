"""Pruning by sensitivity: a splat stays if the images would miss it by more than the error that is left in them.

After PUP 3D-GS (Hanson et al., 2025) and Speedy-Splat (Hanson et al., 2025), with a threshold in place of a ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.loss import composite_for_comparison
from volucap_gs.render.target import Target
from volucap_gs.train.callbacks import AtStep
from volucap_gs.train.model import StaticModel
from volucap_gs.train.saliency import saliency_weights
from volucap_gs.train.view_sampler import ShuffledViews

_MAX_LOGIT = 4.0  # the gradient of a more opaque splat is lost to rounding, or clamped by the rasterizer
_LEAST_ERROR = 1 / 255


@dataclass(frozen=True)
class PruningOptions:
    min_sensitivity: float = 4.0  # in pixels that have the typical error, over all the cameras together
    start: float = 0.28  # progress; later if the images are still coarse then
    duration: float = 0.27
    rounds: int = 5
    max_fraction: float = 0.28  # of the splats in one round: each covers for its neighbours, so not all can go at once
    views: int = 21  # a round
    saliency_gain: float = 4.0  # on the sensitivities of faces, hands and hair
    least_weight: float = 0.0  # of the other splats

    def for_key_frames(self) -> Self:
        """One round on every view, at a lower threshold: a splat that was kept once should not go by chance."""
        return replace(self, min_sensitivity=self.min_sensitivity / 2, rounds=1, views=2 * self.views, least_weight=1)


def sensitivities(
    splats: SplatTensors, targets: Sequence[Target], backend: Backend, generator: torch.Generator
) -> Tensor:
    """[N]: the squared change that removing each splat makes to a view, over the square of the mean error.

    The gradient of an image with random signs has that sum of squares as its variance (Hutchinson, 1990).
    """
    logits = splats.opacity_logits.detach().clamp(max=_MAX_LOGIT).requires_grad_()
    probe = splats.detached()._replace(opacity_logits=logits)
    squares, errors, pixels = torch.zeros_like(logits), *torch.zeros(2, device=backend.device)
    for target in targets:
        with torch.enable_grad():
            rgba = backend.rasterize(probe, target.camera, probe.sh_degree).rgba
            signs = torch.rand(rgba.shape, generator=generator, device=backend.device).sub_(0.5).sign_()
            signs[3] -= signs[:3].sum(0) / 2  # over grey, and alpha counts as a fourth channel
            # Given `signs` as the output's gradient, autograd would import sympy.
            squares += torch.autograd.grad(rgba.flatten() @ signs.flatten(), logits)[0].square() / 3
        is_subject = torch.minimum(target.pixels[3], target.pixels[4]) > 0
        pair = composite_for_comparison(rgba.detach(), target.pixels, target.is_masked)
        errors, pixels = errors + (torch.sub(*pair).abs().mean(0) * is_subject).sum(), pixels + is_subject.sum()
    typical = (errors / pixels.clamp_min(1)).clamp_min(_LEAST_ERROR)
    return squares / ((-logits.detach()).sigmoid() * typical).square() / len(targets)


class Pruner:
    def __init__(
        self,
        model: StaticModel,
        sampler: ShuffledViews,
        backend: Backend,
        generator: torch.Generator,
        options: PruningOptions,
    ) -> None:
        self._model, self._sampler, self._backend, self._generator = model, sampler, backend, generator
        self._options = options
        self._earlier: Tensor | None = None

    def rounds(self, steps: int, start: float) -> list[AtStep]:
        """Nothing else may add or remove splats from `start` on."""
        at = np.linspace(start, start + self._options.duration, self._options.rounds)
        return [AtStep(round(progress * steps), self.prune) for progress in at]

    def prune(self) -> None:
        model, options = self._model, self._options
        targets = [self._sampler.next(1) for _ in range(min(options.views, len(self._sampler.views)))]
        found = sensitivities(model.splats(), targets, self._backend, self._generator)
        found *= len(self._sampler.views)
        weights = saliency_weights(model.splats(), options.saliency_gain, model.subject_size, self._backend)
        found *= weights.clamp_min(options.least_weight)
        found = found if self._earlier is None else (found + self._earlier) / 2
        limit = found.kthvalue(1 + int(options.max_fraction * len(model))).values.clamp(max=options.min_sensitivity)
        model.keep(kept := found >= limit)
        self._earlier = found[kept]
