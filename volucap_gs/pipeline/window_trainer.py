"""Trains one window of a 4dgs run, from its checkpoint if it has one. Importing this loads torch."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.dataset.frames import Frame, prefetched
from volucap_gs.deformation.checkpoint import Checkpoint, WindowState
from volucap_gs.deformation.model import DeformingModel
from volucap_gs.deformation.training import WindowOptions, WindowTraining
from volucap_gs.deformation.trajectories import TrajectoryTracker
from volucap_gs.deformation.view_cache import ViewCache
from volucap_gs.deformation.window import cropped, packed
from volucap_gs.pipeline.frame_trainer import FrameTrainer
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.window_plan import window_ceiling, window_recipe
from volucap_gs.pipeline.window_store import WindowStore
from volucap_gs.render.backend import Backend
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import subject_size
from volucap_gs.tracking.tracker import Tracker

# Each phase's part of a window's time, for the ETA.
_PHASES = {"warming up": (0.0, 0.12), "tracking": (0.12, 0.22), "fitting motion": (0.22, 0.27), "training": (0.27, 1.0)}


class Tools(NamedTuple):
    """What a job lends to each of its windows."""

    run: Run
    backend: Backend
    frames: FrameTrainer
    store: WindowStore
    load: Callable[[int], Frame]  # on a thread
    before: Callable[[Frame], None]  # told of each loaded frame before anything is written
    fail: Callable[[int, FrameError], None]


class WindowTrainer:
    def __init__(self, tools: Tools, planned: Sequence[int], key: str, show: Callable[[str, float], None]) -> None:
        self._tools, self._planned, self._key, self._show = tools, planned, key, show
        self._seed = tools.run.request.settings.seed, planned[0]

    def train(self) -> WindowState | None:
        """None if no frame can be read."""
        saved, scratch = self._tools.store.checkpoint(self._key), self._tools.run.folder.scratch
        if saved and not self._tools.frames.corrections.known:
            self._tools.frames.corrections.adopt(saved.standing.corrections)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as views:
            return self._train(ViewCache(Path(views)), saved) or (
                self._train(ViewCache(Path(views)), None) if saved else None
            )

    def _train(self, reel: ViewCache, saved: Checkpoint | None) -> WindowState | None:
        """Also None if `saved` was trained on other frames than can now be read."""
        self._standing = saved.standing if saved else WindowState(key=self._key)
        self._started = time.perf_counter() - self._standing.seconds
        self._read: dict[int, bool] = {}  # by frame, whether it shows a subject
        with closing(self._filled_frames(reel)) as frames:
            if (first := next(frames, None)) is None:
                return self._finish_empty()
            if saved and first.number != saved.standing.canonical:
                return None
            recipe = window_recipe(self._tools.run, self._tools.frames.recipe(first), len(self._planned))
            with self._tools.frames.within_memory(first):
                model = self._model(first, frames, recipe, saved)
                if model is None:
                    return None
                training = self._training(recipe)
                training.train(model, reel, self._progress("training"), lambda: self._save_model(model))
        self._note(steps=self._standing.steps + recipe.steps)
        blob, crop = training.packed(model, self._standing.frames), self._tools.frames.crop
        return self._tools.store.finish(self._planned, self._standing, cropped(blob, crop) if crop else blob)

    def _filled_frames(self, reel: ViewCache) -> Generator[Frame]:
        """Outward from the middle, so that no frame is far from the canonical one."""
        middle, corrections = (self._planned[0] + self._planned[-1]) / 2, self._tools.frames.corrections
        outward = sorted(self._planned, key=lambda number: abs(number - middle))
        with closing(prefetched(outward, self._tools.load)) as loading:
            for number, loaded in loading:
                try:
                    frame = loaded()
                except FrameError as error:
                    self._tools.fail(number, error)
                    continue
                self._tools.before(frame)
                self._read[number] = bool(len(frame.points))
                if self._read[number]:
                    yield (frame := corrections.applied(frame))
                    reel.add(number, corrections.applied(frame).views)  # the first frame may just have taught them
                self._progress("tracking")(len(self._read) / len(outward))
                return_freed_memory()

    def _model(
        self, first: Frame, others: Iterator[Frame], recipe: WindowOptions, saved: Checkpoint | None
    ) -> DeformingModel | None:
        tools = self._tools
        if saved and saved.standing.filled:
            filled = sorted([first.number, *(frame.number for frame in others)])
            if (sorted(self._read), filled) != (saved.standing.frames, saved.standing.filled):
                return None
            return self._training(recipe).restored(saved.arrays, saved.standing.step)
        splats = Splats(**saved.arrays) if saved else self._warmed_up(first, recipe)
        given = splats, first.number, self._standing.size, window_ceiling(tools.run)
        follower = TrajectoryTracker(*given, tools.backend, np.random.default_rng([*self._seed, 6]))
        for frame in others:
            follower.follow(tools.frames.moment(frame, True))
        self._note(frames=sorted(self._read), filled=sorted(filter(self._read.get, self._read)))
        model = self._training(recipe).guided(follower, self._progress("fitting motion"))
        self._save_model(model)
        return model

    def _warmed_up(self, frame: Frame, recipe: WindowOptions) -> Splats:
        tools, rng = self._tools, np.random.default_rng([*self._seed, 7])
        moment = replace(tools.frames.moment(frame, False), recipe=recipe.warm_up)
        outcome = Tracker(moment, tools.backend, rng, self._progress("warming up")).make(None, True)
        size = subject_size(frame.views, frame.points.positions)
        self._note(canonical=frame.number, size=size, thinnest=recipe.frame.thinnest(frame.views, size))
        tools.frames.corrections.learn(frame, moment.alignment)
        self._note(steps=outcome.steps, corrections=tools.frames.corrections.known)
        tools.store.save(Checkpoint(self._standing, vars(outcome.state.splats)))
        return outcome.state.splats

    def _training(self, recipe: WindowOptions) -> WindowTraining:
        standing = self._standing
        return WindowTraining(
            recipe, standing.filled, standing.size, standing.thinnest, self._tools.backend, self._seed
        )

    def _finish_empty(self) -> WindowState | None:
        if not self._read:
            return None
        frames, nothing = sorted(self._read), Splats.empty(self._tools.run.request.settings.sh_degree)
        standing = WindowState(key=self._key, frames=frames)
        return self._tools.store.finish(self._planned, standing, packed(frames, [], nothing))

    def _note(self, **changes: Any) -> None:
        self._standing = self._standing.model_copy(update=changes | {"seconds": time.perf_counter() - self._started})

    def _save_model(self, model: DeformingModel) -> None:
        self._note(step=model.steps_done)
        self._tools.store.save(Checkpoint(self._standing, model.state()))

    def _progress(self, phase: str) -> Callable[[float], None]:
        start, end = _PHASES[phase]
        return lambda share: self._show(phase, start + share * (end - start))
