"""Scores a prior on the people whom it held out: from three pictures, it must draw others."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from volucap_gs.metrics.scoring import view_psnr
from volucap_gs.prior.enhancer.network import Enhancer
from volucap_gs.prior.enhancer.triplets import rendered_view
from volucap_gs.prior.network import avatar_from, untrained_weights
from volucap_gs.prior.subjects import Subject, draw_example
from volucap_gs.prior.unet import Weights
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import network_mode
from volucap_gs.scene.view import View

_PICTURES, _TRIES, _POSES = 3, 4, 3


class Comparison(NamedTuple):
    photograph: View
    without_prior: View
    with_prior: View
    enhanced: View


class HeldOutPerson(NamedTuple):
    name: str
    psnr: dict[str, float]  # by the renders of `Comparison`
    inputs: list[View]  # of one try
    shown: Comparison


def score_person(subject: Subject, weights: Weights, enhancer: Enhancer, backend: Backend) -> HeldOutPerson:
    """Nothing is adapted. Without a prior, the body has the pictures' colours, and its holes are filled smoothly."""
    compared = list[Comparison]()
    for seed in range(_TRIES):
        _, inputs, targets = draw_example(
            subject, np.random.default_rng(seed), _PICTURES, _POSES, 1, may_recolour=False
        )
        avatars = [avatar_from(each, subject.body, inputs) for each in (untrained_weights(backend.device), weights)]
        for bones, expression, truth in targets:
            plain, learned = (rendered_view(each.posed(bones, expression), truth, backend) for each in avatars)
            with network_mode():
                compared.append(Comparison(truth, plain, learned, enhancer.enhanced(learned, inputs[0].view)))
    psnr = {
        name: round(fmean(view_psnr(getattr(each, name), each.photograph) for each in compared), 2)
        for name in Comparison._fields[1:]
    }
    return HeldOutPerson(subject.name, psnr, [each.view for each in inputs], compared[-1])


def mean_scores(people: Sequence[HeldOutPerson]) -> dict[str, float]:
    return {name: round(fmean(each.psnr[name] for each in people), 2) for name in Comparison._fields[1:] if people}
