"""A worker checks a take, sizes it up, and times its own device on it. No run folder is written to."""

import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from volucap_gs.batch.workers.channel import JobChannel
from volucap_gs.batch.workers.results import Preflight, TimingProbe
from volucap_gs.calibration.preflight import apply_check, checked_fingerprints, preflight
from volucap_gs.config.settings import Outputs
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.parsing import frames_text
from volucap_gs.core.publish import atomic_write
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData, load_frame
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.driver import Driver
from volucap_gs.pipeline.opening import folder_of, open_store, read_store
from volucap_gs.pipeline.take import set_up
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, Progressed, RunLog
from volucap_gs.runs.records import CalibrationCheck, read_record, record_text
from volucap_gs.runs.store import RunStore
from volucap_gs.tracking.options import TrackingOptions, fraction_of

TRIAL_STEPS = 60
_SAMPLES = 5  # frames to try before a take counts as unusable


def preflight_take(config: RunConfig, digest: str, checks_calibration: bool, channel: JobChannel) -> Preflight:
    config, take = replace(config, checks_calibration=checks_calibration), config.take
    dataset, backend, plan = set_up(config, channel.cores)
    folder = folder_of(config, plan)
    folder.require_own()
    store = read_store(config, dataset, plan, folder)
    dataset = apply_check(store, dataset, partial(_check_calibration, store, digest, channel))
    driver = Driver(store, dataset, backend, RunLog(lambda event: None))
    to_do, report, plates = driver.plan().to_do, driver.report(), [shots[0].image for shots in take.plates.values()]
    found = Preflight(
        name=take.name,
        run=str(folder.path),
        mode=config.settings.mode,
        calibration=str(take.calibration) if take.shots else None,
        plates=os.path.commonpath(plates) if plates else None,
        scored_on=report.scored_on,
        all_frames=list(store.timeline.frames),
        frames=store.frames,
        to_do=to_do,
        records=[record for number, record in store.records.items() if number not in to_do],
        is_up_to_date=not to_do and store.is_published(),
        warnings=report.warnings,
        verdict=report.verdict,
        left_out=[*take.skipped, *store.plan.left_out],
        calibration_check=store.plan.calibration_check,
    )
    if not to_do:
        return found
    if (frame := _sample(store, dataset, to_do, channel)) is None:
        return found
    steps = driver.reconstructor.context.train_options(frame).steps
    size = driver.reconstructor.estimate(frame, to_do).disk_bytes
    # PLYs that are only passing through wait for the end in groups that several workers make.
    waiting = len(to_do) * frame.splats * bytes_per_splat(config.settings.sh_degree) * (not config.outputs.ply)
    return replace(
        found,
        sample=frame.number,
        splats=frame.splats,
        steps=steps,
        tracked_steps=fraction_of(steps, TrackingOptions().step_fraction),
        load_seconds=frame.seconds,
        bytes_needed=size,
        bytes_if_split=size + waiting * (config.settings.mode is Mode.TRACKED),
    )


def _check_calibration(store: RunStore, digest: str, channel: JobChannel, frames: list[int]) -> CalibrationCheck:
    """A pass is remembered for as long as the take's files stay as they are."""
    config, checksums, cached = store.config, store.folder.checksums, channel.batch_dir.passed_checks / f"{digest}.json"
    check = read_record(CalibrationCheck, cached)
    if (
        check
        and check.fingerprints
        and check.fingerprints == checked_fingerprints(config, check.fingerprints, checksums)
    ):
        return check
    images = config.out_root / config.take.name / "calibration-check"
    check = preflight(config, frames, checksums, channel.on_event, images)
    with atomic_write(cached, channel.batch_dir.passed_checks) as temp:
        temp.write_text(record_text(check), encoding="utf-8")
    return check


def _sample(store: RunStore, dataset: Dataset, to_do: list[int], channel: JobChannel) -> FrameData | None:
    """A frame with a subject, looked for from the middle outward."""
    middle, faults = to_do[len(to_do) // 2], []
    tried = sorted({middle, *sample_evenly(to_do, _SAMPLES)}, key=lambda number: abs(number - middle))
    for number in tried:
        channel.on_event(Progressed(f"frame {number}", 0.0))
        try:
            frame = load_frame(dataset, number, store.config.settings, store.plan.held_out)
            if len(frame.points):
                return frame
        except FrameError as error:
            faults.append(f"frame {number}: {str(error).rstrip('.')}")
    if len(faults) == len(tried) and not store.records:
        raise UserError(f"None of the frames that were tried ({frames_text(sorted(tried))}) can be read; {faults[0]}.")
    return None


def time_training(config: RunConfig, first: int, channel: JobChannel) -> TimingProbe:
    frames = [number for number in config.take.frames if number >= first][:2]
    steps = min(TRIAL_STEPS, config.settings.steps or TRIAL_STEPS)
    settings = config.settings.model_copy(update={"mode": Mode.TRACKED, "steps": steps})
    times, records = [], []

    def on_event(event: Event) -> None:
        if isinstance(event, FrameFinished):
            records.append(event.record)
        elif isinstance(event, Progressed):
            channel.on_event(event)
            times.extend([] if records else [time.perf_counter()])

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        outputs, asked = Outputs(colmap=False), ",".join(map(str, frames))
        trial = replace(config, settings=settings, outputs=outputs, out=Path(scratch), frames=asked, redo=None)
        dataset, backend, plan = set_up(trial, channel.cores)
        with open_store(trial, dataset, plan) as store:
            driver = Driver(store, dataset, backend, RunLog(on_event))
            driver.run(driver.plan(subset=frames))
    if len(times) < 3 or not records:
        raise UserError(f"Frame {first} of {config.take.name} gave too few steps to time.")
    gaps = np.diff(times)
    step = float(gaps[gaps <= np.quantile(gaps, 0.9)].mean())  # the slowest are the kernels' loading
    tracking = max(0.0, records[1].train_seconds - step * records[1].steps) if len(records) > 1 else 0.0
    return TimingProbe(records[0].splats, step, tracking)
