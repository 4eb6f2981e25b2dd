"""What a worker can be asked to do. Each loads torch when it runs, which the batch's own process never does."""

import hashlib
import platform
import shutil
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from volucap_gs.batch.take_spec import TakeSpec
from volucap_gs.batch.workers.channel import JobChannel, JobMessage
from volucap_gs.batch.workers.results import Device, Preflight, TakeDigest, TimingProbe
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import DiskFull
from volucap_gs.core.parallel import usable_cores
from volucap_gs.core.parsing import select_frames, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished
from volucap_gs.runs.records import CalibrationCheck
from volucap_gs.runs.report import Report
from volucap_gs.runs.shard import Shard

SPLITTABLE = Mode.TRACKED, Mode.INDEPENDENT
_LEAST_FREE_BYTES = 20e6


def card_count() -> int:
    import torch

    return torch.cuda.device_count()


def probe(line: JobChannel) -> Device:
    import torch

    from volucap_gs.render.devices import open_backend, render_one_splat

    backend = open_backend(line.device, line.cores or usable_cores(), lambda text: line.send(JobMessage(text=text)))
    render_one_splat(backend)
    memory = torch.cuda.get_device_properties(backend.device).total_memory if backend.device.type == "cuda" else 0
    return Device(platform.node(), backend.description, memory, metadata.version("volucap-gs"))


def look(order: TakeSpec, line: JobChannel) -> TakeDigest:
    request = order.run_config(line.device)
    dataset, frames = Dataset.of(request.take), select_frames(request.frames, request.take.frames)
    for shot in request.take.shots[frames[0]].values():
        shot.image.open("rb").close()  # a worker's account may list what it may not read
    audio = request.outputs.audio
    facts = [request.settings.model_dump_json(), audio and audio.is_file(), *map(dataset.fingerprint, frames)]
    return TakeDigest(len(frames), hashlib.sha256(ascii(facts).encode()).hexdigest()[:32])


def _awaited(order: TakeSpec, line: JobChannel) -> RunConfig:
    """For a worker that has seen the take, so that if it is gone now, its share has dropped."""
    line.required_folders += [Path(folder) for folder in (order.folder, order.arguments.cleanplate) if folder]
    line.wait_for_storage()
    return order.run_config(line.device)


def survey(order: TakeSpec, digest: str, checks_calibration: bool, line: JobChannel) -> Preflight:
    from volucap_gs.batch.workers.preflight import surveyed

    return surveyed(_awaited(order, line), digest, checks_calibration, line)


def trial(order: TakeSpec, frame: int, line: JobChannel) -> TimingProbe:
    from volucap_gs.batch.workers.preflight import timed

    return timed(_awaited(order, line), frame, line)


def train(order: TakeSpec, share: Shard, check: CalibrationCheck | None, line: JobChannel) -> Report:
    """The job that `take` runs, but that it answers to the batch."""
    from volucap_gs.pipeline.take import train_take

    request, largest_ply = _awaited(order, line), 0
    line.stops_anywhere = request.settings.mode not in SPLITTABLE  # it has checkpoints in place of frame boundaries

    def hear(event: Event) -> None:
        nonlocal largest_ply
        if isinstance(event, FrameFinished) and event.record.ply:
            largest_ply = max(largest_ply, event.record.ply.bytes)
        line.on_event(event)

    def reaching(frame: int) -> None:
        line.before_frame(frame)
        if (free := shutil.disk_usage(line.batch_dir.path).free) < _LEAST_FREE_BYTES + 2 * largest_ply:
            raise DiskFull(f"Only {size_text(free)} is free in {line.batch_dir.out}.")

    share = replace(share, cores=line.cores, reaching=reaching, wait_for_storage=line.wait_for_storage)
    request = replace(request, share=share, checks_calibration=False, calibration_check=check)
    return train_take(request, hear).report
