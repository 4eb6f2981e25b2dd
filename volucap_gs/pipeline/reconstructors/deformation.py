"""`--mode 4dgs`: trains a deformation model window by window, and samples the frames from the windows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, pairwise

from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text
from volucap_gs.dataset.frames import FrameData
from volucap_gs.deformation.blend import Blend
from volucap_gs.deformation.model_file import write_model
from volucap_gs.deformation.window import Window
from volucap_gs.deformation.window_store import WindowState, WindowStore, digest
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.reconstructors.interface import (
    Context,
    Estimate,
    FrameResult,
    Lineage,
    Reconstructor,
    disk_needed,
)
from volucap_gs.pipeline.reconstructors.window_plan import (
    planned_windows,
    window_bytes,
    window_lines,
    window_max_splats,
    window_options,
)
from volucap_gs.pipeline.reconstructors.window_trainer import WindowTrainer
from volucap_gs.runs.events import FrameStarted
from volucap_gs.runs.frame_files import FrameSplats
from volucap_gs.runs.frame_plan import FramePlan
from volucap_gs.runs.groups import run_facts

_TRAINING_FRACTION = 0.9  # of a window's time; the rest goes on writing its frames
_POOR_FIT_DB = 3.0  # under the window's best frame


class Deformation(Reconstructor):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._files, self._windows = WindowStore(self.store), planned_windows(self.store)
        max_splats = window_max_splats(self.store)
        self._keys = [self._files.key(frames, max_splats) for frames in self._windows]
        self._states = [self._stored_state(*each) for each in zip(self._windows, self._keys, strict=True)]
        self._require_footage()
        self.source.restore_corrections(next((state.corrections for state in self._states if state), {}))

    def _states_with(self, number: int) -> list[WindowState]:
        """The finished windows that were trained on this frame."""
        return [state for state in self._states if state and number in state.frames]

    def _token(self, number: int) -> str:
        return digest(" ".join(state.token for state in self._states_with(number)).encode())

    def _stored_state(self, frames: Sequence[int], key: str) -> WindowState | None:
        if self.store.must_clear:
            return None
        return self._files.finished(frames, key) or self._files.recovered(frames, key)

    def _require_footage(self) -> None:
        """A window is trained whole, so none of its finished frames may lack input."""
        finished = self.store.finished
        for frames, state in zip(self._windows, self._states, strict=True):
            gone = [number for number in frames if not finished.has_footage(number)]
            if gone and not state and not all(map(self.stands, frames)):
                raise UserError(
                    f"Frames {frames_text(frames)} would be trained together, but frames {frames_text(gone)} lack "
                    "some of their input: restore it, or choose another --out."
                )

    def stands(self, number: int) -> bool:
        if not self.store.finished.may_make(number):
            return super().stands(number)
        is_trained = len(self._states_with(number)) == sum(number in frames for frames in self._windows)
        return is_trained and super().stands(number) and self.store.records[number].token == self._token(number)

    def _is_finished(self, number: int) -> bool:
        return self.stands(number) and not self.store.needs_ply(number)

    def estimate(self, frame: FrameData, to_do: Sequence[int]) -> Estimate:
        store = self.store
        options = window_options(store, self.context.train_options(frame), max(map(len, self._windows)))
        size = sum(map(len, self._windows)) / len(store.frames) * disk_needed(store, to_do, frame)
        size += window_bytes(store, frame, bytes_per_splat(options.frame.sh_degree))
        return Estimate(window_lines(store, options), size)

    def run(self, plan: FramePlan) -> Generator[FrameResult]:
        has_work = [not set(plan.to_do).isdisjoint(frames) for frames in self._windows]
        for index, frames in enumerate(self._windows):
            if all(map(self._is_finished, frames)):
                continue
            self.log.send(FrameStarted(frames[0]))
            cost = has_work[index] / max(1, sum(has_work))
            if not self._is_trained(index):
                self._files.save_recovered()
                self._states[index] = None
                show = partial(self._show, frames, _TRAINING_FRACTION * cost)
                with self.log.catch_failure(*frames):
                    self._states[index] = WindowTrainer(self.context, frames, self._keys[index], show).train()
            yield from self._sample(frames, set(chain(*self._windows[index + 1 :])), cost)
            self.log.fraction_done += cost
        self._warn_of_weak_frames()

    def publish(self) -> None:
        store, (planned, trained) = self.store, self._trained()
        # A window that failed to train again is still in the earlier model.
        is_behind = any(
            not state and store.records.keys() & frames
            for frames, state in zip(self._windows, self._states, strict=True)
        )
        if trained and not (is_behind and store.folder.deformation_path.is_file()):
            facts, blobs = run_facts(store.plan, trained[0][0]), map(self._files.read, planned)
            self._files.save_recovered()
            with store.folder.publish_result(store.folder.deformation_path) as temp:
                write_model(temp, facts, store.config.settings.sh_degree, trained, blobs)
            self._files.keep_only(self._windows)

    def _show(self, frames: Sequence[int], cost: float, doing: str, fraction: float) -> None:
        self.log.progress(f"{doing}, frames {frames[0]}-{frames[-1]}", cost * fraction)

    def _is_trained(self, index: int) -> bool:
        """A window that lacked some frame is trained again once that frame can be read."""
        if (state := self._states[index]) is None:
            return False
        for number in sorted({*self._windows[index]} - {*state.frames}):
            with self.log.catch_failure(number):
                self.source.load(number)
                return False
        return True

    def _trained(self) -> tuple[list[list[int]], list[list[int]]]:
        """The finished windows: the frames planned for each, and those that it was trained on."""
        pairs = [(planned, state.frames) for planned, state in zip(self._windows, self._states, strict=True) if state]
        return [planned for planned, _ in pairs], [frames for _, frames in pairs]

    def _sample(self, window: Sequence[int], later: set[int], cost: float) -> Iterator[FrameResult]:
        """The window's frames that no `later` window covers."""
        left_out = later | self.log.failures.keys()
        numbers = [n for n in window if n not in left_out and self._states_with(n) and not self._is_finished(n)]
        planned, trained = self._trained()
        blend = Blend(trained, lambda index: Window.unpacked(self._files.read(planned[index])))
        with closing(self.source.prefetch(numbers)) as frames:
            for done, (number, wait) in enumerate(frames):
                self._show(window, cost, "writing", _TRAINING_FRACTION + (1 - _TRAINING_FRACTION) * done / len(numbers))
                with self.log.catch_failure(number):
                    yield self._result(wait(), blend, later.union(numbers[done + 1 :]))

    def _result(self, frame: FrameData, blend: Blend, pending: set[int]) -> FrameResult:
        """A window's time is divided among its frames."""
        number, states, sample = frame.number, self._states_with(frame.number), blend.at(frame.number, whole=True)
        before = max((each for each in self.store.records if each < number), default=None)
        return FrameResult(
            frame,
            FrameSplats(sample.splats, sample.ids),
            steps=max(state.steps for state in states),
            seconds=sum(state.seconds / len(state.frames) for state in states),
            neighbour=before if before is not None and self.store.timeline.are_near(before, number) else None,
            pending=pending,
            lineage=Lineage(is_key=sample.is_key, token=self._token(number)),
        )

    def _warn_of_weak_frames(self) -> None:
        weak, records = set[int](), self.store.records
        for frames in self._trained()[1]:
            scores = {n: psnr for n in frames if n in records and (psnr := records[n].psnr) is not None}
            weak |= {number for number, psnr in scores.items() if psnr < max(scores.values()) - _POOR_FIT_DB}
        if weak:
            self.log.warn(
                f"Frames {frames_text(sorted(weak))} fit over {_POOR_FIT_DB:g} dB worse than the best of their window, "
                "so something may be blurred or missing there: try a shorter --window, or --mode tracked."
            )
        for earlier, later in pairwise(self._windows):
            if earlier[-1] < later[0]:
                self.log.warn(
                    f"Frames {earlier[-1]} and {later[0]} are too far apart for the model to move between them."
                )
