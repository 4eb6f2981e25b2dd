"""Trainable tensors with their Adam moments. Rows and moments are edited together, here alone."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.render.backend import ADAM_BETA2, AdamUpdate, Backend

_PARTS = "values", "means", "squares"


class Parameters:
    """Named tensors that all have one row for each item: a splat, say."""

    def __init__(self, tensors: Mapping[str, Tensor], backend: Backend, beta2: float = ADAM_BETA2) -> None:
        self._backend, self._beta2 = backend, beta2
        self._values = {name: tensor.detach().clone().requires_grad_() for name, tensor in tensors.items()}
        self._moments = {name: (torch.zeros_like(tensor), torch.zeros_like(tensor)) for name, tensor in tensors.items()}
        self._steps = dict.fromkeys(tensors, 0)

    def __getitem__(self, name: str) -> Tensor:
        return self._values[name]

    def step(self, rates: Mapping[str, float], lr_scales: Mapping[str, Tensor] | None = None) -> None:
        """Moves the tensors that have a rate, and clears every gradient."""
        updates = []
        for name, values in self._values.items():
            if rates.get(name) and values.grad is not None and values.numel():
                self._steps[name] += 1
                moments, step = self._moments[name], self._steps[name]
                gains = (lr_scales or {}).get(name)
                updates.append(AdamUpdate(values, values.grad, *moments, rates[name], step, gains, self._beta2))
            values.grad = None
        self._backend.adam_step(updates)

    def take_rows(self, rows: Tensor) -> None:
        """Keeps, repeats or reorders items."""
        for name, values in self._values.items():
            self._values[name] = values.detach().index_select(0, rows).requires_grad_()
            means, squares = self._moments[name]
            self._moments[name] = means.index_select(0, rows), squares.index_select(0, rows)

    def reset_moments(self, rows: Tensor, *names: str) -> None:
        """Clears the moments of some items, in the named tensors or in all."""
        for name in names or self._moments:
            for moment in self._moments[name]:
                moment.index_fill_(0, rows, 0)

    def state(self) -> dict[str, NDArray]:
        """Values, moments and step counts, for a checkpoint."""
        state = {}
        for name, values in self._values.items():
            for part, tensor in zip(_PARTS, (values, *self._moments[name]), strict=True):
                state[f"{name}.{part}"] = tensor.detach().cpu().numpy().copy()
            state[f"{name}.steps"] = np.array([self._steps[name]])
        return state

    def restore(self, state: Mapping[str, NDArray]) -> None:
        """The number of rows may differ from the present one."""
        for name in self._values:
            values, means, squares = (
                torch.tensor(state[f"{name}.{part}"], device=self._backend.device) for part in _PARTS
            )
            self._values[name], self._moments[name] = values.requires_grad_(), (means, squares)
            self._steps[name] = int(state[f"{name}.steps"][0])


def state_of(parts: Mapping[str, Parameters]) -> dict[str, NDArray]:
    return {f"{part}/{name}": each for part, parameters in parts.items() for name, each in parameters.state().items()}


def restore_parts(parts: Mapping[str, Parameters], state: Mapping[str, NDArray]) -> None:
    for part, parameters in parts.items():
        parameters.restore({name.removeprefix(f"{part}/"): values for name, values in state.items()})
