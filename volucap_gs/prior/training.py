"""Trains the prior across people, through the renderer: from a few pictures of someone, it must draw others."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits
from torch import Tensor

from volucap_gs.prior.network import avatar_of, conditions_of, gather_maps, predict
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.subjects import Example, Subject, draw_example, with_shape_error
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.devices import network_mode
from volucap_gs.render.target import Target
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.loop import fit
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.strategy import NoDensification

_INPUT_COUNTS = 1, 2, 3, 3, 3, 4, 4, 6, 10
_BATCH = 3  # views of one frame


class _Examples:
    """Both the sampler and the model of the loop. Time is the step, which has one example."""

    are_masked = True

    def __init__(
        self, weights: TrainedWeights, subjects: Sequence[Subject], step: int, seed: int, backend: Backend
    ) -> None:
        self.subject_pixels = fmean(each.footage.subject_pixels for each in subjects)
        self._weights, self._subjects, self._seed, self._device = weights, subjects, seed, backend.device
        self._drawn = step * _BATCH
        self._example: Example

    def next(self, shrink: int) -> Target:
        step, place = divmod(self._drawn, _BATCH)
        self._drawn += 1
        if not place:
            subject, rng = self._subjects[step % len(self._subjects)], np.random.default_rng([self._seed, 1, step])
            subject = replace(subject, body=with_shape_error(subject.body, rng))
            self._example = draw_example(subject, rng, rng.choice(_INPUT_COUNTS), 1, _BATCH)
        return replace(Target.of(self._example.targets[place].view, self._device), time=step)

    def splats_at(self, time: float) -> SplatTensors:
        (subject, inputs, (target, *_)), weights = self._example, self._weights
        body = subject.body
        splats = predict(
            weights, body, gather_maps(weights, body, inputs), conditions_of(body, target.bones, target.expression)
        )
        return avatar_of(weights, body, splats).differentiably_posed(target.bones, target.expression)

    def penalty(self) -> Tensor | float:
        return 0.0

    def step(self, progress: float) -> None:
        self._weights.step(progress)


def train_prior(
    weights: TrainedWeights,
    subjects: Sequence[Subject],
    steps: range,
    seed: int,
    backend: Backend,
    callbacks: Callbacks,
) -> None:
    """SSIM is left out: it would reward a pattern that is sharp and wrong over one that is soft."""
    examples = _Examples(weights, subjects, steps.start, seed, backend)
    schedule = Schedule(steps.stop, 0, 0.0, batch=_BATCH, first_step=steps.start)
    with threadpool_limits(1, "blas"), network_mode():
        fit(examples, examples, schedule, NoDensification(), backend, np.random.default_rng([seed, 2]), callbacks)
