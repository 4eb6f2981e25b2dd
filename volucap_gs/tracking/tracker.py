"""Tracks splats from frame to frame: motion, births and deaths, a short refinement, and more if the PSNR drops."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.dataset.frames import FrameData
from volucap_gs.metrics.scoring import mean_psnr, sample_views
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.splat_frame import new_ids
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import subject_size
from volucap_gs.tracking.births import protruding, survivors, with_births
from volucap_gs.tracking.model import NEWBORN, TrackedModel, TrackedSplats
from volucap_gs.tracking.motion import MIN_SPLATS, solve_motion
from volucap_gs.tracking.options import TrackingOptions, fraction_of
from volucap_gs.tracking.reference import Reference
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.camera_refiner import CameraRefiner
from volucap_gs.train.from_scratch import TrainOptions, prune, train_frame
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import add_by_relocation
from volucap_gs.train.pruning import Pruner
from volucap_gs.train.strategy import DensifySchedule, NoDensification, Strategy
from volucap_gs.train.view_sampler import ShuffledViews, targets_of


@dataclass(frozen=True, eq=False)
class TrackState:
    number: int
    splats: Splats
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], per frame number, forward in time
    reference: Reference | None  # for the next frame


class Reason(Enum):
    """Why a frame got more than the usual work."""

    FEW_SURVIVORS = auto()
    MANY_BIRTHS = auto()
    SECOND_ROUND = auto()
    KEY_FRAME = auto()
    RESTART = auto()
    SEGMENT_BLEND = auto()


class ExtraWork(NamedTuple):
    reason: Reason
    amount: float = 0  # the births, the dB below the reference, or the other segment's first frame


@dataclass(frozen=True, eq=False)
class TrackResult:
    state: TrackState
    is_key: bool
    from_scratch: bool
    steps: int
    births: int
    deaths: int
    extra_work: list[ExtraWork]


@dataclass(eq=False)
class Tracker:
    """Each step starts from `state` and replaces it. Frames may come in rising or falling order."""

    backend: Backend
    seed: int = 0
    options: TrackingOptions = field(default_factory=TrackingOptions)
    state: TrackState | None = None  # with none, the next frame is trained from scratch

    def step(
        self,
        frame: FrameData,
        training: TrainOptions,
        is_key: bool = False,
        callbacks: Callbacks = (),
        refiner: CameraRefiner | None = None,
    ) -> TrackResult:
        """`training` describes a frame from scratch; a tracked frame gets a fraction of its steps."""
        result = _Step(self, frame, training, callbacks, refiner).run(is_key)
        self.state = result.state
        return result


class _Step:
    def __init__(
        self,
        tracker: Tracker,
        frame: FrameData,
        training: TrainOptions,
        callbacks: Callbacks,
        refiner: CameraRefiner | None,
    ) -> None:
        self._start, self._backend, self._options = tracker.state, tracker.backend, tracker.options
        self._frame, self._training, self._callbacks, self._refiner = frame, training, callbacks, refiner
        self._targets = targets_of(frame, tracker.backend)
        self._rng = np.random.default_rng([tracker.seed, frame.number])
        self._steps = 0
        self._extra_work: list[ExtraWork] = []

    def run(self, is_key: bool) -> TrackResult:
        start, frame, options = self._start, self._frame, self._options
        if start is None or len(start.splats) < MIN_SPLATS or not len(frame.points):
            return self._from_scratch()
        self._size = subject_size(frame.views, frame.points.positions)
        gap = frame.number - start.number
        before = SplatTensors.of(start.splats, self._backend.device)
        expected = gap * torch.tensor(start.velocities, dtype=torch.float32, device=self._backend.device)
        moved, rows = self._moved(before, expected)
        if len(rows) < (1 - options.lost_fraction) * len(expected):
            # Now and then the solve loses a limb, which other nodes and views do not. Births would mend it badly.
            moved, rows = max((moved, rows), self._moved(before, expected), key=lambda each: len(each[1]))
        velocities = (moved.means - before.means) / gap
        if len(rows) < max(MIN_SPLATS, options.min_survivor_fraction * len(start.splats)):
            self._extra_work.append(ExtraWork(Reason.FEW_SURVIVORS))
            return self._from_scratch()

        tracked, freedom = self._with_births(TrackedSplats(moved.rows(rows), rows))
        if not is_key and tracked.births > options.key_birth_fraction * len(freedom):
            self._extra_work.append(ExtraWork(Reason.MANY_BIRTHS, tracked.births))
            is_key = True
        effort = 1 if is_key or not start.reference else self._effort(moved, freedom, start.reference)
        tracked = self._refine(tracked, freedom, is_key, effort)
        psnr = self._psnr(tracked.splats)
        reference = start.reference or Reference(psnr)
        expected_psnr = reference.psnr - reference.slack(options)
        for limit, reason in ((options.second_round_db, Reason.SECOND_ROUND), (options.key_frame_db, Reason.KEY_FRAME)):
            if psnr < expected_psnr - limit:
                self._extra_work.append(ExtraWork(reason, reference.psnr - psnr))
                tracked = self._refine(*self._with_births(tracked), as_key=reason is Reason.KEY_FRAME)
                psnr, is_key = self._psnr(tracked.splats), is_key or reason is Reason.KEY_FRAME
        if psnr < expected_psnr - options.restart_db:
            fresh, restart = self._from_scratch(), ExtraWork(Reason.RESTART, reference.psnr - psnr)
            if fresh.state.reference and fresh.state.reference.psnr > psnr + options.key_frame_db:
                return replace(fresh, extra_work=[*self._extra_work, restart])
        state = self._next_state(start, tracked, velocities, reference.updated(psnr, effort == 1, options))
        deaths = len(start.ids) - len(state.ids) + tracked.births
        return TrackResult(state, is_key, False, self._steps, tracked.births, deaths, self._extra_work)

    def _moved(self, splats: SplatTensors, expected: Tensor) -> tuple[SplatTensors, Tensor]:
        """After the motion; and the rows that survive it."""
        frame, size, options = self._frame, self._size, self._options
        moved = solve_motion(splats, expected, frame, self._targets, size, self._backend, self._rng, options.motion)
        return moved, survivors(moved.means, frame, size, options.births)

    def _effort(self, moved: SplatTensors, freedom: Tensor, reference: Reference) -> float:
        """The fraction of the usual steps that the error left by motion calls for."""
        options = self._options
        if (local := float(freedom.mean()) / options.full_effort_fraction) >= 1:
            return 1
        overall = (reference.psnr - self._psnr(moved)) / options.full_effort_db
        return min(1, max(overall, local, options.min_effort))

    def _psnr(self, splats: SplatTensors) -> float:
        views = sample_views(self._frame.views, self._options.scored_views)
        if self._refiner:
            views = [self._refiner.corrected(view) for view in views]
        return mean_psnr(splats, views, self._backend, self._targets)

    def _with_births(self, tracked: TrackedSplats) -> tuple[TrackedSplats, Tensor]:
        training, options = self._training, self._options.births
        most = min(training.max_splats, max(round(options.headroom * training.splats), len(tracked.parent_rows)))
        return with_births(tracked, self._frame, self._targets, self._size, most, self._backend, options)

    def _refine(self, tracked: TrackedSplats, freedom: Tensor, as_key: bool, effort: float = 1) -> TrackedSplats:
        """A key frame also prunes, and runs the densification strategy, which relocates dead splats."""
        frame, backend, training, options = self._frame, self._backend, self._training, self._options
        steps = fraction_of(training.steps, options.key_step_fraction if as_key else effort * options.step_fraction)
        sampler, callbacks = ShuffledViews(frame.views, self._targets, self._rng), self._callbacks
        generator = backend.generator(int(self._rng.integers(2**62)))
        model = TrackedModel(tracked, freedom, frame.views, training, self._size, backend, options.regularization)
        schedule = training.refinement(sampler, steps)
        strategy: Strategy = NoDensification()
        if as_key:
            count = training.splats if training.exact_count else len(model)
            densify = DensifySchedule(len(model), count, steps, training.exact_count, 0.1, 0.4)
            without_resets = replace(training, adc=replace(training.adc, reset_at=()))  # a reset would show as a pop
            strategy = without_resets.strategy_for(model, densify, generator, sampler)
            if training.prunes:
                pruner = Pruner(model, sampler, backend, generator, training.pruning.for_key_frames())
                callbacks = [*pruner.rounds(steps, 0.45), *callbacks]
        else:
            # On every frame, the solidity loss would fill the gaps that rough masks close. SSIM gains nothing here.
            schedule = replace(schedule, solid_from=math.inf, ssim_weight=0)
        tiles = training.tile_sampler(options.tiles, sampler, generator)
        fit(model, sampler, schedule, strategy, backend, self._rng, callbacks, tiles)
        prune(model, frame.belongs)
        model.keep(~protruding(model.splats().detached(), frame, self._size, options.births))
        if training.exact_count:
            add_by_relocation(model, training.splats - len(model), generator)
        self._steps += steps
        return model.result()

    def _from_scratch(self) -> TrackResult:
        frame, training, reference = self._frame, self._training, None
        splats = train_frame(frame, training, self._backend, self._rng, self._callbacks, self._refiner)
        if len(splats):
            reference = Reference(self._psnr(SplatTensors.of(splats, self._backend.device)) - self._options.overfit_db)
            self._steps += training.steps
        ids = new_ids(splats, frame.number, len(splats))
        state = TrackState(frame.number, splats, ids, np.zeros_like(splats.means), reference)
        deaths = len(self._start.ids) if self._start else 0
        return TrackResult(state, True, True, self._steps, len(splats), deaths, self._extra_work)

    def _next_state(
        self, start: TrackState, tracked: TrackedSplats, velocities: Tensor, reference: Reference
    ) -> TrackState:
        """A new splat moves like its nearest old one. With none near, it stands still."""
        means, is_new, number = tracked.splats.means, tracked.parent_rows == NEWBORN, self._frame.number
        velocities = velocities[tracked.parent_rows] * ~is_new[:, None]
        if 0 < tracked.births < len(means):
            gaps, nearest = self._backend.nearest(means[is_new], means[~is_new])
            velocities[is_new] = velocities[~is_new][nearest[:, 0]] * (
                gaps < self._options.velocity_radius * self._size
            )
        splats, rows = tracked.splats.to_splats(), tracked.parent_rows.cpu().numpy()
        ids = start.ids[rows]
        ids[rows == NEWBORN] = new_ids(splats, number, tracked.births)
        return TrackState(number, splats, ids, velocities.cpu().numpy(), reference)
