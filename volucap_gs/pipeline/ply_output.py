"""Writes a run's PLY files in the axes that were asked for, and reads them back onto the stage."""

from pathlib import Path

import numpy as np

from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.io.splats.ply import read_ply, write_ply
from volucap_gs.pipeline.run import Run
from volucap_gs.runs.records import FrameRecord, PlyRecord, StoredSimilarity
from volucap_gs.scene.splats import Splats

_POSITION_TOLERANCE = 2e-5  # of the cameras' distance: a tenth of a 4K pixel


class PlyOutput:
    def __init__(self, run: Run) -> None:
        self._run = run
        outputs, stage = run.request.outputs, run.dataset.stage
        self.axes = outputs.axes
        self.sh_degree = MAX_DEGREE if outputs.pad_sh else run.request.settings.sh_degree
        self._from_stage = stage.export_from_stage(self.axes)
        float_step = np.abs(self._from_stage.apply(stage.focus)).max() * np.finfo(np.float32).eps
        self.needs_doubles = bool(float_step > _POSITION_TOLERANCE * stage.radius * self._from_stage.scale)

    def _written(self, path: Path, splats: Splats) -> PlyRecord:
        write_ply(path, splats.moved(self._from_stage).with_sh_degree(self.sh_degree), self.needs_doubles)
        from_calibration = StoredSimilarity.of(self._from_stage @ self._run.dataset.stage.from_calibration)
        size = path.stat().st_size
        return PlyRecord(axes=self.axes, sh_degree=self.sh_degree, from_calibration=from_calibration, bytes=size)

    def write(self, frame: int, splats: Splats) -> PlyRecord:
        """The frame counts as unfinished from here until its record is written."""
        folder = self._run.folder
        with folder.publish(folder.ply_path(frame)) as draft:
            ply = self._written(draft, splats)
            folder.reopen(frame)
        return ply

    def read(self, record: FrameRecord) -> Splats:
        assert record.ply
        stage_from_ply = self._run.dataset.stage.from_calibration @ record.ply.from_calibration.loaded().inverse()
        splats = read_ply(self._run.folder.ply_path(record.frame))
        return splats.with_sh_degree(self._run.request.settings.sh_degree).moved(stage_from_ply)

    def in_other_form(self) -> list[FrameRecord]:
        """Finished frames in other axes or padding, whatever range was asked for: a folder must play as one."""
        records = filter(self._run.folder.has_ply, self._run.records.values())
        return [
            each for each in records if each.ply and (each.ply.axes, each.ply.sh_degree) != (self.axes, self.sh_degree)
        ]

    def convert(self, record: FrameRecord) -> None:
        """The frame stays finished, wherever this is stopped."""
        assert record.ply
        folder, form = self._run.folder, {"axes": self.axes, "sh_degree": self.sh_degree}
        with folder.publish(folder.rewritten_path(record.frame, record.ply.model_copy(update=form))) as draft:
            record = record.model_copy(update={"ply": self._written(draft, self.read(record))})
        self._run.amend(record)
        folder.settle(record)
