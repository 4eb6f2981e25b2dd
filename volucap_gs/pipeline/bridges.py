"""Where a chain of tracked frames runs into a segment that grew from another key frame."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.frames import Frame
from volucap_gs.pipeline.frame_trainer import FrameTrainer
from volucap_gs.render.backend import Backend
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.moment import Moment, TrackState
from volucap_gs.tracking.segment_blend import fitted_to
from volucap_gs.tracking.tracker import Outcome


@dataclass(frozen=True, eq=False)
class Bridge:
    """Both segments are tracked through the overlap. The chain's own frames are kept, each more like the other's."""

    overlap: list[int]  # rising
    after: int  # the other segment's first frame
    trainer: FrameTrainer
    backend: Backend
    load: Callable[[int], Frame]
    seed: int
    still_working: Callable[[float], None]

    @cached_property
    def _others(self) -> dict[int, Splats]:
        others = {}
        start: int | TrackState = self.after
        for number in reversed(self.overlap):
            with suppress(FrameError):  # the chain will name it
                start = self.trainer.rehearse(self.load(number), start, self.still_working)
                others[number] = start.splats
        return others

    def fit(self, moment: Moment, outcome: Outcome) -> Outcome:
        if (other := self._others.pop(moment.number, None)) is None:
            return outcome
        # Each frame inherits the fit of the one before, so these are equal steps.
        weight = 1 / (1 + sum(number > moment.number for number in self._others))
        rng = np.random.default_rng([self.seed, moment.number, self.after])
        outcome = fitted_to(other, weight, moment, outcome, self.backend, rng, self.still_working)
        return replace(outcome, remarks=[*outcome.remarks, f"it was fitted to the segment from frame {self.after}"])
