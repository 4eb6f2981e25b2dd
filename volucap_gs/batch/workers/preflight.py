"""A worker checks a take, sizes it up, and times its own device on it. No run folder is written to."""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs.batch.workers.channel import JobChannel
from volucap_gs.batch.workers.results import Preflight, TimingProbe
from volucap_gs.calibration.preflight import preflight
from volucap_gs.config.budget import automatic_steps
from volucap_gs.config.settings import Outputs
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.parsing import frames_text
from volucap_gs.core.publish import published
from volucap_gs.core.sampling import spread
from volucap_gs.dataset.frames import Frame, load_frame
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.colmap_output import has_model
from volucap_gs.pipeline.modes import job_for
from volucap_gs.pipeline.run import Run, open_run
from volucap_gs.pipeline.take import set_up
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, Progressed
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import CalibrationCheck, read_stored
from volucap_gs.runs.report import Report
from volucap_gs.runs.shard import Shard
from volucap_gs.tracking.tracker import TrackingOptions, usual_steps

TRIAL_STEPS = 60
_SAMPLES = 5  # frames to try before a take counts as unusable


def surveyed(request: RunConfig, digest: str, checks_calibration: bool, line: JobChannel) -> Preflight:
    request, take = replace(request, share=Shard(cores=line.cores), checks_calibration=checks_calibration), request.take
    dataset, backend, plan = set_up(request)
    folder = RunFolder(request.out_folder(request.settings.mode), take.name)
    folder.require_own()
    run = Run(request, dataset, folder, plan, line.on_event)
    if run.needs_check:
        run.follow(_check_calibration(run, digest, line))
    job, plates = job_for(run, backend), [shots[0].image for shots in take.plates.values()]
    found = Preflight(
        name=take.name,
        run=str(folder.path),
        mode=request.settings.mode,
        calibration=str(take.calibration),
        plates=os.path.commonpath(plates) if plates else None,
        scored_on=job.report().scored_on,
        all_frames=take.frames,
        frames=run.frames,
        to_do=job.to_do,
        records=[record for number, record in run.records.items() if number not in job.to_do],
        is_delivered=not job.to_do and _is_delivered(run),
        warnings=run.warnings,
        left_out=[*take.skipped, *run.plan.left_out],
        calibration_check=run.plan.calibration_check,
    )
    if not job.to_do:
        return found
    if (frame := _sample(run, job.to_do, line)) is None:
        return found
    steps, size = request.settings.steps or automatic_steps(frame.splats, run.plan.gpu_schedule), job.foresee(frame)
    # PLYs that are only passing through wait for the end in groups that several workers make.
    waiting = len(job.to_do) * frame.splats * bytes_per_splat(request.settings.sh_degree) * (not request.outputs.ply)
    return replace(
        found,
        sample=frame.number,
        splats=frame.splats,
        steps=steps,
        tracked_steps=usual_steps(steps, TrackingOptions().step_share),
        load_seconds=frame.seconds,
        bytes_needed=size,
        bytes_if_split=size + waiting * (request.settings.mode is Mode.TRACKED),
    )


def _is_delivered(run: Run) -> bool:
    """Whether the last job on the folder went to its end, with these frames and these outputs."""
    folder, outputs = run.folder, run.request.outputs
    try:
        report = Report.model_validate_json(folder.report_path.read_bytes())
        return (
            report.frames == [record for _, record in sorted(run.records.items())]
            and outputs.model_dump(mode="json").items() <= report.settings.items()
            and not report.failures
            and any(record.splats for record in report.frames)
            and report.totals.vgs_bytes == folder.vgs_path.stat().st_size
            and folder.page_path.stat().st_mtime >= folder.report_path.stat().st_mtime
            and (folder.deformation_path.is_file() or run.request.settings.mode in (Mode.TRACKED, Mode.INDEPENDENT))
            and (not outputs.audio or folder.sound_path.stat().st_mtime >= outputs.audio.stat().st_mtime)
            and (not outputs.writes_models or all(has_model(run, number) for number in run.frames))
        )
    except (OSError, ValueError):
        return False


def _check_calibration(run: Run, digest: str, line: JobChannel) -> CalibrationCheck:
    """A pass is remembered for as long as the take's files stay as they are."""
    request, memory = run.request, line.batch_dir.passed_checks / f"{digest}.json"
    if (check := read_stored(CalibrationCheck, memory)) and check.fingerprints:
        return check
    check = preflight(request, run.dataset, line.on_event, request.out_root / request.take.name / "calibration-check")
    with published(memory, line.batch_dir.passed_checks) as draft:
        draft.write_text(check.model_dump_json(), encoding="utf-8")
    return check


def _sample(run: Run, to_do: list[int], line: JobChannel) -> Frame | None:
    """A frame with a subject, looked for from the middle outward."""
    middle, faults = to_do[len(to_do) // 2], []
    tried = sorted({middle, *spread(to_do, _SAMPLES)}, key=lambda number: abs(number - middle))
    for number in tried:
        line.on_event(Progressed(f"frame {number}", 0.0))
        try:
            frame = load_frame(run.dataset, number, run.request.settings, run.plan.held_out)
            if len(frame.points):
                return frame
        except FrameError as error:
            faults.append(f"frame {number}: {str(error).rstrip('.')}")
    if len(faults) == len(tried) and not run.records:
        raise UserError(f"None of the frames that were tried ({frames_text(sorted(tried))}) can be read; {faults[0]}.")
    return None


def timed(request: RunConfig, first: int, line: JobChannel) -> TimingProbe:
    frames = [number for number in request.take.frames if number >= first][:2]
    steps = min(TRIAL_STEPS, request.settings.steps or TRIAL_STEPS)
    settings = request.settings.model_copy(update={"mode": Mode.TRACKED, "steps": steps})
    times, records = [], []

    def hear(event: Event) -> None:
        if isinstance(event, FrameFinished):
            records.append(event.record)
        elif isinstance(event, Progressed):
            line.on_event(event)
            times.extend([] if records else [time.perf_counter()])

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        trial = replace(request, settings=settings, outputs=Outputs(colmap=False), out=Path(scratch))
        trial = replace(trial, frames=",".join(map(str, frames)), share=Shard(frames=frames, cores=line.cores))
        dataset, backend, plan = set_up(trial)
        with open_run(trial, dataset, settings.mode, plan, hear) as run:
            job_for(run, backend).work()
    if len(times) < 3 or not records:
        raise UserError(f"Frame {first} of {request.take.name} gave too few steps to time.")
    gaps = np.diff(times)
    step = float(gaps[gaps <= np.quantile(gaps, 0.9)].mean())  # the slowest are the kernels' loading
    tracking = max(0.0, records[1].train_seconds - step * records[1].steps) if len(records) > 1 else 0.0
    return TimingProbe(records[0].splats, step, tracking)
