"""Fits the prior's network to one performer's pictures. What they do not show follows from what they do."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import COARSE, FINE
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.poses import refine_poses
from volucap_gs.avatar.training.start import Start
from volucap_gs.prior.network import avatar_of, conditions_of, gather_maps, pictures_of, predict
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.texels import TexelBody
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.devices import network_mode
from volucap_gs.train.callbacks import AtStep, Callbacks
from volucap_gs.train.loop import fit
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.strategy import NoDensification
from volucap_gs.train.view_cache import CachedViewSampler

_BATCH = 2


@dataclass(frozen=True)
class AdaptationOptions:
    steps: int = 150
    rate: float = 2e-4
    first_pose_rounds: int = 3
    pose_rounds: tuple[float, ...] = 0.2, 0.45  # progress
    ssim_weight: float = 0.0


class AdaptedPrior:
    """A model for the training loop. Time is a frame's place in the footage."""

    def __init__(
        self,
        weights: dict[str, NDArray],
        body: TexelBody,
        footage: Footage,
        options: AdaptationOptions,
        backend: Backend,
    ) -> None:
        self._weights, self._options = TrainedWeights(weights, options.rate, backend), options
        self._body, self._footage, self._backend = body, footage, backend
        self._gather()

    def _gather(self) -> None:
        footage = self._footage
        self._maps = gather_maps(self._weights, self._body, pictures_of(footage))
        self._conditions = np.array(
            [conditions_of(self._body, frame.bones, frame.expression) for frame in footage.frames]
        )

    def _avatar(self, conditions: NDArray) -> Avatar:
        return avatar_of(self._weights, self._body, predict(self._weights, self._body, self._maps, conditions))

    @torch.no_grad()
    def avatar(self) -> Avatar:
        """Modulated by the mean of the poses."""
        return self._avatar(self._conditions.mean(0))

    def start(self) -> Start:
        weights, avatar = self._weights, self.avatar()
        return Start(
            avatar.splats.to_splats(), avatar.face, (weights["shading"].T.contiguous(), weights["head.shading"])
        )

    def splats_at(self, time: float) -> SplatTensors:
        frame = self._footage.frames[round(time)]
        return self._avatar(self._conditions[round(time)]).differentiably_posed(frame.bones, frame.expression)

    def penalty(self) -> Tensor | float:
        return 0.0

    def step(self, progress: float) -> None:
        self._weights.step(progress)

    def train(self, rng: np.random.Generator, callbacks: Callbacks = ()) -> None:
        """It refines the footage's poses too."""
        footage, backend, options = self._footage, self._backend, self._options
        refine = partial(refine_poses, footage=footage, backend=backend, rng=rng)
        rounds = [
            AtStep(round(at * options.steps), lambda: refine(self.avatar(), (COARSE, FINE)))
            for at in options.pose_rounds
        ]
        schedule = Schedule(options.steps, 0, options.ssim_weight, batch=_BATCH)
        with threadpool_limits(1, "blas"), network_mode():
            for _ in range(options.first_pose_rounds):
                refine(self.avatar(), (COARSE, COARSE))
                self._gather()
            with CachedViewSampler(footage, footage.order(_BATCH, rng), schedule, backend) as sampler:
                fit(self, sampler, schedule, NoDensification(), backend, rng, [*rounds, *callbacks])
