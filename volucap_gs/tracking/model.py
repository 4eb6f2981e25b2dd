"""The model of a tracked frame: splats that remember where they came from, and change reluctantly."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.render.backend import Backend
from volucap_gs.scene.splats import Splats
from volucap_gs.train.model import LearningRates, StaticModel

NEWBORN = -1
_HOLD_INTERVAL = 4  # steps


@dataclass(frozen=True)
class TemporalRegularization:
    rates: LearningRates = field(
        default_factory=lambda: LearningRates(1.2e-4, 5e-3, 2.5e-3, 1.2e-2, 4e-3, 6e-4, 0.05, 0.05, settling=0)
    )
    loose_gain: float = 12.0  # on the rates of a newborn splat, or one that is plainly wrong
    hold: float = 0.13  # of each step's largest move, taken back towards the last frame's value
    warm_up: float = 0.06  # progress; Adam's first steps rest on one view each


class TrackedModel(StaticModel):
    def __init__(
        self,
        splats: Splats,
        origins: NDArray,
        looseness: NDArray,
        size: float,
        thinnest: float,
        widest: float,
        backend: Backend,
        options: TemporalRegularization,
    ) -> None:
        """`origins` are rows of the frame before, or NEWBORN. `looseness` runs from 0, settled, to 1."""
        super().__init__(splats, backend, options.rates, size, thinnest=thinnest, widest=widest)
        self._options, self._steps = options, 0
        self._origins = torch.tensor(origins, device=self.device)
        self._set_looseness(torch.tensor(looseness.astype(np.float32), device=self.device))
        self._before = {name: part.detach().clone() for name, part in self.splats()._asdict().items()}

    def _set_looseness(self, looseness: Tensor) -> None:
        self._looseness, self._gains = looseness, 1 + (self._options.loose_gain - 1) * looseness

    def origins(self) -> NDArray:
        return self._origins.cpu().numpy()

    def step(self, progress: float) -> None:
        warmth = min(1.0, 0.05 + progress / self._options.warm_up)
        rates = {name: warmth * rate for name, rate in self.rates(progress).items()}
        self.parameters.step(rates, dict.fromkeys(rates, self._gains))
        self._steps += 1
        if self._steps % _HOLD_INTERVAL == 0:
            self._hold(rates)
        self._limit_sizes()

    @torch.no_grad()
    def _hold(self, rates: dict[str, float]) -> None:
        """An L1 penalty on change, applied exactly: what the views do not agree on stays just as it was."""
        for name, before in self._before.items():
            if limit := _HOLD_INTERVAL * self._options.hold * rates[name]:
                values = self.parameters[name]
                values.sub_((values - before).clamp_(-limit, limit))

    def _take_rows(self, rows: Tensor) -> None:
        super()._take_rows(rows)
        self._origins = self._origins[rows]
        self._set_looseness(self._looseness[rows])
        self._before = {name: part[rows] for name, part in self._before.items()}

    def add_copies(self, sources: Tensor) -> Tensor:
        copies = super().add_copies(sources)
        self._origins[copies] = NEWBORN
        # A strategy reshapes a splat that it divides, and the old shape is no longer one to return to.
        for name, before in self._before.items():
            before[sources] = before[copies] = self.parameters[name].detach()[sources]
        return copies
