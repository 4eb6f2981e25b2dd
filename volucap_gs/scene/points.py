"""Coloured point clouds, from which splats are initialised."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.transforms import Similarity


@dataclass(frozen=True, eq=False)
class Points:
    positions: NDArray  # [N, 3] float64
    colours: NDArray  # [N, 3] uint8 RGB

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 3)), np.zeros((0, 3), np.uint8))

    def joined(self, others: "Points") -> Self:
        return type(self)(np.vstack([self.positions, others.positions]), np.vstack([self.colours, others.colours]))

    def __len__(self) -> int:
        return len(self.positions)

    def moved(self, new_from_world: Similarity) -> Self:
        return type(self)(new_from_world.apply(self.positions), self.colours)
