"""`take` and `train`: from pictures to a PLY sequence, a `.vgs` and a report."""

from dataclasses import dataclass
from pathlib import Path

from volucap_gs.errors import UserError
from volucap_gs.formats.colmap import load_pycolmap
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.runs.records import Plan, StoredSimilarity
from volucap_gs.runs.report import Report
from volucap_gs.scene.holdout import choose_holdout
from volucap_gs.stages.calib_preflight import preflight
from volucap_gs.stages.events import Listener, Warned
from volucap_gs.stages.footage import Footage, usable_cores
from volucap_gs.stages.glimpses import glimpsed
from volucap_gs.stages.heap import share_heaps
from volucap_gs.stages.modes import job_for
from volucap_gs.stages.run import Request, open_run
from volucap_gs.stages.run_page import publish_run_page


@dataclass(frozen=True)
class Trained:
    folder: Path
    report: Report


def set_up(request: Request) -> tuple[Footage, Backend, Plan]:
    """All that can go wrong before a folder is made."""
    share_heaps()
    take, settings = request.take, request.settings
    if request.outputs.writes_models:
        load_pycolmap()
    footage = Footage.of(take, request.device)
    held_out = choose_holdout(footage.cameras, footage.stage.focus, settings.holdout)
    if len(held_out) > len(footage.cameras) / 2:
        raise UserError(
            f"--holdout {settings.holdout} would leave too few of the {len(footage.cameras)} cameras: lower it."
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
        stage_from_calibration=StoredSimilarity.of(footage.stage.from_calibration),
        sources=request.sources,
    )
    return footage, backend, plan


def train_take(request: Request, listener: Listener) -> Trained:
    footage, backend, plan = set_up(request)
    with open_run(request, footage, request.settings.mode, plan, listener) as run:
        if run.needs_check:
            run.follow(check := preflight(request, footage, listener))
            for warning in check.warnings:
                listener(Warned(warning))
        job = job_for(run, glimpsed(backend, listener) if request.live else backend)
        job.work()
        report = job.report()
        if request.share.is_whole:
            publish_run_page(run, report, backend)
        return Trained(run.folder.path, report)
