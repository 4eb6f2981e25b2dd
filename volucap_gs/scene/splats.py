"""Gaussian splats as arrays."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry import quaternions, sh
from volucap_gs.geometry.transforms import Similarity


@dataclass(frozen=True, eq=False)
class Splats:
    means: NDArray  # [N, 3]
    log_scales: NDArray  # [N, 3]
    quats_wxyz: NDArray  # [N, 4]
    opacity_logits: NDArray  # [N]
    sh: NDArray  # [N, K, 3], DC first

    @classmethod
    def empty(cls, sh_degree: int) -> Self:
        shapes = (3,), (3,), (4,), (), (sh.coefficient_count(sh_degree), 3)
        return cls(*(np.zeros((0, *shape), np.float32) for shape in shapes))

    @classmethod
    def joined(cls, *parts: "Splats") -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def rows(self, chosen: NDArray | slice) -> Self:
        """By index or by mask."""
        return type(self)(*(array[chosen] for array in vars(self).values()))

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh.shape[1]) - 1

    def with_sh_degree(self, degree: int) -> Self:
        """Higher bands dropped, or padded with zeros."""
        count = sh.coefficient_count(degree)
        kept = self.sh[:, :count]
        return replace(self, sh=np.pad(kept, ((0, 0), (0, count - kept.shape[1]), (0, 0))))

    def moved(self, new_from_world: Similarity) -> Self:
        """The same image in another world. Means come back as float64, for worlds far from their origin."""
        turn = quaternions.from_matrix(new_from_world.rotation).astype(np.float32)
        sh_turn = sh.rotation_matrices(new_from_world.rotation, self.sh.shape[1]).astype(np.float32)
        return type(self)(
            new_from_world.apply(self.means),
            self.log_scales + np.float32(math.log(new_from_world.scale)),
            quaternions.multiply(turn, self.quats_wxyz),
            self.opacity_logits,
            sh_turn @ self.sh,
        )
