"""Gaussian splats as arrays."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from volucap_gs.geometry import quaternions, sh
from volucap_gs.geometry.transforms import Similarity

_MAX_LOGIT = 30
_MIN_OPACITY = 1e-30  # keeps a faded splat's logit finite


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
        if isinstance(chosen, slice):
            return type(self)(*(array[chosen] for array in vars(self).values()))
        rows = np.arange(len(self))[chosen]
        return type(self)(*(array.take(rows, 0) for array in vars(self).values()))  # several times faster than []

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh.shape[1]) - 1

    def with_sh_degree(self, degree: int) -> Self:
        """Higher bands dropped, or padded with zeros."""
        if degree == self.sh_degree:
            return self
        count = sh.coefficient_count(degree)
        kept = self.sh[:, :count]
        return replace(self, sh=np.pad(kept, ((0, 0), (0, count - kept.shape[1]), (0, 0))))

    def moved(self, new_from_world: Similarity) -> Self:
        """The same splats in another world, SH included. Means are float64, for worlds far from their origin."""
        # Each array takes one matrix product, which is several times faster than one for each splat.
        rotation = quaternions.multiply(quaternions.from_matrix(new_from_world.rotation), np.eye(4))
        sh_rotation = np.kron(sh.rotation_matrices(new_from_world.rotation, self.sh.shape[1]).T, np.eye(3))
        return type(self)(
            new_from_world.apply(self.means),
            self.log_scales + np.float32(math.log(new_from_world.scale)),
            self.quats_wxyz @ rotation.astype(np.float32),
            self.opacity_logits,
            (self.sh.reshape(len(self), len(sh_rotation)) @ sh_rotation.astype(np.float32)).reshape(self.sh.shape),
        )

    @property
    def base_colours(self) -> NDArray:
        """[N, 3] sRGB from 0 to 1, averaged over all directions."""
        return (0.5 + np.float32(sh.DC) * self.sh[:, 0]).clip(0, 1)

    @property
    def areas(self) -> NDArray:
        """[N], in proportion to the surface that each covers. Sums of these hardly depend on the splats' density."""
        x, y, z = self.log_scales.T
        areas = np.exp(np.minimum(x + y + z - np.minimum(np.minimum(x, y), z), _MAX_LOGIT)) * expit(self.opacity_logits)
        # A few huge splats, which mostly lie hidden, must not outweigh the rest.
        return np.minimum(areas, 4 * np.quantile(areas[:: 1 + len(areas) // 1000], 0.9)) if len(areas) else areas


def faded(logits: NDArray, weight: float) -> NDArray:
    """Raises each splat's transmittance to the power of `weight`, so that two faded copies add up to a solid one."""
    if weight == 1:
        return logits
    log_clear = weight * log_expit(-logits)
    return np.log(np.maximum(-np.expm1(log_clear), _MIN_OPACITY)) - log_clear


def is_finite(splats: Splats) -> NDArray:
    """[N] bool."""
    rows = (np.isfinite(array).all(tuple(range(1, array.ndim))) for array in vars(splats).values())
    return np.logical_and.reduce(list(rows))


def sanitized(splats: Splats) -> Splats:
    """The form that kernels and packed formats expect: float64 means, float32 for the rest, and unit quaternions."""
    quats = splats.quats_wxyz.astype(np.float64)
    quats[~quats.any(1), 0] = 1
    quats /= np.linalg.norm(quats, axis=1, keepdims=True)
    rest = splats.log_scales, quats, splats.opacity_logits, splats.sh
    return Splats(np.ascontiguousarray(splats.means, np.float64), *(np.ascontiguousarray(a, np.float32) for a in rest))


def drawable(splats: Splats) -> Splats:
    """Clamps the infinite logits that editors write for opacity 0 and 1, and drops the NaN rows of some trainers."""
    if is_finite(splats).all():
        return splats
    logits, log_scales = splats.opacity_logits.clip(-_MAX_LOGIT, _MAX_LOGIT), splats.log_scales
    fixed = replace(splats, opacity_logits=logits, log_scales=log_scales.clip(min=-_MAX_LOGIT))
    return fixed.rows(is_finite(fixed))
