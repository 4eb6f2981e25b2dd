"""What a worker can be asked to do. Each loads torch when it runs, which the batch's own process never does."""

import hashlib
import platform
import shutil
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from volucap_gs.batch.findings import Device, Sight, Survey, Trial
from volucap_gs.batch.line import Line, Note
from volucap_gs.batch.orders import Order
from volucap_gs.runs.records import CalibrationCheck
from volucap_gs.runs.report import Report
from volucap_gs.scene.choices import Mode
from volucap_gs.stages.events import Event, FrameFinished
from volucap_gs.stages.footage import Footage, usable_cores
from volucap_gs.stages.quantities import select_frames, size_text
from volucap_gs.stages.run import DiskFull, Request
from volucap_gs.stages.share import Share

SPLITTABLE = Mode.TRACKED, Mode.INDEPENDENT
_LEAST_FREE_BYTES = 20e6


def card_count() -> int:
    import torch

    return torch.cuda.device_count()


def probe(line: Line) -> Device:
    import torch

    from volucap_gs.render.devices import open_backend, render_one_splat

    backend = open_backend(line.device, line.cores or usable_cores(), lambda text: line.send(Note(said=text)))
    render_one_splat(backend)
    memory = torch.cuda.get_device_properties(backend.device).total_memory if backend.device.type == "cuda" else 0
    return Device(platform.node(), backend.description, memory, metadata.version("volucap-gs"))


def look(order: Order, line: Line) -> Sight:
    request = order.request(line.device)
    footage, frames = Footage.of(request.take), select_frames(request.frames, request.take.frames)
    for shot in request.take.shots[frames[0]].values():
        shot.image.open("rb").close()  # a worker's account may list what it may not read
    audio = request.outputs.audio
    facts = [request.settings.model_dump_json(), audio and audio.is_file(), *map(footage.fingerprint, frames)]
    return Sight(len(frames), hashlib.sha256(ascii(facts).encode()).hexdigest()[:32])


def _awaited(order: Order, line: Line) -> Request:
    """For a worker that has seen the take, so that if it is gone now, its share has dropped."""
    line.needs += [Path(folder) for folder in (order.folder, order.flags.get("cleanplate")) if folder]
    line.wait_for_storage()
    return order.request(line.device)


def survey(order: Order, digest: str, checks_calibration: bool, line: Line) -> Survey:
    from volucap_gs.batch.surveying import surveyed

    return surveyed(_awaited(order, line), digest, checks_calibration, line)


def trial(order: Order, frame: int, line: Line) -> Trial:
    from volucap_gs.batch.surveying import timed

    return timed(_awaited(order, line), frame, line)


def train(order: Order, share: Share, check: CalibrationCheck | None, line: Line) -> Report:
    """The job that `take` runs, but that it answers to the batch."""
    from volucap_gs.stages.take import train_take

    request, largest_ply = _awaited(order, line), 0
    line.stops_anywhere = request.settings.mode not in SPLITTABLE  # it has checkpoints in place of frame boundaries

    def hear(event: Event) -> None:
        nonlocal largest_ply
        if isinstance(event, FrameFinished) and event.record.ply:
            largest_ply = max(largest_ply, event.record.ply.bytes)
        line.hear(event)

    def reaching(frame: int) -> None:
        line.reaching(frame)
        if (free := shutil.disk_usage(line.desk.path).free) < _LEAST_FREE_BYTES + 2 * largest_ply:
            raise DiskFull(f"Only {size_text(free)} is free in {line.desk.out}.")

    share = replace(share, cores=line.cores, reaching=reaching, wait_for_storage=line.wait_for_storage)
    request = replace(request, share=share, checks_calibration=False, calibration_check=check)
    return train_take(request, hear).report
