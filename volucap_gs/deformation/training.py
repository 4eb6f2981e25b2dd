"""The steps from warmed-up splats and tracked motion to a trained window."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from volucap_gs.deformation.field import Field, FieldOptions
from volucap_gs.deformation.model import DeformingModel, JointOptions
from volucap_gs.deformation.regression import RegressionOptions, regress
from volucap_gs.deformation.trajectories import TrajectoryTracker
from volucap_gs.deformation.view_cache import CachedViewSampler, ViewCache
from volucap_gs.deformation.window import packed
from volucap_gs.geometry.morton import morton_order
from volucap_gs.render.backend import Backend
from volucap_gs.scene.box import Box
from volucap_gs.scene.splats import Splats
from volucap_gs.train.from_scratch import TrainOptions, remove_useless
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import grow_by_sharing
from volucap_gs.train.schedule import rate_gain
from volucap_gs.train.strategy import DensifySchedule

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
        return replace(self.frame, steps=self.coarse_steps, splats=splats, exact_count=False)


@dataclass(frozen=True)
class WindowTraining:
    """Each step draws from its own seed, so that a resumed run gives the same bytes as an unbroken one."""

    recipe: WindowOptions
    frames: Sequence[int]  # that show a subject
    size: float
    thinnest: float
    backend: Backend
    seed: Sequence[int]

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, *purpose])

    def new_model(self, splats: Splats, box: Box) -> DeformingModel:
        fineness, rng = (self.recipe.frame.splats / _CELLS_SUIT_SPLATS) ** 0.25, self._rng(1)
        motion, detail = (
            Field(box, self.frames, self.size, options.finer(fineness), self.backend, rng)
            for options in (MOTION, DETAIL)
        )
        sizes, gain = (self.size, self.thinnest), min(1.0, rate_gain(self.recipe.steps))  # it starts nearly fitted
        return DeformingModel(splats, motion, detail, self.frames, *sizes, gain, self.backend, self.recipe.joint)

    def guided(self, follower: TrajectoryTracker, on_progress: Callable[[float], None]) -> DeformingModel:
        splats, margin = follower.canonical, _MARGIN * self.size
        box = Box(splats.means.min(0) - margin, splats.means.max(0) + margin)
        model = self.new_model(splats.rows(morton_order(splats.means)), box)  # neighbours then read the same cells
        steps = self.recipe.regression_steps * (len(self.frames) > 1)
        given = model.motion, follower.guide(), self.frames, self.size, steps
        regress(*given, self.backend, self._rng(2), on_progress, RegressionOptions())
        return model

    def restored(self, state: Mapping[str, NDArray], step: int) -> DeformingModel:
        model = self.new_model(Splats.empty(self.recipe.frame.sh_degree), Box(*state["box"]))
        model.restore(state, step)
        return model

    def train(
        self, model: DeformingModel, reel: ViewCache, on_progress: Callable[[float], None], save: Callable[[], None]
    ) -> None:
        """Splats and fields together, on every frame's images. `save` is called whenever a checkpoint is due."""
        recipe, frame, backend, first_step = self.recipe, self.recipe.frame, self.backend, model.steps_done
        generator = backend.generator(self._seed_at(first_step))
        settled_by = min(1.0, max(1, recipe.densify_until) / recipe.steps)
        growth = DensifySchedule(
            model.first_count, frame.splats, recipe.steps, frame.exact_count, 0.6 * settled_by, settled_by
        )
        interval = recipe.opacity_reset_interval
        resets = tuple(step / recipe.steps for step in range(interval, recipe.steps, interval)) if interval else ()
        frame = replace(frame, adc=replace(frame.adc, reset_at=resets, min_recovery_steps=0))
        model.limit_width(frame.widest(reel.are_masked, self.size))

        def after_step(progress: float) -> None:
            if model.steps_done % CHECKPOINT_INTERVAL == 0:
                generator.manual_seed(self._seed_at(model.steps_done))
                save()
            on_progress(progress)

        order = islice(reel.order(recipe.batch, self._rng(3)), first_step * recipe.batch, None)
        with ThreadPoolExecutor(1, "reel") as reader:
            dealer = CachedViewSampler(reel, order, backend.device, reader)
            strategy = frame.strategy_for(model, growth, generator, dealer)
            schedule = frame.refinement(dealer, recipe.steps)
            schedule = replace(schedule, batch=recipe.batch, crops_that_fit=0, first_step=first_step)
            fit(model, dealer, schedule, strategy, backend, self._rng(4), after_step)
        remove_useless(model, lambda means: np.ones(len(means), bool))
        if frame.exact_count:
            grow_by_sharing(model, frame.splats - len(model), generator)

    def _seed_at(self, step: int) -> int:
        return int(self._rng(5, step).integers(2**62))

    def packed(self, model: DeformingModel, all_frames: Sequence[int]) -> bytes:
        return packed(all_frames, self.frames, model.splats().to_splats(), model.motion.arrays(), model.detail.arrays())
