"""The steps from warmed-up splats and tracked motion to a trained window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from volucap_gs.deformation.field import Field, FieldOptions
from volucap_gs.deformation.model import DeformingModel, JointOptions
from volucap_gs.deformation.regression import RegressionOptions, regress
from volucap_gs.deformation.trajectories import TrajectoryTracker
from volucap_gs.deformation.window import pack_window
from volucap_gs.geometry.morton import morton_order
from volucap_gs.render.backend import Backend
from volucap_gs.scene.box import Box
from volucap_gs.scene.splats import Splats
from volucap_gs.train.callbacks import Callbacks, Every
from volucap_gs.train.from_scratch import TrainOptions, prune
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import add_by_relocation
from volucap_gs.train.pruning import PruningOptions
from volucap_gs.train.schedule import rate_gain
from volucap_gs.train.strategy import DensifySchedule
from volucap_gs.train.view_cache import CachedViewSampler, ViewCache

CHECKPOINT_INTERVAL = 500  # steps
WARM_UP_SPLATS = 0.9  # of the count; the rest are left for what other frames show
MOTION = FieldOptions(
    cells=(8, 32), units={"position": 0.1, "rotation": 0.2, "scale": 0, "opacity": 3, "colour": 0}, spread=0.1, reach=1
)
DETAIL = FieldOptions(
    cells=(12, 48),
    units={"position": 2e-3, "rotation": 0.02, "scale": 0.05, "opacity": 0.2, "colour": 0.15},
    spread=0.3,
    reach=1,
)
_CELLS_SUIT_SPLATS = 50_000
_MARGIN = 0.03  # subject sizes, round the canonical splats


@dataclass(frozen=True)
class WindowOptions:
    frame: TrainOptions  # for one frame from scratch
    coarse_steps: int
    regression_steps: int
    steps: int
    densify_until: int
    batch: int = 2
    opacity_reset_interval: int | None = None
    joint: JointOptions = field(default_factory=JointOptions)

    @property
    def warm_up(self) -> TrainOptions:
        splats = round(WARM_UP_SPLATS * self.frame.splats)
        return replace(self.frame, steps=self.coarse_steps, splats=splats, exact_count=False, pruning=PruningOptions(0))


@dataclass(frozen=True)
class WindowTraining:
    """Each step draws from its own seed, so that a resumed run gives the same bytes as an unbroken one."""

    options: WindowOptions
    frames: Sequence[int]  # that show a subject
    size: float
    thinnest: float
    backend: Backend
    seed: Sequence[int]

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, *purpose])

    def new_model(self, splats: Splats, box: Box) -> DeformingModel:
        fineness, rng = (self.options.frame.splats / _CELLS_SUIT_SPLATS) ** 0.25, self._rng(1)
        motion, detail = (
            Field(box, self.frames, self.size, each.finer(fineness), self.backend, rng) for each in (MOTION, DETAIL)
        )
        sizes, gain = (self.size, self.thinnest), min(1.0, rate_gain(self.options.steps))  # it starts nearly fitted
        return DeformingModel(splats, motion, detail, self.frames, *sizes, gain, self.backend, self.options.joint)

    def initial_model(self, tracker: TrajectoryTracker, on_progress: Callable[[float], None]) -> DeformingModel:
        splats, margin = tracker.canonical, _MARGIN * self.size
        box = Box(splats.means.min(0) - margin, splats.means.max(0) + margin)
        model = self.new_model(splats.rows(morton_order(splats.means)), box)  # neighbours then read the same cells
        steps = self.options.regression_steps * (len(self.frames) > 1)
        trajectories, rng = tracker.trajectories(), self._rng(2)
        regress(
            model.motion,
            trajectories,
            self.frames,
            self.size,
            steps,
            self.backend,
            rng,
            on_progress,
            RegressionOptions(),
        )
        return model

    def restored(self, state: Mapping[str, NDArray], step: int) -> DeformingModel:
        model = self.new_model(Splats.empty(self.options.frame.sh_degree), Box(*state["box"]))
        model.restore(state, step)
        return model

    def train(self, model: DeformingModel, cache: ViewCache, callbacks: Callbacks, save: Callable[[], None]) -> None:
        """Splats and fields together, on every frame's images. `save` is called whenever a checkpoint is due."""
        options, frame, backend, first_step = self.options, self.options.frame, self.backend, model.steps_done
        generator = backend.generator(self._seed_at(first_step))
        stop_at = min(1.0, max(1, options.densify_until) / options.steps)
        densify = DensifySchedule(
            model.first_count, frame.splats, options.steps, frame.exact_count, 0.6 * stop_at, stop_at
        )
        interval = options.opacity_reset_interval
        resets = tuple(step / options.steps for step in range(interval, options.steps, interval)) if interval else ()
        frame = replace(frame, adc=replace(frame.adc, reset_at=resets, min_recovery_steps=0))
        model.limit_width(frame.widest(cache.are_masked, self.size))

        def checkpoint() -> None:
            generator.manual_seed(self._seed_at(model.steps_done))
            save()

        order = islice(cache.order(options.batch, self._rng(3)), first_step * options.batch, None)
        schedule = frame.refinement(cache, options.steps)
        schedule = replace(schedule, batch=options.batch, crops_that_fit=0, first_step=first_step)
        with CachedViewSampler(cache, order, schedule, backend) as sampler:
            strategy = frame.strategy_for(model, densify, generator, sampler)
            fit(
                model,
                sampler,
                schedule,
                strategy,
                backend,
                self._rng(4),
                [Every(CHECKPOINT_INTERVAL, checkpoint), *callbacks],
            )
        prune(model, lambda means: np.ones(len(means), bool))
        if frame.exact_count:
            add_by_relocation(model, frame.splats - len(model), generator)

    def _seed_at(self, step: int) -> int:
        return int(self._rng(5, step).integers(2**62))

    def packed(self, model: DeformingModel, all_frames: Sequence[int]) -> bytes:
        return pack_window(
            all_frames, self.frames, model.splats().to_splats(), model.motion.arrays(), model.detail.arrays()
        )
