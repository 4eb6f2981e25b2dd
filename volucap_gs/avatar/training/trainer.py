"""The two stages of an avatar's training, with the poses and the occlusions refined along the way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from volucap_gs.avatar.pose_fit import COARSE, FINE, Iteration
from volucap_gs.avatar.training import start
from volucap_gs.avatar.training.atlas import gather_atlas
from volucap_gs.avatar.training.clothing import with_loose_clothes
from volucap_gs.avatar.training.coverage import views_of_nodes
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.mixed_footage import MixedFootage
from volucap_gs.avatar.training.model import AvatarModel, StageOptions
from volucap_gs.avatar.training.occlusions import find_occlusions
from volucap_gs.avatar.training.poses import refine_poses
from volucap_gs.avatar.training.sampler import DetailSampler
from volucap_gs.avatar.training.start import Start
from volucap_gs.body.armature import transformed
from volucap_gs.body.parts import in_part
from volucap_gs.body.surface import BodySurface
from volucap_gs.core.choices import Part
from volucap_gs.render.backend import Backend
from volucap_gs.scene.view import subject_size
from volucap_gs.train.callbacks import AtStep, Callbacks, Every
from volucap_gs.train.camera_refiner import CameraRefiner
from volucap_gs.train.from_scratch import TrainOptions, prune
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import McmcOptions
from volucap_gs.train.model import LearningRates
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.strategy import DensifySchedule, NoDensification
from volucap_gs.train.view_cache import CachedViewSampler

CHECKPOINT_INTERVAL = 500  # steps
_BATCH = 2  # views of one frame, which share the posing
_FIRST_SPLATS = 0.8  # of the count
_WIDEST = 1.3  # of the splats' spacing: a wider one sticks out when a limb bends
# Weaker than a frame's. A surface that the training poses leave hollow or translucent tears in other poses.
_REGULARISERS = McmcOptions(opacity_weight=7e-4, scale_weight=3e-3)
_REBIND_INTERVAL = 200  # steps
_MIN_CAMERAS_TO_REFINE = 8


@dataclass(frozen=True)
class Stage:
    name: str
    share: float  # of the steps
    options: StageOptions
    densify_until: float  # progress, as are the following
    pose_rounds: Mapping[float, tuple[Iteration, ...]]
    occlusion_rounds: tuple[float, ...]
    camera_rounds: tuple[float, ...] = ()


STAGES = (
    Stage(
        "coarse",
        0.35,
        StageOptions(LearningRates(3e-4, 8e-3, 4e-3, 2e-2, 1e-2, 0, 0.2, 0.4), has_corrections=False),
        0.8,
        {
            **dict.fromkeys((0.03, 0.08, 0.15, 0.25), (COARSE, COARSE)),
            **dict.fromkeys((0.4, 0.55, 0.7), (COARSE, FINE)),
        },
        (0.25, 0.7),
    ),
    Stage(
        "pose-dependent",
        0.65,
        StageOptions(LearningRates(1.5e-4, 6e-3, 3e-3, 1.5e-2, 5e-3, 0, 0.15, 0.25), has_corrections=True),
        0.6,
        dict.fromkeys((0.1, 0.25, 0.45, 0.65), (FINE, FINE)),
        (0.25,),
        (0.15, 0.3),  # by then, shading no longer passes for a camera's gain
    ),
)


# From enhanced renders, mostly colour is learned.
_ON_ENHANCED = LearningRates(5e-5, 2e-3, 1e-3, 5e-3, 4e-3, 0, 0.3, 0.3)


class AvatarTrainer:
    def __init__(
        self,
        surface: BodySurface,
        footage: Footage,
        options: TrainOptions,
        backend: Backend,
        seed: int,
        corrects_cameras: bool = True,
        part: Part = Part.BODY,
        learned_start: Callable[[BodySurface], Start] | None = None,
    ) -> None:
        """`learned_start` takes the place of the atlas."""
        self._corrects_cameras = corrects_cameras
        self.footage, self._options, self._backend, self._seed = footage, options, backend, seed
        is_wanted, first = in_part(surface.vertices, surface.armature, part), footage.frames[0]
        is_outer = start.outer_vertices(surface)
        vertices = start.node_vertices(surface, is_outer & is_wanted)
        is_covered = (is_outer | (footage.has_expressions & surface.moves_with_expression)) & is_wanted
        surface = with_loose_clothes(surface, vertices, start.NODE_SPACING, footage)
        if learned_start:
            begun = learned_start(surface)
            begun = begun.within(in_part(begun.splats.means, surface.armature, part), options.splats)
        else:
            count, atlas = round(_FIRST_SPLATS * options.splats), gather_atlas(surface, footage)
            begun = start.start_on(surface, is_covered, atlas, count, self._rng(0), backend.device)
        begun, self._first_count = begun if footage.has_expressions else begun._replace(face=None), len(begun.splats)
        views, area = footage.views(0), surface.areas @ is_wanted[surface.triangles[:, 0]]
        size = subject_size(views, transformed(first.bones, surface.armature.joints))
        tiling = self._first_count if learned_start else options.splats  # an unseen part keeps the prior's splats
        sizes = size, options.thinnest(views, size), _WIDEST * (area / tiling) ** 0.5
        nodes = start.nodes_at(surface, vertices, backend.device)
        self.model = AvatarModel(begun, surface.armature, nodes, footage.frames, sizes, backend, self._rng(1))
        self.stage, self.step = 0, 0

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *purpose])

    def update_occlusions(self) -> None:
        find_occlusions(avatar := self.model.avatar(), self.footage, self._backend)
        self.model.set_coverage(views_of_nodes(avatar.nodes, self.footage))

    def refine_poses(self, iterations: tuple[Iteration, ...]) -> None:
        refine_poses(self.model.avatar(), iterations, self.footage, self._backend, self._rng(2, self.stage, self.step))
        self.model.poses_changed()

    def refine_cameras(self) -> None:
        """On each take's first frame, which has all its cameras."""
        footage, avatar = self.footage, self.model.avatar()
        for take, index in {frame.take: index for index, frame in reversed(list(enumerate(footage.frames)))}.items():
            if len(footage.frames[index].small) >= _MIN_CAMERAS_TO_REFINE:
                known, footage.corrections[take] = footage.corrections.get(take, {}), {}
                refiner = CameraRefiner(footage.views(index))
                refiner.corrections = known
                refiner.step(avatar.posed(*footage.frames[index].posture), self._backend)
                footage.corrections[take] = refiner.corrections

    def train_stage(self, callbacks: Callbacks, save: Callable[[], None]) -> None:
        """Goes on from `stage` and `step`. `save` is called whenever a checkpoint is due."""
        stage, model, footage, backend = STAGES[self.stage], self.model, self.footage, self._backend
        steps = max(1, round(stage.share * self._options.steps))
        model.use(stage.options)
        if not self.step and self.stage:
            model.fit_pose_space()
        elif not self.step:
            self.update_occlusions()

        def after_step() -> None:
            self.step += 1
            if self.step % _REBIND_INTERVAL == 0 and self.step < stage.densify_until * steps:
                model.rebind()
            if self.step % CHECKPOINT_INTERVAL == 0 and self.step < steps:
                save()

        rounds = [
            *(AtStep(round(at * steps), partial(self.refine_poses, each)) for at, each in stage.pose_rounds.items()),
            *(AtStep(round(at * steps), self.update_occlusions) for at in stage.occlusion_rounds),
            *(AtStep(round(at * steps), self.refine_cameras) for at in stage.camera_rounds if self._corrects_cameras),
        ]
        count, generator = self._options.splats, backend.generator(int(self._rng(3, self.step).integers(2**62)))
        first_count = count if self.stage else self._first_count
        densify = DensifySchedule(first_count, count, steps, False, 0.7 * stage.densify_until, stage.densify_until)
        order = islice(footage.order(_BATCH, self._rng(4, self.stage)), self.step * _BATCH, None)
        options = replace(self._options, steps=steps, mcmc=_REGULARISERS)
        schedule = options.refinement(footage, steps) if self.stage else options.schedule(footage.subject_pixels, True)
        schedule = replace(schedule, batch=_BATCH, crops_that_fit=0, first_step=self.step)
        with CachedViewSampler(footage, order, schedule, backend) as whole, threadpool_limits(1):
            sampler = DetailSampler(whole, model.armature, footage.frames)
            strategy = options.strategy_for(model, densify, generator, sampler)
            fit(model, sampler, schedule, strategy, backend, self._rng(5), [*rounds, Every(1, after_step), *callbacks])
        prune(model, lambda means: np.ones(len(means), bool))
        self.stage, self.step = self.stage + 1, 0

    def train_on_enhanced(self, enhanced: Footage, steps: int, callbacks: Callbacks) -> None:
        """After the stages, and together with the real pictures, which keep the face the performer's."""
        model, backend, both = self.model, self._backend, MixedFootage(self.footage, enhanced)
        model.use(model.options._replace(rates=_ON_ENHANCED))
        model.frames = [*self.footage.frames, *enhanced.frames]
        model.set_coverage(None)
        schedule = Schedule(steps, 0, 0.0, batch=_BATCH)
        with (
            CachedViewSampler(both, both.order(_BATCH, self._rng(6)), schedule, backend) as sampler,
            threadpool_limits(1),
        ):
            fit(model, sampler, schedule, NoDensification(), backend, self._rng(7), callbacks)

    def state(self) -> dict[str, NDArray]:
        return self.model.state() | self.footage.state() | {"position": np.array([self.stage, self.step])}

    def restore(self, state: Mapping[str, NDArray]) -> None:
        self.model.restore(state)
        self.footage.restore(state)
        self.stage, self.step = state["position"].tolist()
        self.model.use(STAGES[self.stage - (not self.step)].options)
