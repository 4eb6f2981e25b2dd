"""Reads a run's own finished frames back: from the PLY, or from the coded group once the PLY is gone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.pipeline.run import Run
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.run_sequence import RunSequence, frame_from_ply


class Finished(NamedTuple):
    frame: SplatFrame
    velocities: NDArray  # zero where they are not stored


class FinishedFrames:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._coded: RunSequence | None = None

    def read(self, number: int) -> Finished:
        run, record = self._run, self._run.records[number]
        if not run.folder.has_ply(record):
            self._coded = self._coded or RunSequence(run.folder.path, run.plan)
            frame = self._coded.at(number)
            return Finished(replace(frame, is_key=record.is_key), np.zeros_like(frame.splats.means))
        frame, velocities = frame_from_ply(run.folder, run.dataset.stage.from_calibration, record)
        splats = frame.splats.with_sh_degree(run.request.settings.sh_degree)
        splats = replace(splats, means=splats.means.astype(np.float32))
        return Finished(
            replace(frame, splats=splats), np.zeros_like(splats.means) if velocities is None else velocities
        )

    def groups_changed(self) -> None:
        self._coded = None
