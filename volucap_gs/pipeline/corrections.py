"""A take's camera corrections: learned on its first frame, kept in that frame's record, and applied to every frame."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.corrections import corrected
from volucap_gs.dataset.frames import Frame
from volucap_gs.dataset.plates import uses_plates
from volucap_gs.imaging.correction import shift_px
from volucap_gs.pipeline.run import Run
from volucap_gs.runs.records import CameraCorrection, FrameRecord
from volucap_gs.train.camera_refiner import CameraRefiner


class Corrections:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._known: dict[str, CameraCorrection] = {}

    @property
    def known(self) -> dict[str, CameraCorrection]:
        """Stored ones hold as long as any frame does: a fixed mask keeps them, and a new calibration does not."""
        if not self._known:
            records = list(self._run.records.values())
            holders = sorted((each for each in records if each.corrections), key=self._stands, reverse=True)
            if holders and any(self._stands(each) for each in records if each.steps):
                self._known = holders[0].corrections
        return self._known

    def _stands(self, record: FrameRecord) -> bool:
        run, number = self._run, record.frame
        with_plates = uses_plates(run.request.take, run.request.settings)
        return number in run.request.take.shots and record.fingerprint == run.dataset.fingerprint(number, with_plates)

    def adopt(self, corrections: Mapping[str, CameraCorrection]) -> None:
        """From a checkpoint."""
        self._known = dict(corrections)

    def applied(self, frame: Frame) -> Frame:
        if frame.is_corrected or not (known := self.known):
            return frame
        views, held_out = (
            in_parallel(lambda view: corrected(view, known.get(view.camera.name)), each)
            for each in (frame.views, frame.held_out)
        )
        return replace(frame, views=views, held_out=held_out, is_corrected=True)

    def to_learn(self, frame: Frame) -> CameraRefiner | None:
        wanted = self._run.request.settings.correct_cameras and not self.known
        return CameraRefiner(frame.views, frame.held_out) if wanted else None

    def learn(self, frame: Frame, alignment: CameraRefiner | None) -> None:
        for view in (*frame.views, *frame.held_out):
            name, lens = view.camera.name, view.camera.lens
            if alignment and (found := alignment.corrections.get(name)):
                self._known[name] = CameraCorrection(
                    gains=found.gains.round(4).tolist(),
                    turn_degrees=(np.degrees(found.turn).round(5) + 0.0).tolist(),
                    shift_px=round(shift_px(lens, found.turn) * frame.lenses[name].fx / lens.fx, 2),
                )

    def to_store(self, number: int) -> dict[str, CameraCorrection]:
        """What this frame's record must hold: nothing, if another's does."""
        known = self.known
        is_held = any(each.corrections == known for each in self._run.records.values() if each.frame != number)
        return {} if is_held else known
