"""What a worker can be asked to do. Each loads torch when it runs, which the batch's own process never does."""

import hashlib
import platform
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from volucap_gs.batch.take_spec import TakeSpec
from volucap_gs.batch.workers.channel import JobChannel, JobMessage
from volucap_gs.batch.workers.results import DeviceInfo, Preflight, Shard, TakeDigest, TimingProbe
from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.core.choices import Mode
from volucap_gs.core.notices import relay_notices
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Warned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.inputs import TakeInputs
from volucap_gs.runs.records import CalibrationCheck
from volucap_gs.runs.report import Report

SPLITTABLE = Mode.TRACKED, Mode.INDEPENDENT


def card_count() -> int:
    import torch

    return torch.cuda.device_count()


def probe(channel: JobChannel) -> DeviceInfo:
    import torch

    from volucap_gs.render.devices import open_backend, render_one_splat

    backend = open_backend(channel.device, channel.cores, lambda text: channel.send(JobMessage(text=text)))
    render_one_splat(backend)
    memory = torch.cuda.get_device_properties(backend.device).total_memory if backend.device.type == "cuda" else 0
    return DeviceInfo(platform.node(), backend.description, memory, metadata.version("volucap-gs"))


def digest_take(spec: TakeSpec, channel: JobChannel) -> TakeDigest:
    config = spec.run_config(channel.device)
    take, audio = config.take, config.outputs.audio
    Dataset.of(take, stage=config.stage)  # a calibration that gives no stage fails here
    for shot in take.shots[take.frames[0]].values() if take.shots else ():
        shot.image.open("rb").close()  # a worker's account may list what it may not read
    frames = (
        take.frames
        if RunFolder(config.folder_for("train"), "").has_results()
        else select_frames(config.frames, take.frames)
    )
    fingerprints = map(TakeInputs(take, True, ChecksumCache()).stat_fingerprint, frames)
    facts = [config.settings.model_dump_json(), audio and audio.is_file(), *fingerprints]
    return TakeDigest(len(frames), hashlib.sha256(ascii(facts).encode()).hexdigest()[:32])


def _wait_for_config(spec: TakeSpec, channel: JobChannel) -> RunConfig:
    """For a worker that has seen the take, so that if it is gone now, its network share is disconnected."""
    needed = () if spec.is_archived else (spec.folder, spec.arguments.cleanplate)
    channel.required_folders += [Path(folder) for folder in needed if folder]
    channel.wait_for_storage()
    return spec.run_config(channel.device)


def preflight(spec: TakeSpec, digest: str, checks_calibration: bool, channel: JobChannel) -> Preflight:
    from volucap_gs.batch.workers.preflight import preflight_take

    notices: list[str] = []
    with relay_notices(notices.append):
        found = preflight_take(_wait_for_config(spec, channel), digest, checks_calibration, channel)
    return replace(found, warnings=[*found.warnings, *notices])


def time_steps(spec: TakeSpec, frame: int, channel: JobChannel) -> TimingProbe:
    from volucap_gs.batch.workers.preflight import time_training

    return time_training(_wait_for_config(spec, channel), frame, channel)


def train(spec: TakeSpec, shard: Shard, check: CalibrationCheck | None, channel: JobChannel) -> Report:
    from volucap_gs.batch.workers.shard import train_shard

    config = replace(_wait_for_config(spec, channel), checks_calibration=False, calibration_check=check)
    channel.stops_anywhere = config.settings.mode not in SPLITTABLE  # it has checkpoints in place of frame boundaries
    with relay_notices(lambda text: channel.on_event(Warned(text))):
        return train_shard(config, shard, channel)
