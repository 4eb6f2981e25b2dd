"""Tracks splats from frame to frame: motion, births and deaths, a short refinement, and more if the PSNR drops."""

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree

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
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.camera_refiner import CameraRefiner
from volucap_gs.train.from_scratch import TrainOptions, prune, train_frame
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import add_by_relocation
from volucap_gs.train.strategy import DensifySchedule, NoDensification, Strategy
from volucap_gs.train.view_sampler import ShuffledViews


@dataclass(frozen=True, eq=False)
class TrackState:
    number: int
    splats: Splats
    ids: NDArray  # [N] int64
    velocities: NDArray  # [N, 3], per frame number, forward in time
    reference_psnr: float | None  # on training cameras: what the next frame should reach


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
        self._max_splats = min(training.max_splats, round(tracker.options.births.headroom * training.splats))
        self._rng = np.random.default_rng([tracker.seed, frame.number])
        self._steps = 0
        self._extra_work: list[ExtraWork] = []

    def run(self, is_key: bool) -> TrackResult:
        start, frame, options = self._start, self._frame, self._options
        if start is None or len(start.splats) < MIN_SPLATS or not len(frame.points):
            return self._from_scratch()
        self._size = size = subject_size(frame.views, frame.points.positions)
        gap = frame.number - start.number
        moved = solve_motion(
            start.splats, gap * start.velocities, frame, size, self._backend, self._rng, options.motion
        )
        velocities = (moved.means - start.splats.means) / gap
        rows = survivors(moved, frame, size, options.births)
        if len(rows) < max(MIN_SPLATS, options.min_survivor_fraction * self._training.splats):
            self._extra_work.append(ExtraWork(Reason.FEW_SURVIVORS))
            return self._from_scratch()

        tracked, freedom = self._with_births(TrackedSplats(moved.rows(rows), rows))
        if not is_key and tracked.births > options.key_birth_fraction * len(tracked.splats):
            self._extra_work.append(ExtraWork(Reason.MANY_BIRTHS, tracked.births))
            is_key = True
        tracked = self._refine(tracked, freedom, is_key)
        psnr = self._psnr(tracked.splats)
        reference = psnr if start.reference_psnr is None else start.reference_psnr
        for limit, reason in ((options.second_round_db, Reason.SECOND_ROUND), (options.key_frame_db, Reason.KEY_FRAME)):
            if psnr < reference - limit:
                self._extra_work.append(ExtraWork(reason, reference - psnr))
                tracked = self._refine(*self._with_births(tracked), as_key=reason is Reason.KEY_FRAME)
                psnr, is_key = self._psnr(tracked.splats), is_key or reason is Reason.KEY_FRAME
        if psnr < reference - options.restart_db:
            fresh = self._from_scratch()
            if (fresh.state.reference_psnr or 0) > psnr + options.key_frame_db:
                return replace(fresh, extra_work=[*self._extra_work, ExtraWork(Reason.RESTART, reference - psnr)])
        reference += options.reference_gain * max(0.0, psnr - reference)
        if self._extra_work:  # what is still missing is due to a harder pose, so later frames must not chase it
            reference = min(reference, psnr + options.second_round_db / 2)
        state = self._next_state(start, tracked, velocities, reference)
        deaths = len(start.ids) - len(state.ids) + tracked.births
        return TrackResult(state, is_key, False, self._steps, tracked.births, deaths, self._extra_work)

    def _psnr(self, splats: Splats) -> float:
        views = sample_views(self._frame.views, self._options.scored_views)
        if self._refiner:
            views = [self._refiner.corrected(view) for view in views]
        return mean_psnr(SplatTensors.of(splats, self._backend.device), views, self._backend)

    def _with_births(self, tracked: TrackedSplats) -> tuple[TrackedSplats, NDArray]:
        return with_births(tracked, self._frame, self._size, self._max_splats, self._backend, self._options.births)

    def _refine(self, tracked: TrackedSplats, freedom: NDArray, as_key: bool) -> TrackedSplats:
        """A key frame also runs the densification strategy, which relocates dead splats and fills the budget."""
        frame, backend, training, options = self._frame, self._backend, self._training, self._options
        steps = fraction_of(training.steps, options.key_step_fraction if as_key else options.step_fraction)
        sampler = ShuffledViews(frame.views, backend.device, self._rng)
        generator = backend.generator(int(self._rng.integers(2**62)))
        model = TrackedModel(tracked, freedom, frame.views, training, self._size, backend, options.regularization)
        schedule = training.refinement(sampler, steps)
        strategy: Strategy = NoDensification()
        if as_key:
            densify = DensifySchedule(len(model), training.splats, steps, training.exact_count, 0.1, 0.5)
            without_resets = replace(training, adc=replace(training.adc, reset_at=()))  # a reset would show as a pop
            strategy = without_resets.strategy_for(model, densify, generator, sampler)
        else:  # applied to every frame, the solidity loss would fill the gaps that rough masks close
            schedule = replace(schedule, solid_from=math.inf)
        fit(model, sampler, schedule, strategy, backend, self._rng, self._callbacks)
        prune(model, frame.belongs)
        is_outside = protruding(model.splats().to_splats(), frame, self._size, options.births)
        model.keep(torch.from_numpy(~is_outside).to(backend.device))
        if training.exact_count:
            add_by_relocation(model, self._max_splats - len(model), generator)
        self._steps += steps
        return model.result()

    def _from_scratch(self) -> TrackResult:
        frame, training, reference = self._frame, self._training, None
        splats = train_frame(frame, training, self._backend, self._rng, self._callbacks, self._refiner)
        if len(splats):
            reference = self._psnr(splats) - self._options.overfit_db
            self._steps += training.steps
        ids = new_ids(splats, frame.number, len(splats))
        state = TrackState(frame.number, splats, ids, np.zeros_like(splats.means), reference)
        deaths = len(self._start.ids) if self._start else 0
        return TrackResult(state, True, True, self._steps, len(splats), deaths, self._extra_work)

    def _next_state(self, start: TrackState, tracked: TrackedSplats, velocities: NDArray, psnr: float) -> TrackState:
        """A new splat moves like its nearest old one. With none near, it stands still."""
        splats, rows, number = tracked.splats, tracked.parent_rows, self._frame.number
        ids, velocities, is_new = start.ids[rows], velocities[rows], rows == NEWBORN
        ids[is_new] = new_ids(splats, number, tracked.births)
        old = KDTree(splats.means[~is_new], balanced_tree=False)
        nearest = old.query(splats.means[is_new], distance_upper_bound=self._options.velocity_radius * self._size)[1]
        velocities[is_new] = np.vstack([velocities[~is_new], np.zeros(3)])[nearest]
        return TrackState(number, splats, ids, velocities, psnr)
