"""The interface of a densification strategy, and its schedule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from volucap_gs.geometry.quaternions import rotation_terms
from volucap_gs.render.backend import Rendering

DEAD_OPACITY = 0.005


class Strategy(Protocol):
    def penalty(self) -> Tensor | float: ...

    def after_step(self, step: int, renderings: Sequence[Rendering], loss_scale: float) -> None:
        """`loss_scale` is what the loss, summed over pixels, was multiplied by."""


class NoDensification:
    """The strategy that adds and removes nothing."""

    def penalty(self) -> float:
        return 0.0

    def after_step(self, step: int, renderings: Sequence[Rendering], loss_scale: float) -> None:
        return None


@dataclass(frozen=True)
class DensifySchedule:
    """At which steps to densify, and the target count at each."""

    first_count: int
    last_count: int
    steps: int
    exact: bool = False  # reach `last_count` even if the images ask for fewer
    full_at: float = 0.55
    stop_at: float = 0.8

    @cached_property
    def _interval(self) -> int:
        return min(100, max(1, self.steps // 8))

    def is_due(self, step: int) -> bool:
        return (step + 1) % self._interval == 0 and step < self.stop_at * self.steps

    def count_at(self, step: int) -> int:
        fraction = min(1.0, (step + 1) / (self.full_at * self.steps))
        return round(self.first_count * (self.last_count / self.first_count) ** fraction)


def rotation_matrices(quats_wxyz: Tensor) -> Tensor:
    unit = torch.nn.functional.normalize(quats_wxyz, dim=1)
    return torch.stack(rotation_terms(*unit.unbind(1)), 1).reshape(-1, 3, 3)


def rotated(rotations: Tensor, vectors: Tensor) -> Tensor:
    return (rotations * vectors[:, None]).sum(2)
