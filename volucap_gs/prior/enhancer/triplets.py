"""What the enhancer learns from: renders of avatars that had few pictures, each with a reference and the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from volucap_gs.avatar.model import Avatar
from volucap_gs.prior.network import Picture, avatar_from
from volucap_gs.prior.subjects import Subject, draw_example
from volucap_gs.prior.unet import Weights
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.renderer import Renderer
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View, mean_subject_pixels
from volucap_gs.train.loop import fit
from volucap_gs.train.model import LearningRates, StaticModel
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.strategy import NoDensification

_PICTURES = 2, 3, 3, 4
_OVERFITTING_STEPS, _RATES = 90, LearningRates(6e-4, 2e-2, 1e-2, 4e-2, 2e-2, 0)
_POSES, _VIEWS = 4, 2  # that an avatar is rendered in


class Triplet(NamedTuple):
    render: View
    reference: View
    truth: View


def rendered_view(splats: SplatTensors, like: View, backend: Backend) -> View:
    image = Renderer(splats.to_splats(), backend).image(like.camera, None)
    return replace(like, colour=image[..., :3].copy(), matte=image[..., 3].copy())


class _Overfitted(StaticModel):
    """Free splats that are trained on a few pictures, as a build's are. It is its own sampler."""

    are_masked = True

    def __init__(self, avatar: Avatar, pictures: Sequence[Picture], gain: float, backend: Backend) -> None:
        super().__init__(avatar.splats, backend, _RATES, 1.0, gain)
        self._avatar, self._pictures = avatar, pictures
        self.subject_pixels = mean_subject_pixels([each.view for each in pictures])
        self._targets = cycle(
            [replace(Target.of(each.view, backend.device), time=at) for at, each in enumerate(pictures)]
        )

    def next(self, shrink: int) -> Target:
        return next(self._targets)

    def avatar(self) -> Avatar:
        return replace(self._avatar, splats=self.splats())

    def splats_at(self, time: float) -> SplatTensors:
        bones, expression, _ = self._pictures[round(time)]
        return self.avatar().differentiably_posed(bones, expression)


def make_triplets(weights: Weights, subject: Subject, rng: np.random.Generator, backend: Backend) -> Iterator[Triplet]:
    """Of one avatar, which starts from the prior and is overfitted to a random degree."""
    example = draw_example(subject, rng, rng.choice(_PICTURES), _POSES, _VIEWS)
    frozen = {name: each.detach() for name, each in weights.items()}
    model = _Overfitted(avatar_from(frozen, subject.body, example.inputs), example.inputs, rng.random() ** 2, backend)
    fit(model, model, Schedule(_OVERFITTING_STEPS, 0, 0.2), NoDensification(), backend, rng)
    for bones, expression, truth in example.targets:
        render = rendered_view(model.avatar().posed(bones, expression), truth, backend)
        if render.subject_pixels:
            yield Triplet(render, example.inputs[rng.integers(len(example.inputs))].view, truth)
