"""Scores a reconstructed frame, before any crop, and fills in its record."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.frames import FrameData
from volucap_gs.metrics.flicker import FlickerSample, flicker, flicker_samples
from volucap_gs.metrics.scoring import QUARTER, mean_psnr, sample_views, score
from volucap_gs.pipeline.reconstructors.interface import Context, FrameResult
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.devices import open_backend
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.view import View
from volucap_gs.train.view_sampler import targets_of

SCORED_TRAINING_VIEWS, FLICKER_VIEWS = 8, 4


def scored_views(store: RunStore, frame: FrameData) -> list[View]:
    return frame.held_out if store.plan.scoring_cameras else sample_views(frame.views, SCORED_TRAINING_VIEWS)


def with_targets(store: RunStore, backend: Backend, frame: FrameData) -> FrameData:
    """Lays out the images that training and scoring will ask for, so that the device need not wait for that."""
    targets, seeing = targets_of(frame, backend), [view for view in frame.views if view.subject_pixels]
    scored = [view for view in scored_views(store, frame) if view.subject_pixels]
    for views, shrink in *((seeing, level) for level in targets.levels), (scored, 1), (scored, QUARTER):
        targets.prepare(views, shrink)
    return replace(frame, targets=targets)


def stored_psnr(store: RunStore, frame: FrameData) -> float:
    """Of the finished frame, against the images as they are now."""
    corrections = next((record.corrections for record in store.records.values() if record.corrections), {})
    backend = open_backend(store.config.device)
    splats = SplatTensors.of(store.read(frame.number).splats, backend.device)
    frame = frame.corrected(corrections)
    quality = score(splats, frame.held_out or sample_views(frame.views, SCORED_TRAINING_VIEWS), backend)
    return quality.psnr if quality else 0.0


class Evaluator:
    def __init__(self, context: Context) -> None:
        self._store, self._source, self._backend = context.store, context.source, context.backend
        names = [camera.name for camera in context.dataset.cameras]
        spread = names[:: max(1, len(names) // FLICKER_VIEWS)]
        self._flicker_cameras = (self._store.plan.scoring_cameras or spread)[:FLICKER_VIEWS]
        self._last_stills: dict[int, Mapping[str, FlickerSample]] = {}  # of one frame

    def evaluate(self, result: FrameResult) -> FrameRecord:
        store, backend, frame, splats = self._store, self._backend, result.frame, result.output.splats
        before = self._stills_of(result.neighbour)
        views, targets = scored_views(store, frame), targets_of(frame, backend)
        tensors = SplatTensors.of(splats, backend.device)
        quality = score(tensors, views, backend, targets) if len(splats) else None
        now = self._stills(frame, tensors, targets) if len(splats) else {}
        self._last_stills = {frame.number: now}
        scores = {
            "steps": result.steps,
            "train_seconds": round(result.seconds, 2),
            "device": backend.description,
            "psnr": round(quality.psnr, 3) if quality else None,
            "quarter_size_psnr": round(mean_psnr(tensors, views, backend, targets, QUARTER), 3) if quality else None,
            "ssim": round(quality.ssim, 4) if quality else None,
            "flicker": _rounded(flicker(now, before)),
            "corrections": self._source.corrections_to_store(frame.number),
        }
        return frame.record(store.fingerprint(frame.number)).model_copy(update=scores | vars(result.lineage))

    def _stills(
        self, frame: FrameData, splats: SplatTensors, targets: TargetCache | None = None
    ) -> Mapping[str, FlickerSample]:
        views = [view for view in (*frame.held_out, *frame.views) if view.camera.name in self._flicker_cameras]
        return flicker_samples(splats, views, self._backend, targets)

    def _stills_of(self, number: int | None) -> Mapping[str, FlickerSample]:
        """A frame that an earlier command finished is read again."""
        if number in self._last_stills:
            return self._last_stills[number]
        # Only tracked frames store what a crop cuts away. In the others, its absence would count as flicker.
        is_whole = self._store.config.settings.mode is Mode.TRACKED or not self._store.files.crop
        if number is not None and is_whole and len(splats := self._store.read(number).splats):
            with suppress(FrameError):  # its images have gone bad since: one flicker figure is lost
                return self._stills(self._source.load(number), SplatTensors.of(splats, self._backend.device))
        return {}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
