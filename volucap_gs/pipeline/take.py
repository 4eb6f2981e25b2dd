"""`take` and `train`: from images to a PLY sequence, a `.vgs` and a report."""

from dataclasses import dataclass
from pathlib import Path

from volucap_gs.calibration.preflight import preflight
from volucap_gs.core.errors import UserError
from volucap_gs.core.malloc import share_heaps
from volucap_gs.core.parallel import usable_cores
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.pipeline.live_preview import glimpsed
from volucap_gs.pipeline.modes import job_for
from volucap_gs.pipeline.run import open_run
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.report.run_page import StoredRun, publish_run_page
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Listener, Warned
from volucap_gs.runs.records import Plan, StoredSimilarity
from volucap_gs.runs.report import Report
from volucap_gs.scene.holdout import choose_holdout


@dataclass(frozen=True)
class Trained:
    folder: Path
    report: Report


def set_up(request: RunConfig) -> tuple[Dataset, Backend, Plan]:
    """All that can go wrong before a folder is made."""
    share_heaps()
    take, settings = request.take, request.settings
    if request.outputs.writes_models:
        load_pycolmap()
    dataset = Dataset.of(take, request.device)
    held_out = choose_holdout(dataset.cameras, dataset.stage.focus, settings.holdout)
    if len(held_out) > len(dataset.cameras) / 2:
        raise UserError(
            f"--holdout {settings.holdout} would leave too few of the {len(dataset.cameras)} cameras: lower it."
        )
    backend = open_backend(request.device, request.share.cores or usable_cores())
    plan = Plan(
        job="train",
        take=take.name,
        source=str(take.folder.resolve()),
        settings=settings.model_dump(mode="json"),
        gpu_schedule=backend.device.type != "cpu",
        held_out=held_out,
        fps=take.fps,
        audio=str(request.outputs.audio.resolve()) if request.outputs.audio else None,
        start_timecode=take.start_timecode,
        stage_from_calibration=StoredSimilarity.of(dataset.stage.from_calibration),
        sources=request.sources,
    )
    return dataset, backend, plan


def train_take(request: RunConfig, listener: Listener) -> Trained:
    dataset, backend, plan = set_up(request)
    with open_run(request, dataset, request.settings.mode, plan, listener) as run:
        if run.needs_check:
            run.follow(check := preflight(request, dataset, listener))
            for warning in check.warnings:
                listener(Warned(warning))
        job = job_for(run, glimpsed(backend, listener) if request.live else backend)
        job.work()
        report = job.report()
        if request.share.is_whole and run.folder.report_path.is_file() and run.folder.plan() == run.plan:
            publish_run_page(StoredRun(run.folder, report), run.dataset, backend, lambda text: listener(Warned(text)))
        return Trained(run.folder.path, report)
