"""A run's frames, loaded ahead and with its camera corrections applied. Those are learned once, on its first frame."""

from collections.abc import Callable, Container, Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData, prefetch
from volucap_gs.dataset.levels import transient_exposures
from volucap_gs.dataset.views import Corrections
from volucap_gs.imaging.correction import shift_px
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.runs.store import RunStore
from volucap_gs.train.camera_refiner import CameraRefiner

_NOTABLE_GAIN = 0.04
Load = Callable[[int], FrameData]  # without corrections; it may be called on a thread
Prepare = Callable[[FrameData], FrameData]


class FrameSource:
    def __init__(self, store: RunStore, dataset: Dataset, load: Load, on_loaded: Callable[[FrameData], None]) -> None:
        """`on_loaded` sees each frame of `prefetch` before anything is written for it."""
        self._store, self._dataset, self._load_frame, self._on_loaded = store, dataset, load, on_loaded
        self._corrections: Corrections = {}

    def _load(self, number: int) -> FrameData:
        return_freed_memory()  # here, where training does not wait for it
        self._store.inputs.of(number)  # before loading, so that a file that changes meanwhile outdates the frame
        return self._load_frame(number)

    def load(self, number: int) -> FrameData:
        return self._load(number).corrected(self.corrections)

    def prefetch(
        self, numbers: Sequence[int], retried: Container[int] = (), prepare: Prepare = lambda frame: frame
    ) -> Generator[tuple[int, Callable[[], FrameData]]]:
        """Nothing loads ahead until past the `retried` frames, so that another crash points to one frame.

        Once the corrections are known, they and `prepare` are applied on the loading thread too.
        """
        is_corrected = not self._store.config.settings.correct_cameras or bool(self.corrections)

        def load(number: int) -> tuple[FrameData, bool]:
            frame, corrections = self._load(number), self._corrections
            return (prepare(frame.corrected(corrections)), True) if is_corrected or corrections else (frame, False)

        serial = max((index + 2 for index, number in enumerate(numbers) if number in retried), default=0)
        for number in numbers[:serial]:
            yield number, partial(self._receive, partial(load, number))
        with closing(prefetch(numbers[serial:], load)) as loading:
            for number, wait in loading:
                yield number, partial(self._receive, wait)

    def _receive(self, wait: Callable[[], tuple[FrameData, bool]]) -> FrameData:
        frame, is_corrected = wait()
        self._store.require_as_many_views(frame.number, len(frame.views))
        self._on_loaded(frame)
        return frame if is_corrected else frame.corrected(self.corrections)

    @property
    def corrections(self) -> Corrections:
        """Stored ones are valid as long as any frame is: a fixed mask keeps them, and a new calibration does not."""
        if not self._corrections:
            records, stands = list(self._store.records.values()), self._store.finished.stands
            holders = sorted((each for each in records if each.corrections), key=lambda each: not stands(each.frame))
            if holders and any(stands(each.frame) for each in records if each.steps):
                self._corrections = holders[0].corrections
        return self._corrections

    def restore_corrections(self, corrections: Corrections) -> None:
        """From a checkpoint, if no record holds any."""
        self._corrections = self.corrections or corrections

    def refiner_for(self, frame: FrameData) -> CameraRefiner | None:
        is_wanted = self._store.config.settings.correct_cameras and not self.corrections
        return CameraRefiner(frame.views, frame.held_out) if is_wanted else None

    def learn_corrections(self, frame: FrameData, refiner: CameraRefiner | None) -> FrameData:
        """Keeps what the refiner found on this frame, rounded as it is stored, and returns the frame corrected."""
        learned, views = {}, {view.camera.name: view for view in (*frame.views, *frame.held_out)}
        for name, view in views.items():
            lens = view.camera.lens
            if refiner and (found := refiner.corrections.get(name)):
                learned[name] = CameraCorrection(
                    gains=found.gains.round(4).tolist(),
                    turn_degrees=(np.degrees(found.rotation).round(5) + 0.0).tolist(),
                    shift_px=round(shift_px(lens, found.rotation) * frame.cameras[name].lens.fx / lens.fx, 2),
                )
        # A gain serves the whole take, so it must not come from an exposure or a lamp that was off in this frame.
        unequal = [name for name, each in learned.items() if np.abs(np.log(each.gains)).max() > _NOTABLE_GAIN]
        transient = transient_exposures(self._dataset, frame.number, views, unequal)
        lasting = learned | {name: learned[name].model_copy(update={"gains": (1.0, 1.0, 1.0)}) for name in transient}
        self._corrections = lasting or self._corrections
        return frame.corrected(learned)

    def corrections_to_store(self, number: int) -> Corrections:
        """What this frame's record must hold: nothing, if another's does."""
        others = (record for record in self._store.records.values() if record.frame != number)
        corrections = self.corrections
        return {} if any(record.corrections == corrections for record in others) else corrections
