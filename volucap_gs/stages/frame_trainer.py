"""Trains, scores and stores the frames of a run. Importing this loads torch."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch

from volucap_gs.dynamic.flicker import Still, flicker, stills
from volucap_gs.dynamic.moment import Moment, TrackState
from volucap_gs.dynamic.tracker import Outcome, Tracker, token_of
from volucap_gs.errors import DeviceMemoryError
from volucap_gs.imaging import hull
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.runs.records import FrameRecord, Parent
from volucap_gs.runs.tracks import Track, write_track
from volucap_gs.scene.choices import Mode, PointSource
from volucap_gs.scene.splats import Splats
from volucap_gs.stages.finished_frames import FinishedFrames
from volucap_gs.stages.frames import Frame
from volucap_gs.stages.ply_output import PlyOutput
from volucap_gs.stages.run import Run
from volucap_gs.train.from_scratch import Recipe
from volucap_gs.train.schedule import STARTING_SHARE, automatic_steps
from volucap_gs.train.scoring import score, spread_sample

SCORED_TRAINING_VIEWS, FLICKER_VIEWS = 8, 4

Adjust = Callable[[Moment, Outcome], Outcome]


class FrameTrainer:
    def __init__(self, run: Run, backend: Backend, output: PlyOutput, finished: FinishedFrames) -> None:
        self._run, self._backend, self._output, self._finished = run, backend, output, finished
        self.is_tracking = run.request.settings.mode is Mode.TRACKED
        self._stills: dict[int, Mapping[str, Still]] = {}  # of the last frame alone

    def recipe(self, frame: Frame) -> Recipe:
        settings = self._run.request.settings
        return Recipe(
            steps=settings.steps or automatic_steps(frame.splats, self._run.plan.gpu_schedule),
            splats=frame.splats,
            exact_count=settings.fill_budget,
            strategy=settings.strategy,
            sh_degree=settings.sh_degree,
            ssim_weight=settings.ssim_weight,
            coarse_to_fine=settings.coarse_to_fine,
        )

    def recall(self, frame: Frame) -> None:
        """Looks at a frame that an earlier run finished, so that its neighbour's flicker can be measured."""
        self._flicker(frame, self._finished.read(frame.number).frame.splats, None)

    def make(
        self, frame: Frame, neighbour: int | None, on_progress: Callable[[float], None], adjust: Adjust | None = None
    ) -> FrameRecord:
        """`neighbour` is a finished frame, just before or after this one."""
        with self._within_memory(frame):
            return self._make(frame, neighbour, on_progress, adjust)

    def rehearse(self, frame: Frame, start: int | TrackState, on_progress: Callable[[float], None]) -> TrackState:
        """Tracks the frame from a finished one, or from an earlier rehearsal, and stores nothing."""
        with self._within_memory(frame):
            state = start if isinstance(start, TrackState) else self._state(self._run.records[start])
            return self._tracker(self._moment(frame, True), on_progress).make(state, False).state

    @contextmanager
    def _within_memory(self, frame: Frame) -> Iterator[None]:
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
        run, backend = self._run, self._backend
        started = time.perf_counter()
        parent = run.records[neighbour] if self.is_tracking and neighbour is not None else None
        is_key = parent is None or run.timeline.group_of(parent.frame) != run.timeline.group_of(frame.number)
        moment = self._moment(frame, parent is not None)
        outcome = self._tracker(moment, on_progress).make(self._state(parent) if parent else None, is_key)
        outcome = adjust(moment, outcome) if adjust else outcome
        seconds, splats = time.perf_counter() - started, outcome.state.splats
        judges = frame.held_out if run.plan.held_out else spread_sample(frame.views, SCORED_TRAINING_VIEWS)
        quality = score(SplatTensors.of(splats, backend.device), judges, backend) if len(splats) else None
        had_ply = frame.number in run.records and run.records[frame.number].keeps_ply
        record = FrameRecord(
            **frame.described(run.fingerprints[frame.number], frame.seconds),
            splats=len(splats),
            steps=outcome.steps,
            train_seconds=round(seconds, 2),
            device=backend.description,
            psnr=round(quality.psnr, 3) if quality else None,
            ssim=round(quality.ssim, 4) if quality else None,
            flicker=self._flicker(frame, splats, neighbour),
            ply=self._output.write(frame.number, splats),
            keeps_ply=run.request.outputs.ply or had_ply,
        )
        return self._with_track(record, outcome, parent) if self.is_tracking else record

    def _moment(self, frame: Frame, wants_hull: bool) -> Moment:
        shell = frame.points if frame.silhouettes else None
        if wants_hull and frame.silhouettes and self._run.request.settings.points is PointSource.SIFT:
            found = hull.surface_points(
                frame.silhouettes, self._run.footage.stage, round(STARTING_SHARE * frame.splats)
            )
            shell = hull.coloured(frame.silhouettes, *found)
        given = frame.number, frame.views, frame.points, frame.silhouettes, shell or None, frame.belongs
        return Moment(*given, self.recipe(frame), self._run.request.settings.max_splats)

    def _state(self, record: FrameRecord) -> TrackState:
        """Always from the files, so that a resumed run gives the same bytes as an unbroken one."""
        frame, velocities = self._finished.read(record.frame)
        assert frame.ids is not None
        return TrackState(record.frame, frame.splats, frame.ids, velocities, record.standard)

    def _with_track(self, record: FrameRecord, outcome: Outcome, parent: FrameRecord | None) -> FrameRecord:
        folder, state = self._run.folder, outcome.state
        with folder.publish(folder.track_path(record.frame)) as draft:
            write_track(draft, Track(state.ids, state.velocities))
        tracking = {
            "is_key": outcome.is_key,
            "parent": Parent(frame=parent.frame, token=parent.token) if parent and not outcome.from_scratch else None,
            "token": token_of(state.splats),
            "standard": state.standard,
            "births": outcome.births,
            "deaths": outcome.deaths,
            "extra_work": outcome.remarks,
            "track_bytes": folder.track_path(record.frame).stat().st_size,
        }
        return record.model_copy(update=tracking)

    def _flicker(self, frame: Frame, splats: Splats, neighbour: int | None) -> float | None:
        before = self._stills.get(neighbour, {}) if neighbour is not None else {}
        cameras = self._run.footage.cameras
        names = self._run.plan.held_out or [camera.name for camera in cameras[:: max(1, len(cameras) // FLICKER_VIEWS)]]
        views = [view for view in (*frame.held_out, *frame.views) if view.camera.name in names[:FLICKER_VIEWS]]
        now = stills(SplatTensors.of(splats, self._backend.device), views, self._backend) if len(splats) else {}
        self._stills = {frame.number: now}
        level = flicker(now, before)
        return None if level is None else round(level, 3)
