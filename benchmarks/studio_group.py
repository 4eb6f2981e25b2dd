"""One group of a generated 4K take with a sensor's grain: its size, and the host's work for a tracked frame."""

import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.host_work import HostWork
from benchmarks.studio_take import chosen_folder, studio_take
from volucap_gs.config.settings import Settings
from volucap_gs.core.parallel import usable_cores
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline import take as take_stage
from volucap_gs.render.cpu.backend import CpuBackend
from volucap_gs.render.target import target_planes
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished
from volucap_gs.runs.frame_plan import GROUP_LENGTH

SIZE = 3072, 4096

with chosen_folder(__doc__) as folder, tempfile.TemporaryDirectory() as temporary:
    take, settings = open_take(studio_take(folder, SIZE, GROUP_LENGTH)), Settings(holdout=4)
    backend, counter, laps = CpuBackend(usable_cores()), HostWork(), []

    def note(event: Event) -> None:
        if isinstance(event, FrameFinished):
            laps.append(counter.lap())
            frame = event.record
            print(f"frame {frame.frame}: {frame.splats:,} splats, {frame.steps} steps, {frame.psnr} dB", flush=True)

    with patch.object(take_stage, "open_backend", return_value=backend), counter.counting(backend):
        report = take_stage.train_take(RunConfig(take, settings, out=Path(temporary), device="cpu"), note).report
    views = load_frame(Dataset.of(take), take.frames[-1], settings).views
    work, pictures = laps[-1], sum(target_planes(view).nbytes for view in views)  # nothing loads beside the last frame
    print(f"{(report.totals.vgs_bytes or 0) / GROUP_LENGTH / 1e6:.3f} MB a frame, {report.totals.psnr} dB held out")
    print(f"The last frame: {work.host_seconds:.2f} CPU-s outside {work.operations:,} tensor operations")
    print(f"  {work.uploaded_bytes / 1e9:.2f} GB uploaded, {work.uploaded_bytes / pictures:.2f} times its pictures")
