"""The modes that make one frame at a time. Independent, the simplest, trains each from scratch."""

import time
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Container, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from volucap_gs.dataset.frames import FrameData
from volucap_gs.pipeline.evaluation import with_targets
from volucap_gs.pipeline.reconstructors.interface import Estimate, FrameResult, Lineage, Reconstructor, disk_needed
from volucap_gs.runs.events import FrameStarted
from volucap_gs.runs.frame_files import FrameSplats
from volucap_gs.runs.frame_plan import FramePlan, MissingRange
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.from_scratch import train_frame
from volucap_gs.train.view_sampler import targets_of


class Reconstructed(NamedTuple):
    frame: FrameData  # with any corrections that were learned on it
    output: FrameSplats
    steps: int
    lineage: Lineage


class PerFrame(Reconstructor):
    def estimate(self, frame: FrameData, to_do: Sequence[int]) -> Estimate:
        settings, options = self.store.config.settings, self.context.train_options(frame)
        steps, pruned = options.steps, " before pruning" * options.prunes
        count = frame.splats if frame.splats == settings.max_splats else int(float(f"{frame.splats:.2g}"))
        lines = {
            "Splats": f"about {count:,} splats{pruned}, at most {settings.max_splats:,}",
            "Training": f"{settings.strategy.upper()}, {steps:,} steps from scratch, SH degree {settings.sh_degree}",
        }
        return Estimate(lines, disk_needed(self.store, to_do, frame))

    def run(self, plan: FramePlan) -> Generator[FrameResult]:
        costs = {number: cost for each in plan.ranges for number, cost in self._costs(each).items()}
        total, kept = sum(costs.values()), set[int]()
        prepare = partial(with_targets, self.store, self.context.backend)
        for index, missing in enumerate(plan.ranges):
            last, numbers = missing.chain
            starts = {start: 0.0 for start, _ in (each.chain for each in plan.ranges[index + 1 :]) if start is not None}
            with closing(self.source.prefetch(numbers, plan.retried, prepare)) as frames:
                for number, wait in frames:
                    cost = costs.pop(number) / total
                    if self._follows_kept_frame(number, kept) and number not in plan.repairs:
                        kept.add(last := number)
                        continue
                    self.log.send(FrameStarted(number))
                    neighbour = last if last is not None and self.store.timeline.are_near(last, number) else None
                    with self.log.catch_failure(number):
                        yield self._result(wait(), neighbour, missing, cost, ChainMap(costs, starts, {number: cost}))
                    kept |= {number} & self.log.failures.keys() & self.store.records.keys()
                    last = last if number in self.log.failures and number not in kept else number
                    self.log.fraction_done += cost

    def _follows_kept_frame(self, number: int, kept: Container[int]) -> bool:
        """Whether it was outdated only by a frame that then failed, and so has kept its earlier result."""
        parent = self.store.records[number].parent if self.stands(number) else None
        return parent is not None and parent.frame in kept

    def _result(
        self, frame: FrameData, neighbour: int | None, missing: MissingRange, cost: float, pending: Container[int]
    ) -> FrameResult:
        started, furthest = time.perf_counter(), 0.0

        def show(fraction: float) -> None:
            nonlocal furthest
            furthest = max(furthest, fraction)  # a second round of training does not move the bar back
            self.log.progress(f"frame {frame.number}", furthest * cost)

        frame = replace(frame, targets=targets_of(frame, self.context.backend))  # for scoring too
        made = self._reconstruct(frame, neighbour, missing, self.context.with_progress(show))
        seconds = time.perf_counter() - started
        return FrameResult(made.frame, made.output, made.steps, seconds, neighbour, pending, made.lineage)

    def _costs(self, missing: MissingRange) -> dict[int, float]:
        """Each frame's time, as a fraction of a frame from scratch."""
        return dict.fromkeys(missing.frames, 1.0)

    @abstractmethod
    def _reconstruct(
        self, frame: FrameData, neighbour: int | None, missing: MissingRange, callbacks: Callbacks
    ) -> Reconstructed:
        """`neighbour` is a finished frame, just before or after this one."""


class Independent(PerFrame):
    def _reconstruct(
        self, frame: FrameData, neighbour: int | None, missing: MissingRange, callbacks: Callbacks
    ) -> Reconstructed:
        options, refiner = self.context.train_options(frame), self.source.refiner_for(frame)
        rng = np.random.default_rng([self.store.config.settings.seed, frame.number])
        splats = train_frame(frame, options, self.context.backend, rng, callbacks, refiner)
        frame = self.source.learn_corrections(frame, refiner)
        return Reconstructed(frame, FrameSplats(splats), options.steps if len(splats) else 0, Lineage())
