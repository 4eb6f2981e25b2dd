"""The 4dgs job: it trains a take window by window, and samples its frames from the windows."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, pairwise

import numpy as np

from volucap_gs.core.errors import FrameError
from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.core.parsing import frames_text
from volucap_gs.dataset.frames import Frame, prefetched
from volucap_gs.deformation.blend import Blend
from volucap_gs.deformation.checkpoint import WindowState
from volucap_gs.deformation.model_file import write_model
from volucap_gs.deformation.window import Window
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.frame_trainer import FrameTrainer
from volucap_gs.pipeline.job import Job
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.training_plan import disk_needed
from volucap_gs.pipeline.window_plan import planned_windows, window_bytes, window_ceiling, window_lines, window_recipe
from volucap_gs.pipeline.window_store import WindowStore, token_of
from volucap_gs.pipeline.window_trainer import Tools, WindowTrainer
from volucap_gs.render.backend import Backend
from volucap_gs.runs.events import Progressed
from volucap_gs.runs.groups import run_facts
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.tracks import Track, write_track
from volucap_gs.scene.splat_frame import SplatFrame

_TRAINING_SHARE = 0.9  # of a window's time; the rest goes on writing its frames
_POOR_FIT = 3.0  # dB under the window's best frame


class WindowJob(Job):
    def __init__(self, run: Run, backend: Backend) -> None:
        run.include(run.records.keys() & set(run.request.take.frames))  # one model shows all that the folder holds
        self._store, self._windows, ceiling = WindowStore(run), planned_windows(run), window_ceiling(run)
        self._keys = [self._store.key(frames, ceiling) for frames in self._windows]
        is_doomed = run.folder.has_results() and not run.records  # --overwrite is about to clear the folder
        self._standings = [
            None if is_doomed else self._store.finished(*each) for each in zip(self._windows, self._keys, strict=True)
        ]
        super().__init__(run, backend)
        self._frames = FrameTrainer(run, backend, self._output, self._finished)
        if not self._frames.corrections.known:
            self._frames.corrections.adopt(next((each.corrections for each in self._standings if each), {}))
        self._last: int | None = None  # the frame that was written last

    def _holders(self, number: int) -> list[WindowState]:
        """The finished windows that were trained on this frame."""
        return [standing for standing in self._standings if standing and number in standing.frames]

    def _token(self, number: int) -> str:
        return token_of(" ".join(standing.token for standing in self._holders(number)).encode())

    def _is_finished(self, number: int) -> bool:
        is_trained = len(self._holders(number)) == sum(number in frames for frames in self._windows)
        return is_trained and super()._is_finished(number) and self._run.records[number].token == self._token(number)

    def _foresee(self, frame: Frame) -> tuple[dict[str, str], float]:
        run = self._run
        recipe = window_recipe(run, self._frames.recipe(frame), max(map(len, self._windows)))
        overlap = sum(map(len, self._windows)) / len(run.frames)
        size = overlap * disk_needed(run, self._to_do, frame, self._output.sh_degree)
        return window_lines(run, recipe), size + window_bytes(run, frame, bytes_per_splat(recipe.frame.sh_degree))

    def _make_frames(self) -> None:
        run, to_do = self._run, set(self._to_do)
        costs = [not to_do.isdisjoint(frames) for frames in self._windows]
        for index, frames in enumerate(self._windows):
            if all(map(self._is_finished, frames)):
                continue
            later, cost = set(chain(*self._windows[index + 1 :])), costs[index] / max(1, sum(costs))
            run.request.share.reaching(frames[0])
            show = partial(self._show, frames, cost)
            if not self._is_trained(index):
                self._train(index, partial(self._show, frames, _TRAINING_SHARE * cost))
            self._write([number for number in frames if number not in later], show)
            self._share_done += cost
            self._write_report()
            if self._has_begun:
                self._delivery.close_groups(later)
        self._publish_model()
        self._warn_of_weak_frames()

    def _show(self, frames: Sequence[int], cost: float, doing: str, share: float) -> None:
        self._run.tell(Progressed(f"{doing}, frames {frames[0]}-{frames[-1]}", self._share_done + cost * share))

    def _is_trained(self, index: int) -> bool:
        """A window that went without some frame is trained again once that frame can be read."""
        if (standing := self._standings[index]) is None:
            return False
        for number in sorted({*self._windows[index]} - {*standing.frames}):
            try:
                self._load(number)
                return False
            except FrameError as error:
                self._fail(number, error)
        return True

    def _fail(self, number: int, error: FrameError) -> None:
        if number not in self._run.failures:
            self._run.fail(number, error)

    def _train(self, index: int, show: Callable[[str, float], None]) -> None:
        tools = Tools(self._run, self._backend, self._frames, self._store, self._load, self._before, self._fail)
        self._standings[index] = None
        try:
            self._standings[index] = WindowTrainer(tools, self._windows[index], self._keys[index], show).train()
        except FrameError as error:
            for number in self._windows[index]:
                self._fail(number, error)

    def _trained(self) -> tuple[list[list[int]], list[list[int]]]:
        """The finished windows: the frames planned for each, and those that it was trained on."""
        pairs = [(planned, each.frames) for planned, each in zip(self._windows, self._standings, strict=True) if each]
        return [planned for planned, _ in pairs], [frames for _, frames in pairs]

    def _write(self, numbers: Sequence[int], show: Callable[[str, float], None]) -> None:
        numbers = [n for n in numbers if self._holders(n) and n not in self._run.failures and not self._is_finished(n)]
        planned, trained = self._trained()
        blend = Blend(trained, lambda index: Window.unpacked(self._store.read(planned[index])))
        with closing(prefetched(numbers, self._load)) as frames:
            for done, (number, loaded) in enumerate(frames):
                show("writing", _TRAINING_SHARE + (1 - _TRAINING_SHARE) * done / len(numbers))
                try:
                    self._before(frame := loaded())
                    with self._frames.within_memory(frame):
                        self._finish(frame, self._record(frame, blend.at(number, whole=True)))
                except FrameError as error:
                    self._fail(number, error)
                return_freed_memory()

    def _record(self, frame: Frame, sample: SplatFrame) -> FrameRecord:
        """A window's time is shared out among its frames."""
        run, number, holders = self._run, frame.number, self._holders(frame.number)
        seconds, steps = sum(each.seconds / len(each.frames) for each in holders), max(each.steps for each in holders)
        record = self._frames.stored(frame, sample.splats, steps, seconds, self._neighbour(number))
        assert sample.ids is not None
        ids = sample.ids[crop(sample.splats)] if (crop := self._frames.crop) else sample.ids
        with run.folder.publish(run.folder.track_path(number)) as draft:
            write_track(draft, Track(ids, np.zeros((len(ids), 3))))
        self._last, size = number, run.folder.track_path(number).stat().st_size
        return record.model_copy(update={"is_key": sample.is_key, "token": self._token(number), "track_bytes": size})

    def _neighbour(self, number: int) -> int | None:
        """The frame before, ready for flicker to be measured against it."""
        run = self._run
        before = max((each for each in run.records if each < number), default=None)
        if before is None or not run.timeline.are_near(before, number):
            return None
        if before != self._last:
            with suppress(FrameError):
                self._frames.recall(self._load(before))
        return before

    def _publish_model(self) -> None:
        run, (planned, trained) = self._run, self._trained()
        if not trained or (not self._to_do and run.folder.deformation_path.is_file()):
            return
        facts, blobs = run_facts(run.plan, trained[0][0]), map(self._store.read, planned)
        with run.folder.publish(run.folder.deformation_path) as draft:
            write_model(draft, facts, run.request.settings.sh_degree, trained, blobs)
        self._store.keep_only(self._windows)

    def _warn_of_weak_frames(self) -> None:
        weak, records = set[int](), self._run.records
        for frames in self._trained()[1]:
            scores = {n: psnr for n in frames if n in records and (psnr := records[n].psnr) is not None}
            weak |= {number for number, psnr in scores.items() if psnr < max(scores.values()) - _POOR_FIT}
        if weak:
            self._warn(
                f"Frames {frames_text(sorted(weak))} fit over {_POOR_FIT:g} dB worse than the best of their window, so "
                "something may be blurred or missing there: try a shorter --window, or --mode tracked."
            )
        for earlier, later in pairwise(self._windows):
            if earlier[-1] < later[0]:
                self._warn(f"Frames {earlier[-1]} and {later[0]} are too far apart for the model to move between them.")
