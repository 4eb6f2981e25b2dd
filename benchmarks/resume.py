"""Resuming a finished take of 125 frames and 42 cameras: the checks alone, and the whole command.

The images are small, since a resume reads none of an unchanged take's.
"""

import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.common import timed
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.pipeline.configure import configure_run
from volucap_gs.pipeline.driver import Driver
from volucap_gs.pipeline.opening import open_store
from volucap_gs.pipeline.take import set_up
from volucap_gs.runs.events import RunLog
from volucap_gs.synthetic.generate import DemoOptions, write_take


def check_seconds(take: Path, out: Path) -> float:
    started = time.perf_counter()
    config = configure_run(str(take), TakeArguments(out=out, steps="8", max_splats="500", device="cpu"))
    dataset, backend, plan = set_up(config)
    with open_store(config, dataset, plan) as store:
        if to_do := Driver(store, dataset, backend, RunLog(print)).plan().to_do:
            raise SystemExit(f"Frames {to_do} are not finished.")
    return time.perf_counter() - started


with tempfile.TemporaryDirectory() as folder:
    take, out = Path(folder, "take"), Path(folder, "run")
    write_take(take, DemoOptions(96, 125))
    command = "take", take, "--out", out, "--steps", 8, "--max-splats", 500, "--device", "cpu"
    timed(*command, "--no-calib-check")
    print(f"checks: {check_seconds(take, out):.1f} s; the whole command: {timed(*command):.1f} s")
    copy = shutil.copytree(take, Path(folder, "copy", "take"), copy_function=shutil.copyfile)
    print(f"checks of a copy: {check_seconds(copy, out):.1f} s at first, then {check_seconds(copy, out):.1f} s")
