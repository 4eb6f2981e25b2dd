"""The model of a tracked frame: splats with parent rows and an L1 penalty towards the previous frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.view import View
from volucap_gs.tracking.node_offsets import NodeOffsets
from volucap_gs.tracking.options import TemporalRegularization
from volucap_gs.train.from_scratch import TrainOptions
from volucap_gs.train.model import StaticModel

NEWBORN = -1
_L1_INTERVAL = 4  # steps


@dataclass(frozen=True, eq=False)
class TrackedSplats:
    splats: SplatTensors
    parent_rows: Tensor  # [N]: each splat's row in the previous frame, or NEWBORN

    def rows(self, chosen: Tensor) -> Self:
        return type(self)(self.splats.rows(chosen), self.parent_rows[chosen])

    @property
    def births(self) -> int:
        return int((self.parent_rows == NEWBORN).sum())


class TrackedModel(StaticModel):
    def __init__(
        self,
        tracked: TrackedSplats,
        freedom: Tensor,
        views: Sequence[View],
        training: TrainOptions,
        size: float,
        backend: Backend,
        options: TemporalRegularization,
    ) -> None:
        """`freedom`, from 0 to 1, raises each splat's learning rates up to `max_lr_scale` times."""
        thinnest, widest = training.thinnest(views, size), training.widest(views[0].is_masked, size)
        super().__init__(tracked.splats, backend, options.rates, size, thinnest=thinnest, widest=widest)
        self._options, self._steps = options, 0
        self._parent_rows = tracked.parent_rows
        self._lr_scales = 1 + (options.max_lr_scale - 1) * freedom
        self._before = {name: part.detach().clone() for name, part in self.splats()._asdict().items()}
        self._node_gains, every = dict(options.node_gains), max(options.splats_per_node, len(self) // options.max_nodes)
        self._nodes = NodeOffsets(tracked.splats.means, self._lr_scales, every, self._node_gains, backend)

    def result(self) -> TrackedSplats:
        return TrackedSplats(self.splats().detached(), self._parent_rows)

    def step(self, progress: float) -> None:
        warm_up = min(1.0, 0.05 + progress / self._options.warm_up)
        rates = {name: warm_up * rate for name, rate in self.rates(progress).items()}
        self._step_nodes(rates)
        self.parameters.step(rates, dict.fromkeys(rates, self._lr_scales))
        self._steps += 1
        if self._steps % _L1_INTERVAL == 0:
            self._soft_threshold(rates)
        self._limit_values()

    @torch.no_grad()
    def _step_nodes(self, rates: dict[str, float]) -> None:
        """The L1 penalty leaves out what neighbours share."""
        grads = {name: grad for name in self._node_gains if (grad := self.parameters[name].grad) is not None}
        for name, change in self._nodes.step(
            grads, {name: self._node_gains[name] * rates[name] for name in grads}
        ).items():
            self.parameters[name].add_(change)
            self._before[name].add_(change)

    @torch.no_grad()
    def _soft_threshold(self, rates: dict[str, float]) -> None:
        """The L1 penalty's proximal step: parameters without a consistent gradient keep their exact values."""
        for name, before in self._before.items():
            if limit := _L1_INTERVAL * self._options.l1_weight * rates[name]:
                values = self.parameters[name]
                values.sub_((values - before).clamp_(-limit, limit))

    def _take_rows(self, rows: Tensor) -> None:
        super()._take_rows(rows)
        self._parent_rows = self._parent_rows[rows]
        self._lr_scales = self._lr_scales[rows]
        self._nodes.take_rows(rows)
        self._before = {name: part[rows] for name, part in self._before.items()}

    def add_copies(self, sources: Tensor) -> Tensor:
        copies = super().add_copies(sources)
        self._parent_rows[copies] = NEWBORN
        # A split splat changes shape, and must not be pulled back to its old one.
        for name, before in self._before.items():
            before[sources] = before[copies] = self.parameters[name].detach()[sources]
        return copies
