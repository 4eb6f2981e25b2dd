"""Trains, scores and stores the frames of a run. Importing this loads torch."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from volucap_gs.config.budget import STARTING_SHARE, automatic_steps
from volucap_gs.config.crop import crop_of
from volucap_gs.core.choices import MaskSource, Mode, PointSource
from volucap_gs.core.errors import DeviceMemoryError
from volucap_gs.dataset.frames import Frame
from volucap_gs.dataset.mask_sources import chosen_source
from volucap_gs.imaging import hull_surface
from volucap_gs.metrics.flicker import Still, flicker, stills
from volucap_gs.metrics.scoring import quarter_size_psnr, score, spread_sample
from volucap_gs.pipeline.corrections import Corrections
from volucap_gs.pipeline.finished_frames import FinishedFrames
from volucap_gs.pipeline.ply_output import PlyOutput
from volucap_gs.pipeline.run import Run
from volucap_gs.pipeline.track_store import TrackStore
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.runs.records import FrameRecord
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.moment import Moment, TrackState
from volucap_gs.tracking.tracker import Outcome, Tracker
from volucap_gs.train.from_scratch import TrainOptions

SCORED_TRAINING_VIEWS, FLICKER_VIEWS = 8, 4

Adjust = Callable[[Moment, Outcome], Outcome]


class FrameTrainer:
    def __init__(self, run: Run, backend: Backend, output: PlyOutput, finished: FinishedFrames) -> None:
        self._run, self._backend, self._output, self._finished = run, backend, output, finished
        self.is_tracking = run.request.settings.mode is Mode.TRACKED
        self.corrections = Corrections(run)
        settings, dataset = run.request.settings, run.dataset
        is_masked = chosen_source(dataset.take, settings.masks) is not MaskSource.NONE
        self.crop = crop_of(settings.crop, dataset.stage, dataset.stage_cameras, is_masked)
        self._tracks = TrackStore(run.folder, finished, self.crop)
        self._stills: dict[int, Mapping[str, Still]] = {}  # of the last frame alone

    def recipe(self, frame: Frame) -> TrainOptions:
        settings = self._run.request.settings
        return TrainOptions(
            steps=settings.steps or automatic_steps(frame.splats, self._run.plan.gpu_schedule),
            splats=frame.splats,
            exact_count=settings.fill_budget,
            strategy=settings.strategy,
            sh_degree=settings.sh_degree,
            ssim_weight=settings.ssim_weight,
            coarse_to_fine=settings.coarse_to_fine,
            as_published=settings.as_published,
            on_gpu=self._run.plan.gpu_schedule,
        )

    def recall(self, frame: Frame) -> None:
        """Looks at a frame that an earlier run finished, so that its neighbour's flicker can be measured."""
        record = self._run.records[frame.number]
        splats = (self._tracks.state(record) if self.is_tracking else self._finished.read(frame.number).frame).splats
        if self.is_tracking or not self.crop:  # what was cut is not kept then, and would count as flicker
            self._flicker(self.corrections.applied(frame), splats, None)

    def make(
        self, frame: Frame, neighbour: int | None, on_progress: Callable[[float], None], adjust: Adjust | None = None
    ) -> FrameRecord:
        """`neighbour` is a finished frame, just before or after this one."""
        with self.within_memory(frame):
            return self._make(frame, neighbour, on_progress, adjust)

    def rehearse(self, frame: Frame, start: int | TrackState, on_progress: Callable[[float], None]) -> TrackState:
        """Tracks the frame from a finished one, or from an earlier rehearsal, and stores nothing."""
        with self.within_memory(frame):
            state = start if isinstance(start, TrackState) else self._tracks.state(self._run.records[start])
            return self._tracker(self.moment(frame, True), on_progress).make(state, False).state

    @contextmanager
    def within_memory(self, frame: Frame) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError:
            raise DeviceMemoryError(
                f"{self._backend.description} ran out of memory on frame {frame.number}: "
                "close other programs that use it, or lower --max-splats or --res."
            ) from None

    def _tracker(self, moment: Moment, on_progress: Callable[[float], None]) -> Tracker:
        rng = np.random.default_rng([self._run.request.settings.seed, moment.number])
        return Tracker(moment, self._backend, rng, on_progress)

    def _make(
        self, frame: Frame, neighbour: int | None, on_progress: Callable[[float], None], adjust: Adjust | None
    ) -> FrameRecord:
        run, started, frame = self._run, time.perf_counter(), self.corrections.applied(frame)
        parent = run.records[neighbour] if self.is_tracking and neighbour is not None else None
        is_key = parent is None or run.timeline.group_of(parent.frame) != run.timeline.group_of(frame.number)
        moment = self.moment(frame, parent is not None)
        outcome = self._tracker(moment, on_progress).make(self._tracks.state(parent) if parent else None, is_key)
        outcome = adjust(moment, outcome) if adjust else outcome
        self.corrections.learn(frame, moment.alignment)
        record = self.stored(frame, outcome.state.splats, outcome.steps, time.perf_counter() - started, neighbour)
        return self._tracks.kept(record, outcome, parent) if self.is_tracking else record

    def stored(self, frame: Frame, splats: Splats, steps: int, seconds: float, neighbour: int | None) -> FrameRecord:
        """Scores all the splats, and writes the PLY of those that the crop keeps."""
        run, backend, frame = self._run, self._backend, self.corrections.applied(frame)
        judges = frame.held_out if run.plan.scoring_cameras else spread_sample(frame.views, SCORED_TRAINING_VIEWS)
        tensors = SplatTensors.of(splats, backend.device)
        quality = score(tensors, judges, backend) if len(splats) else None
        seen_small = quarter_size_psnr(tensors, judges, backend) if quality else None
        kept = splats.rows(self.crop(splats)) if self.crop else splats
        if len(splats) and not len(kept):
            frame = replace(frame, warnings=[*frame.warnings, "--crop leaves nothing: it is in metres, with Y up."])
        had_ply = frame.number in run.records and run.records[frame.number].keeps_ply
        return FrameRecord(
            **frame.described(run.fingerprints[frame.number], frame.seconds),
            splats=len(kept),
            steps=steps,
            train_seconds=round(seconds, 2),
            device=backend.description,
            psnr=round(quality.psnr, 3) if quality else None,
            quarter_size_psnr=None if seen_small is None else round(seen_small, 3),
            ssim=round(quality.ssim, 4) if quality else None,
            flicker=self._flicker(frame, splats, neighbour),
            corrections=self.corrections.to_store(frame.number),
            ply=self._output.write(frame.number, kept),
            keeps_ply=run.request.outputs.ply or had_ply,
        )

    def moment(self, frame: Frame, is_followed: bool) -> Moment:
        """A frame that is not followed from another learns the take's corrections, if it has none yet."""
        settings, frame = self._run.request.settings, self.corrections.applied(frame)
        shell = frame.points if frame.silhouettes else None
        if is_followed and frame.silhouettes and settings.points is PointSource.SIFT:
            found = hull_surface.surface_points(
                frame.silhouettes, self._run.dataset.stage, round(STARTING_SHARE * frame.splats)
            )
            shell = hull_surface.coloured(frame.silhouettes, *found)
        given = frame.number, frame.views, frame.points, frame.silhouettes, shell or None, frame.belongs
        alignment = None if is_followed else self.corrections.to_learn(frame)
        return Moment(*given, self.recipe(frame), settings.max_splats, frame.hair_seeds, alignment)

    def _flicker(self, frame: Frame, splats: Splats, neighbour: int | None) -> float | None:
        before = self._stills.get(neighbour, {}) if neighbour is not None else {}
        cameras = self._run.dataset.cameras
        spread = cameras[:: max(1, len(cameras) // FLICKER_VIEWS)]
        names = self._run.plan.scoring_cameras or [camera.name for camera in spread]
        views = [view for view in (*frame.held_out, *frame.views) if view.camera.name in names[:FLICKER_VIEWS]]
        now = stills(SplatTensors.of(splats, self._backend.device), views, self._backend) if len(splats) else {}
        self._stills = {frame.number: now}
        level = flicker(now, before)
        return None if level is None else round(level, 3)
