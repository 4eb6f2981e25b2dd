"""Adam on a network's weights, with a warm-up and a cosine decay."""

import math
from collections.abc import Iterator, Mapping

from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from volucap_gs.prior.unet import on_device
from volucap_gs.render.backend import Backend
from volucap_gs.train.parameters import Parameters

_WARM_UP, _LAST = 0.03, 0.02  # of the steps, and of the rate
_GRADIENT_NORM = 0.01  # below most, so that a hard example counts no more than an easy one
_FILM_GAIN = 0.1  # few people show few poses, which would otherwise tell the network whom it sees


class TrainedWeights(Mapping[str, Tensor]):
    def __init__(self, weights: Mapping[str, NDArray], rate: float, backend: Backend) -> None:
        self.parameters = Parameters(on_device(weights, backend.device), backend)
        self._rates = {name: rate * (_FILM_GAIN if name.startswith("film") else 1) for name in weights}

    def __getitem__(self, name: str) -> Tensor:
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rates)

    def __len__(self) -> int:
        return len(self._rates)

    def step(self, progress: float) -> None:
        clip_grad_norm_(self.values(), _GRADIENT_NORM)
        gain = min(1.0, 0.05 + progress / _WARM_UP) * (_LAST + (1 - _LAST) * (1 + math.cos(math.pi * progress)) / 2)
        self.parameters.step({name: gain * rate for name, rate in self._rates.items()})

    def arrays(self) -> dict[str, NDArray]:
        return {name: each.detach().cpu().numpy().copy() for name, each in self.items()}
