"""The principal components of each joint's rotations in the training poses."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.humanoid import INDEX, SIDES

COMPONENTS = 6
CLIP_DEVIATIONS = 2
_LEAST_DEVIATION = 0.15  # a joint that hardly moved shows mostly the error of its fit


class PoseSpace(NamedTuple):
    """Each joint has its own, so that a few poses cover every combination of what the limbs did."""

    means: NDArray  # [J, 9], of the rotation matrices
    components: NDArray  # [J, COMPONENTS, 9]
    deviations: NDArray  # [J, COMPONENTS]

    @classmethod
    def of(cls, local_rotations: NDArray) -> Self:
        """From [poses, J, 3, 3]. The pelvis's rotation is no part of a pose."""
        entries = local_rotations.reshape(*local_rotations.shape[:2], 9).swapaxes(0, 1)
        centred = entries - entries.mean(1, keepdims=True)
        components, variances, _ = np.linalg.svd(centred.mT @ centred / entries.shape[1])
        variances[0] = 0
        return cls(entries.mean(1), components.mT[:, :COMPONENTS], variances[:, :COMPONENTS] ** 0.5)

    @property
    def has_still_arms(self) -> bool:
        return bool(self.deviations[[INDEX[f"{side}_shoulder"] for side in SIDES], 0].max() < _LEAST_DEVIATION)

    def features(self, local_rotations: NDArray) -> NDArray:
        """[J, COMPONENTS]; 0 for the mean pose."""
        along = np.einsum("jcd,jd->jc", self.components, local_rotations.reshape(-1, 9) - self.means)
        limits = CLIP_DEVIATIONS * self.deviations
        return along.clip(-limits, limits) / np.maximum(self.deviations, _LEAST_DEVIATION)
