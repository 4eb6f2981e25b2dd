"""Trains one window of a 4dgs run, from its checkpoint if it has one."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.frames import FrameData
from volucap_gs.deformation.model import DeformingModel
from volucap_gs.deformation.training import WindowOptions, WindowTraining
from volucap_gs.deformation.trajectories import TrajectoryTracker
from volucap_gs.deformation.window import pack_window, with_crop
from volucap_gs.deformation.window_store import Checkpoint, WindowState, WindowStore
from volucap_gs.pipeline.reconstructors.interface import Context
from volucap_gs.pipeline.reconstructors.window_plan import window_max_splats, window_options
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import subject_size
from volucap_gs.train.from_scratch import train_frame
from volucap_gs.train.view_cache import ViewCache

# Each phase's part of a window's time, for the ETA.
_PHASES = {"warming up": (0.0, 0.12), "tracking": (0.12, 0.22), "fitting motion": (0.22, 0.27), "training": (0.27, 1.0)}


class WindowTrainer:
    def __init__(self, context: Context, planned: Sequence[int], key: str, show: Callable[[str, float], None]) -> None:
        self._context, self._planned, self._key, self._show = context, planned, key, show
        self._store, self._source, self._windows = context.store, context.source, WindowStore(context.store)
        self._seed = context.store.config.settings.seed, planned[0]

    def train(self) -> WindowState | None:
        """None if no frame can be read."""
        if saved := self._windows.checkpoint(self._key):
            self._source.restore_corrections(saved.state.corrections)
        with tempfile.TemporaryDirectory(dir=self._store.folder.scratch, ignore_cleanup_errors=True) as views:
            state = self._train(ViewCache(Path(views)), saved)
            return self._train(ViewCache(Path(views)), None) if saved and not state else state

    def _train(self, cache: ViewCache, saved: Checkpoint | None) -> WindowState | None:
        """Also None if `saved` was trained on other frames than can now be read."""
        self._state = saved.state if saved else WindowState(key=self._key)
        self._started = time.perf_counter() - self._state.seconds
        self._read: dict[int, bool] = {}  # by frame, whether it shows a subject
        with closing(self._frames_with_subject()) as frames:
            if (first := next(frames, None)) is None:
                return self._finish_empty()
            if saved and first.number != saved.state.canonical:
                return None
            options = window_options(self._store, self._context.train_options(first), len(self._planned))
            model = self._model(first, frames, options, saved, cache)
        if model is None:
            return None
        training, callbacks = self._training(options), self._context.with_progress(self._progress("training"))
        training.train(model, cache, callbacks, lambda: self._save_model(model))
        self._update_state(steps=self._state.steps + options.steps)
        blob, crop = training.packed(model, self._state.frames), self._store.files.crop
        return self._windows.finish(self._planned, self._state, with_crop(blob, crop) if crop else blob)

    def _frames_with_subject(self) -> Generator[FrameData]:
        """Outward from the middle, so that no frame is far from the canonical one."""
        middle = (self._planned[0] + self._planned[-1]) / 2
        outward = sorted(self._planned, key=lambda number: abs(number - middle))
        with closing(self._source.prefetch(outward)) as loading:
            for number, wait in loading:
                with self._context.log.catch_failure(number):
                    frame = wait()
                    self._read[number] = bool(len(frame.points))
                if number not in self._read and number in self._store.records.keys() - self._store.finished.redo:
                    raise FrameError(
                        f"its window would lose frame {number}, so it is kept as it is; --redo {number} allows that"
                    )
                if self._read.get(number):
                    yield frame
                self._progress("tracking")(len(self._read) / len(outward))

    def _model(
        self,
        first: FrameData,
        others: Iterator[FrameData],
        options: WindowOptions,
        saved: Checkpoint | None,
        cache: ViewCache,
    ) -> DeformingModel | None:
        """Also fills the view cache."""
        if saved and saved.state.filled:
            for frame in chain([first], others):
                cache.add(frame.number, frame.views)
            if self._frames_read() != {"frames": saved.state.frames, "filled": saved.state.filled}:
                return None
            return self._training(options).restored(saved.arrays, saved.state.step)
        splats, first = (Splats(**saved.arrays), first) if saved else self._warm_up(first, options)
        cache.add(first.number, first.views)
        size, max_splats, rng = (
            self._state.size,
            window_max_splats(self._store),
            np.random.default_rng([*self._seed, 6]),
        )
        tracker = TrajectoryTracker(splats, first.number, size, max_splats, self._context.backend, rng)
        for frame in others:
            tracker.step(frame)
            cache.add(frame.number, frame.views)
        self._update_state(**self._frames_read())
        model = self._training(options).initial_model(tracker, self._progress("fitting motion"))
        self._save_model(model)
        return model

    def _frames_read(self) -> dict[str, list[int]]:
        return {"frames": sorted(self._read), "filled": sorted(filter(self._read.get, self._read))}

    def _warm_up(self, frame: FrameData, options: WindowOptions) -> tuple[Splats, FrameData]:
        """Trains the canonical splats. The frame comes back with any corrections that were learned on it."""
        rng, refiner = np.random.default_rng([*self._seed, 7]), self._source.refiner_for(frame)
        callbacks = self._context.with_progress(self._progress("warming up"))
        splats = train_frame(frame, options.warm_up, self._context.backend, rng, callbacks, refiner)
        size = subject_size(frame.views, frame.points.positions)
        self._update_state(canonical=frame.number, size=size, thinnest=options.frame.thinnest(frame.views, size))
        frame = self._source.learn_corrections(frame, refiner)
        self._update_state(steps=options.warm_up.steps, corrections=self._source.corrections)
        self._windows.save(Checkpoint(self._state, vars(splats)))
        return splats, frame

    def _training(self, options: WindowOptions) -> WindowTraining:
        state = self._state
        return WindowTraining(options, state.filled, state.size, state.thinnest, self._context.backend, self._seed)

    def _finish_empty(self) -> WindowState | None:
        if not self._read:
            return None
        frames, nothing = sorted(self._read), Splats.empty(self._store.config.settings.sh_degree)
        state = WindowState(key=self._key, frames=frames)
        return self._windows.finish(self._planned, state, pack_window(frames, [], nothing))

    def _update_state(self, **changes: Any) -> None:
        self._state = self._state.model_copy(update=changes | {"seconds": time.perf_counter() - self._started})

    def _save_model(self, model: DeformingModel) -> None:
        self._update_state(step=model.steps_done)
        self._windows.save(Checkpoint(self._state, model.state()))

    def _progress(self, phase: str) -> Callable[[float], None]:
        start, end = _PHASES[phase]
        return lambda fraction: self._show(phase, start + fraction * (end - start))
