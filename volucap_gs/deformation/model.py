"""The 4D model as the training loop sees it: canonical splats, and the fields that deform them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.deformation.field import Field, FieldRates
from volucap_gs.deformation.shape import HEADS, ROWS_PER_GAP
from volucap_gs.geometry.quaternions import product_terms, rotation_terms
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.splats import Splats
from volucap_gs.train.model import LearningRates, StaticModel
from volucap_gs.train.parameters import Parameters, restore_parts, state_of

_SMOOTHING_INTERVAL = 4  # steps; the regulariser is applied this seldom, and scaled up to match


@dataclass(frozen=True)
class JointOptions:
    rates: LearningRates = field(default_factory=lambda: LearningRates(2e-4, 1.5e-2, 8e-3, 3e-2, 6e-3, 6e-4, 0.1, 0.15))
    detail_rates: FieldRates = field(default_factory=lambda: FieldRates(4e-2, 8e-2, 4e-3))
    decay: float = 0.03
    warm_up: float = 0.02  # progress; Adam's first steps rest on one view each
    smooth_in_space: float = 1e-3
    smooth_in_time: float = 1e-3


class DeformingModel(StaticModel):
    """`splats` are the canonical ones, which is what a strategy works on. Time is a frame's number.

    One field cannot fit both large motion and sub-pixel detail. So
    `motion` is fitted to tracked motion and then frozen, while `detail`, in small units, trains with the splats.
    """

    def __init__(
        self,
        splats: Splats,
        motion: Field,
        detail: Field,
        frames: Sequence[int],
        size: float,
        thinnest: float,
        gain: float,
        backend: Backend,
        options: JointOptions,
    ) -> None:
        super().__init__(splats, backend, options.rates, size, gain, thinnest)
        self.motion, self.detail, self._frames, self._options = motion, detail, frames, options
        self.steps_done, self.first_count = 0, len(splats)
        self._deformed: dict[float, SplatTensors] = {}  # within one step, views of one frame share the work

    def splats_at(self, time: float) -> SplatTensors:
        if time not in self._deformed:
            row, splats = self._frames.index(round(time)) * ROWS_PER_GAP, self.splats()
            rows = slice(row, row + 1)
            with torch.no_grad():
                motion = self.motion(splats.means, rows)
            self._deformed[time] = _deformed(splats, motion + self.detail(splats.means.detach(), rows))
        return self._deformed[time]

    def penalty(self) -> Tensor | float:
        if self.steps_done % _SMOOTHING_INTERVAL:
            return 0.0
        return _SMOOTHING_INTERVAL * self.detail.smoothness_loss(
            self._options.smooth_in_space, self._options.smooth_in_time
        )

    def _warm_up(self, progress: float) -> float:
        return min(1.0, 0.05 + progress / self._options.warm_up)

    def rates(self, progress: float) -> dict[str, float]:
        return {name: self._warm_up(progress) * rate for name, rate in super().rates(progress).items()}

    def step(self, progress: float) -> None:
        super().step(progress)
        gain = self._gain * self._warm_up(progress) * self._options.decay ** (progress**2)
        self.detail.step(self._options.detail_rates, gain)
        self.steps_done += 1
        self._deformed.clear()

    def _parts(self) -> dict[str, Parameters]:
        return {"splats": self.parameters, "motion": self.motion.parameters, "detail": self.detail.parameters}

    def state(self) -> dict[str, NDArray]:
        return state_of(self._parts()) | {"box": np.array(self.motion.box), "first_count": np.array([self.first_count])}

    def restore(self, state: Mapping[str, NDArray], steps_done: int) -> None:
        restore_parts(self._parts(), state)
        self.steps_done, self.first_count = steps_done, int(state["first_count"][0])


def _deformed(splats: SplatTensors, outputs: Tensor) -> SplatTensors:
    """The paper adds to each quaternion; a product lets one output rotate a whole limb's splats alike."""
    translations, rotations, scales, opacities, colours = outputs.split(list(HEADS.values()))
    w, x, y, z = rotations.unbind()
    quats = torch.stack(product_terms((w + 1, x, y, z), splats.quats_wxyz.T.contiguous().unbind()), 1)
    # Zero, but its gradient rotates a canonical splat's displacement with its limb.
    offsets, rotation = (
        (splats.means - splats.means.detach()).T.contiguous(),
        rotation_terms(1 + w.detach(), *rotations[1:].detach()),
    )
    rotated = (torch.stack(rotation).unflatten(0, (3, 3)) * offsets).sum(1)
    return SplatTensors(
        splats.means.detach() + (translations + rotated).T,
        splats.log_scales + scales.T,
        quats,
        splats.opacity_logits + opacities.flatten(),
        splats.sh_dc + colours.T[:, None],
        splats.sh_rest,
    )
