"""One run of a `bench`: trained as `take` would, timed, and scored."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from pydantic import BaseModel

from volucap_gs.config.settings import InputSettings, Settings
from volucap_gs.core.errors import FrameError
from volucap_gs.core.publish import atomic_write, temp_folder
from volucap_gs.dataset.views import correct_view
from volucap_gs.io.takes.folder import open_take
from volucap_gs.metrics.scoring import score
from volucap_gs.pipeline.take import train_take
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, Listener, Progressed
from volucap_gs.runs.records import VERSION
from volucap_gs.runs.report import Report
from volucap_gs.scene.view import View
from volucap_gs.sequences.opening import open_sequence
from volucap_gs.synthetic.generate import DemoOptions, write_take

_WARM_UP_TAKE = DemoOptions(long_side=128, frames=2, cameras=12)
_WARM_UP = {"steps": 20, "max_splats": 500, "holdout": 2, "crop": None}  # the low limit forces pruning


class _Timings(BaseModel):
    """Kept in the run's folder, so that a resumed bench has the times of the frames that it does not train."""

    version: int = VERSION
    seconds: dict[int, float] = {}  # by frame: from the previous frame's end, or the run's start
    peak_device_bytes: int | None = None


@dataclass(frozen=True)
class Measurement:
    folder: Path
    splats: int  # counts, times and sizes are per frame
    first_seconds: float
    later_seconds: float | None
    prepare_seconds: float
    train_seconds: float
    ply_bytes: int
    vgs_bytes: int
    peak_device_bytes: int | None
    psnr: float | None
    ssim: float | None

    def take_seconds(self, frames: int) -> float | None:
        """Extrapolated to a take of that length."""
        if self.later_seconds is None:
            return self.first_seconds if frames == 1 else None
        return self.first_seconds + (frames - 1) * self.later_seconds


def is_timed(config: RunConfig, frames: Sequence[int]) -> bool:
    return _timings(config.out_folder("")).seconds.keys() >= set(frames)


def warm_up(config: RunConfig, scratch: Path) -> None:
    """Kernels are compiled or loaded on first use, which must not count against the first combination."""
    with temp_folder(scratch) as folder:
        write_take(folder / "take", _WARM_UP_TAKE)
        training = config.settings.model_dump(exclude=set(InputSettings.model_fields))
        settings = Settings.model_validate(training | _WARM_UP)
        outputs = config.outputs.model_copy(update={"audio": None})
        small = RunConfig(open_take(folder / "take"), settings, outputs, folder / "out", device=config.device)
        train_take(small, lambda event: None)


def measure(
    config: RunConfig, eval_views: Mapping[int, list[View]], backend: Backend, listener: Listener
) -> Measurement:
    folder = config.out_folder("")
    timings, is_cuda = _timings(folder), backend.device.type == "cuda"
    if is_cuda:
        torch.cuda.reset_peak_memory_stats(backend.device)
    last = time.perf_counter()

    def on_event(event: Event) -> None:
        nonlocal last
        if isinstance(event, FrameFinished):
            began, last = last, time.perf_counter()
            timings.seconds[event.record.frame] = round(last - began, 2)
            if is_cuda:
                peak = torch.cuda.max_memory_allocated(backend.device)
                timings.peak_device_bytes = max(peak, timings.peak_device_bytes or 0)
            with atomic_write(folder / "timings.json", folder) as temp_file:
                temp_file.write_text(timings.model_dump_json(indent=2), encoding="utf-8")
        listener(event)

    report = train_take(config, on_event).report
    if report.failures:
        raise FrameError(f"frame {report.failures[0].frame}: {report.failures[0].reason}")
    listener(Progressed("scoring", 1))
    records = [record for record in report.frames if record.splats]  # empty frames would skew the means
    first, *later = (timings.seconds.get(each.frame, each.prepare_seconds + each.train_seconds) for each in records)
    psnr, ssim = _scores(folder, report, eval_views, backend)
    return Measurement(
        folder=folder,
        splats=round(fmean(record.splats for record in records)),
        first_seconds=first,
        later_seconds=fmean(later) if later else None,
        prepare_seconds=fmean(record.prepare_seconds for record in records),
        train_seconds=fmean(record.train_seconds for record in records),
        ply_bytes=report.totals.ply_bytes // len(records),
        vgs_bytes=(report.totals.vgs_bytes or 0) // len(records),
        peak_device_bytes=timings.peak_device_bytes,
        psnr=psnr,
        ssim=ssim,
    )


def _timings(folder: Path) -> _Timings:
    try:
        return _Timings.model_validate_json((folder / "timings.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return _Timings()


def _scores(
    folder: Path, report: Report, eval_views: Mapping[int, list[View]], backend: Backend
) -> tuple[float | None, float | None]:
    """With the run's own camera corrections, or else a held-out camera's gain and aim would count against it."""
    sequence, scores = open_sequence(folder), []
    for number, views in eval_views.items():
        splats = sequence.at(number).splats
        kept = (view for view in views if view.camera.name not in report.left_out)
        views = [correct_view(view, report.cameras) for view in kept]
        if len(splats) and (found := score(SplatTensors.of(splats, backend.device), views, backend)):
            scores.append(found)
    return (fmean(each.psnr for each in scores), fmean(each.ssim for each in scores)) if scores else (None, None)
