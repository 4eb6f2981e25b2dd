"""A deformation field in training (Wu et al., 2024): six planes at each resolution, a small MLP, and its heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.deformation.sampling import evaluate
from volucap_gs.deformation.shape import (
    CHANNELS,
    HEADS,
    HIDDEN,
    PLANES,
    SPACE_PLANES,
    TIME_PLANES,
    row_times,
    spline_weights,
)
from volucap_gs.render.backend import Backend
from volucap_gs.scene.box import Box
from volucap_gs.train.parameters import Parameters

_MAX_NODES = 256  # along one axis of a plane
_OWN_WEIGHT = 0.1  # of a row that is shared in time; it leaves every motion within reach


@dataclass(frozen=True)
class FieldOptions:
    cells: tuple[float, ...]  # to a subject size, at each resolution
    units: Mapping[str, float]  # by head: what an output of 1 means. Position is in subject sizes
    spread: float  # of the space planes' first values, round 1
    reach: float  # frames: how far in time a change to one frame's row is shared

    def finer(self, factor: float) -> Self:
        return replace(self, cells=tuple(factor * cells for cells in self.cells))


class FieldRates(NamedTuple):
    space: float
    time: float
    network: float

    def of(self, name: str) -> float:
        kind = name.rpartition(".")[2]
        return self.space if kind in SPACE_PLANES else self.time if kind in TIME_PLANES else self.network


class Field:
    """Only the trained frames' rows of a time plane are free. Those between lie on a cubic spline through them."""

    def __init__(
        self,
        box: Box,
        frames: Sequence[int],
        size: float,
        options: FieldOptions,
        backend: Backend,
        rng: np.random.Generator,
    ) -> None:
        def tensor(values: NDArray) -> Tensor:
            return torch.tensor(np.asarray(values, np.float32), device=backend.device)

        extent = box.high - box.low
        nodes = [np.ceil(extent / size * cells + 1).astype(int).clip(2, _MAX_NODES) for cells in options.cells]
        start = _initial_planes(nodes, len(frames), options.spread, rng) | _initial_network(options, rng)
        self.parameters = Parameters({name: tensor(values) for name, values in start.items()}, backend)
        self._names, self._levels = list(start), range(len(nodes))
        self.box, self._low, self._extent = box, tensor(box.low), tensor(extent)
        self._rows = tensor(spline_weights(frames, row_times(frames)) @ _temporal_mixing(frames, options.reach))
        units = {**options.units, "position": options.units["position"] * size}
        self._units = tensor(np.repeat([units[head] for head in HEADS], list(HEADS.values())))

    def __call__(self, means: Tensor, rows: slice) -> Tensor:
        """[outputs, N]. The means come in one equal group for each of these rows of the time planes."""
        levels = [[self._plane(level, name, rows) for name in PLANES] for level in self._levels]
        network = self.parameters["weights"], self.parameters["biases"], self._heads()
        return evaluate((means - self._low) / self._extent, levels, *network)

    def _plane(self, level: int, name: str, rows: slice) -> Tensor:
        plane = self.parameters[f"level{level}.{name}"]
        return torch.tensordot(self._rows[rows], plane, 1) if name in TIME_PLANES else plane

    def _heads(self) -> Tensor:
        return torch.cat([self.parameters[f"head.{head}"] for head in HEADS]) * self._units[:, None]

    def smoothness_loss(self, in_space: float, in_time: float) -> Tensor:
        """Squared steps between neighbours in space, and squared second differences in time."""
        terms = []
        for level in self._levels:
            for name in PLANES:
                plane = self.parameters[f"level{level}.{name}"]
                terms.append(in_space * plane.diff(dim=1).square().mean())
                if name in SPACE_PLANES:
                    terms.append(in_space * plane.diff(dim=0).square().mean())
                elif len(plane) > 2:
                    terms.append(in_time * plane.diff(2, dim=0).square().mean())
        return torch.stack(terms).sum()

    def step(self, rates: FieldRates, gain: float) -> None:
        self.parameters.step({name: gain * rates.of(name) for name in self._names})

    @torch.no_grad()
    def arrays(self) -> dict[str, NDArray]:
        """As `StoredField` takes them: with every row of the time planes, and the heads in their units."""
        tensors = {name: self.parameters[name] for name in self._names}
        tensors |= {f"level{n}.{name}": self._plane(n, name, slice(None)) for n in self._levels for name in TIME_PLANES}
        tensors |= dict(zip((f"head.{head}" for head in HEADS), self._heads().split(list(HEADS.values())), strict=True))
        tensors |= {"low": self._low, "extent": self._extent}
        return {name: values.detach().cpu().numpy().copy() for name, values in tensors.items()}


def _temporal_mixing(frames: Sequence[int], reach: float) -> NDArray:
    """[frames, frames]: mixes the free rows, so that each image also teaches the frames near it. Rows add up to 1."""
    near = np.exp(-0.5 * np.square(np.subtract.outer(frames, frames) / reach))
    return (1 - _OWN_WEIGHT) * near / near.sum(1, keepdims=True) + _OWN_WEIGHT * np.eye(len(frames))


def _initial_planes(nodes: list[NDArray], frames: int, spread: float, rng: np.random.Generator) -> dict[str, NDArray]:
    """Time planes start at 1, so that nothing changes with time until the evidence says so."""
    planes = {}
    for level, counts in enumerate(nodes):
        for name, axes in SPACE_PLANES.items():
            planes[f"level{level}.{name}"] = rng.normal(1, spread, (*counts[list(axes)], CHANNELS))
        for name, axis in TIME_PLANES.items():
            planes[f"level{level}.{name}"] = np.ones((frames, counts[axis], CHANNELS))
    return planes


def _initial_network(options: FieldOptions, rng: np.random.Generator) -> dict[str, NDArray]:
    """Heads start at 0, so that the field starts as no deformation."""
    inputs = CHANNELS * len(options.cells)
    weights = rng.normal(0, inputs**-0.5, (inputs, HIDDEN))
    # Features start near 1: with no bias, half of the units would start switched off everywhere.
    network = {"weights": weights, "biases": 1 - weights.sum(0)}
    return network | {f"head.{head}": np.zeros((count, HIDDEN)) for head, count in HEADS.items()}
