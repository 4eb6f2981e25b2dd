"""The CPU time and peak memory of a process."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_LOOK_SECONDS = 0.02


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


def usage_of(*arguments: object, most_bytes: float = float("inf"), is_quiet: bool = False) -> Usage:
    """Runs Python with these arguments, and stops it if it takes more memory than `most_bytes`."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL if is_quiet else None}
    process, seconds, peak = psutil.Popen([sys.executable, *map(str, arguments)], **streams), 0.0, 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            seconds, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
        if peak > most_bytes:
            process.kill()
            raise SystemExit(f"Stopped at {peak / 1e9:.1f} GB, over the limit of {most_bytes / 1e9:g} GB")
        time.sleep(_LOOK_SECONDS)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, arguments))} failed with status {process.returncode}")
    return Usage(seconds, peak)
