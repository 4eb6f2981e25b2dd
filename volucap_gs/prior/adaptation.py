"""Fits the prior's network to one performer's pictures. What they do not show follows from what they do."""

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.training.footage import Footage, depth_certainty
from volucap_gs.avatar.training.start import Start
from volucap_gs.prior.network import avatar_of, conditions_of, gather_maps, pictures_of, predict
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.texels import TexelBody
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.devices import network_mode
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.loop import fit
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.strategy import NoDensification
from volucap_gs.train.view_cache import CachedViewSampler

_STEPS, _RATE, _BATCH = 200, 1e-3, 2  # if depth is certain. If not, as much would bend the body to the poses' errors


class AdaptedPrior:
    """A model for the training loop. Time is a frame's place in the footage."""

    def __init__(self, weights: dict[str, NDArray], body: TexelBody, footage: Footage, backend: Backend) -> None:
        certainty = depth_certainty(footage.frames)
        self._weights, self._steps = TrainedWeights(weights, _RATE * certainty**2, backend), round(_STEPS * certainty)
        self._body, self._footage, self._backend = body, footage, backend
        self._maps = gather_maps(self._weights, body, pictures_of(footage))
        self._conditions = np.array([conditions_of(body, *frame.posture) for frame in footage.frames])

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
        return self._avatar(self._conditions[round(time)]).differentiably_posed(*frame.posture)

    def penalty(self) -> Tensor | float:
        return 0.0

    def step(self, progress: float) -> None:
        self._weights.step(progress)

    def train(self, rng: np.random.Generator, callbacks: Callbacks = ()) -> None:
        footage, backend = self._footage, self._backend
        schedule = Schedule(self._steps, 0, 0.0, batch=_BATCH)
        sampler = CachedViewSampler(footage, footage.order(_BATCH, rng), schedule, backend)
        with sampler, threadpool_limits(1, "blas"), network_mode():
            fit(self, sampler, schedule, NoDensification(), backend, rng, callbacks)
