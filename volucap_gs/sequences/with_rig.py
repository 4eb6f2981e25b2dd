"""A sequence to look at, with the rig and photographs of its take where those are still to be found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.views import Corrections, ViewLoader
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import Plan
from volucap_gs.runs.sequence import plan_of
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.view import View
from volucap_gs.scene.viewpoint import Extent
from volucap_gs.sequences.run_dataset import open_run_dataset


def extent_of(sequence: SplatSequence, moments: Sequence[float], count: int) -> Extent:
    """From `count` of these moments, spread evenly."""
    return Extent(sequence.at(moment).splats for moment in sample_evenly(moments, count))


@dataclass(frozen=True, eq=False)
class SequenceWithRig:
    sequence: SplatSequence
    source: Path

    @cached_property
    def _run(self) -> tuple[Path, Plan] | None:
        """The run that the source is, or lies in. Another take's file may lie there too, on another stage."""
        path, facts = absolute(self.source), self.sequence.facts
        for folder in (path, *path.parents[:2]):
            if (plan := plan_of(folder)) and plan.take == facts.name and plan.stage_from_calibration:
                probes, stored = np.eye(4, 3), plan.stage_from_calibration.loaded()
                if np.allclose(stored.apply(probes), facts.stage_from_calibration.apply(probes)):
                    return folder, plan
        return None

    @cached_property
    def dataset(self) -> Dataset | None:
        return open_run_dataset(self._run[0]) if self._run else None

    @property
    def take_folder(self) -> Path | None:
        return Path(self._run[1].source) if self._run else None

    @property
    def held_out(self) -> list[str]:
        return self._run[1].held_out if self._run else []

    @cached_property
    def _corrections(self) -> Corrections:
        records = RunFolder(self._run[0], self._run[1].take).records().values() if self._run else ()
        return next((record.corrections for record in records if record.corrections), {})

    @property
    def cameras(self) -> dict[str, Camera]:
        """Pinholes on the stage, by name, aimed as the run found them to be."""
        pinholes = {}
        for camera in self.dataset.cameras if self.dataset else ():
            pinhole, correction = camera.with_lens(camera.lens.without_distortion()), self._corrections.get(camera.name)
            pinholes[camera.name] = correction.loaded().aimed(pinhole) if correction else pinhole
        return pinholes

    @property
    def why_no_cameras(self) -> str:
        if self.take_folder is None:
            return "only a run's folder knows its take"
        return f"the take is no longer readable at {self.take_folder}"

    def photograph(self, name: str, frame: int, long_side: int) -> View:
        """Undistorted, corrected, and cut down to the subject if it has a mask."""
        dataset = self.dataset
        if dataset is None or frame not in dataset.take.shots:
            raise UserError(f"The take has no photographs of frame {frame}.")
        loader = ViewLoader(dataset, long_side, self._corrections)
        cameras = [camera for camera in dataset.model_of(frame)[0] if camera.name == name]
        loaded = loader.load(frame, cameras)
        if name in loaded.views and not loaded.views[name].matte.size:  # an empty mask: show the whole image
            loaded = loader.load(frame, cameras, mattes={})
        if name not in loaded.views:
            raise UserError(loaded.faults[0] if loaded.faults else f"{name} has no pose in frame {frame}.")
        return loaded.views[name]
