"""Runs the build of gsplat's CUDA module: its tools, its log and its failure."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from volucap_gs.core.errors import UserError
from volucap_gs.render import gsplat_compile

HEARTBEAT_SECONDS = 1.0
_STALL_SECONDS = 1800
_BYTES_PER_JOB = 3e9  # the largest file takes 2 GB with gcc
_COMPILE = sys.executable, "-P", gsplat_compile.__file__  # without -P, our cuda.py would hide NVIDIA's package

OnProgress = Callable[[str | None], None]  # a message for the operator, or None as a heartbeat


class BuildError(UserError):
    def __init__(self, reason: str, log: Path) -> None:
        super().__init__(
            f"gsplat could not be built ({reason}; see {log}): run `volucap-gs doctor`, or pass --device cpu."
        )
        self.reason, self.log = reason, log


def cuda_home() -> Path | None:
    """torch infers the toolkit from nvcc's path alone, which is wrong if nvcc is a wrapper script."""
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(named)
    by_nvcc = [Path(nvcc).resolve().parent.parent] if (nvcc := shutil.which("nvcc")) else []
    whole = (home for home in (*by_nvcc, Path("/usr/local/cuda")) if (home / "include" / "cuda_runtime.h").is_file())
    return next(whole, by_nvcc[0] if by_nvcc else None)


def tool_path() -> str:
    """PATH plus the environment's scripts folder, so that ninja is found even if it is not activated."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def _environment() -> dict[str, str]:
    jobs = max(1, min(os.cpu_count() or 1, int(psutil.virtual_memory().available / _BYTES_PER_JOB)))
    toolkit = {"CUDA_HOME": str(home)} if (home := cuda_home()) else {}
    return {"MAX_JOBS": str(jobs), **os.environ, **toolkit, "PATH": tool_path()}


def _first_errors(log: str) -> str:
    """The compiler's first errors. The log ends with a Python traceback whose last line says little."""
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["the compiler gave no reason"]
    errors = [line for line in lines if re.search(r"\b(error|fatal)( \w+)? *:|not found|Killed", line)]
    return " ".join(list(dict.fromkeys(errors))[:2] or lines[-1:])[:500]


def _kill_tree(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def build(folder: Path, architectures: Sequence[str], log: Path, on_progress: OnProgress) -> None:
    """Leaves the module in `folder`."""
    with log.open("wb") as file:
        command, streams = [*_COMPILE, str(folder), *architectures], {"stdout": file, "stderr": subprocess.STDOUT}
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, env=_environment(), **streams)
    size, grew_at = 0, time.monotonic()
    try:
        while process.poll() is None:
            on_progress(None)
            if (new_size := log.stat().st_size) != size:
                size, grew_at = new_size, time.monotonic()
            if time.monotonic() - grew_at > _STALL_SECONDS:
                raise BuildError(f"the compiler printed nothing for {_STALL_SECONDS / 60:g} minutes", log)
            time.sleep(HEARTBEAT_SECONDS)
    except BaseException:
        _kill_tree(process)
        raise
    if process.returncode:
        raise BuildError(_first_errors(log.read_text(encoding="utf-8", errors="replace")), log)
