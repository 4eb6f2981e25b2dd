"""`doctor`: whether this machine can train on its cards, and the remedy if not. Importing this loads torch."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from volucap_gs.batch.tasks import one_build_at_a_time
from volucap_gs.errors import UserError
from volucap_gs.render.devices import open_backend, render_one_splat
from volucap_gs.stages.footage import usable_cores

_ASK_SECONDS = 60
_CUDA_TORCH = 'run the pip command for CUDA from PyTorch\'s "Get Started" page, with --force-reinstall'
_MSVC = (
    'install the Visual Studio Build Tools with "Desktop development with C++", and run this and every later command '
    'in an "x64 Native Tools Command Prompt"'
)


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    remedy: str | None = None  # only if something is wrong


@dataclass(frozen=True)
class Machine:
    """What its programs say of themselves. None is a program that is not there."""

    torch_version: str
    torch_cuda: str | None = None
    cards: list[str] = field(default_factory=list)  # that torch can use
    nvidia_smi: str | None = None
    nvcc: str | None = None
    compiler: str | None = None
    has_ninja: bool = False
    is_windows: bool = False


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_ASK_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return f"{done.stderr}\n{done.stdout}".strip()


def this_machine() -> Machine:
    from torch.utils.cpp_extension import CUDA_HOME  # the toolkit that torch will build with, if any

    is_windows = sys.platform == "win32"
    home = CUDA_HOME or os.environ.get("CUDA_HOME")
    return Machine(
        torch_version=str(torch.__version__),
        torch_cuda=torch.version.cuda,
        cards=[
            torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count() * torch.cuda.is_available())
        ],
        nvidia_smi=_output("nvidia-smi"),
        nvcc=_output(str(Path(home, "bin", "nvcc")) if home else "nvcc", "--version"),
        compiler=_output("cl") if is_windows else _output(os.environ.get("CXX", "c++"), "--version"),
        has_ninja=shutil.which("ninja") is not None,
        is_windows=is_windows,
    )


def _number(pattern: str, text: str | None) -> str | None:
    return match[1] if (match := re.search(pattern, text or "")) else None


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _torch(machine: Machine) -> Finding:
    if machine.torch_cuda:
        return Finding("torch", f"{machine.torch_version}, for CUDA {machine.torch_cuda}")
    remedy = f"install its CUDA build: {_CUDA_TORCH}" if machine.nvidia_smi is not None else None
    return Finding("torch", f"{machine.torch_version}, for the CPU only", remedy)


def _driver(machine: Machine) -> Finding:
    version = _number(r"(?:Driver|KMD) Version: *([\d.]+)", machine.nvidia_smi)
    newest = _number(r"CUDA (?:UMD )?Version: *([\d.]+)", machine.nvidia_smi)
    found = f"{version}, for CUDA up to {newest}" if version and newest else "present"
    if machine.cards:
        return Finding("Driver", f"{found}; {', '.join(machine.cards)}")
    if machine.nvidia_smi is None:
        return Finding("Driver", "no NVIDIA driver, so training is on the CPU; if there is a card, install its driver")
    if not version:
        said = machine.nvidia_smi.partition("\n")[0]
        return Finding("Driver", f"nvidia-smi says: {said}", "restart the machine, or install the driver again")
    if not machine.torch_cuda:
        return Finding("Driver", found)
    if newest and _major(newest) < _major(machine.torch_cuda):
        return Finding(
            "Driver", found, f"update it for CUDA {machine.torch_cuda}, or install a torch for CUDA {newest}"
        )
    return Finding("Driver", f"{found}, but torch finds no card", "check CUDA_VISIBLE_DEVICES, and restart the machine")


def _nvcc(machine: Machine) -> Finding:
    release, wanted = _number(r"release ([\d.]+)", machine.nvcc), machine.torch_cuda
    toolkit = f"install the CUDA toolkit {wanted or 'of that torch'}, and set CUDA_HOME to its folder"
    if release is None:
        return Finding("nvcc", "not found", toolkit)
    if wanted and _major(release) != _major(wanted):
        return Finding("nvcc", f"{release}, but torch is for CUDA {wanted}", toolkit)
    return Finding("nvcc", release)


def _compiler(machine: Machine) -> Finding:
    if machine.compiler is None:
        return Finding("Compiler", "not found", _MSVC if machine.is_windows else "install g++, or name one in CXX")
    said = machine.compiler.partition("\n")[0]
    is_32_bit = machine.is_windows and re.search(r"\bx86\b", said)
    return Finding("Compiler", said, _MSVC if is_32_bit else None)


def findings(machine: Machine) -> list[Finding]:
    """The build tools matter only where there is a card."""
    found = [_torch(machine), _driver(machine)]
    if machine.cards or machine.nvidia_smi is not None:
        remedy = None if machine.has_ninja else "activate the environment, so that its ninja is on the path"
        ninja = Finding("ninja", "found" if machine.has_ninja else "not found", remedy)
        found += [_nvcc(machine), _compiler(machine), ninja]
    return found


def _rendered(device: str) -> Finding:
    try:
        with one_build_at_a_time(device):
            backend = open_backend(device, usable_cores())
            render_one_splat(backend)
    except UserError as error:
        cause = str(error.__cause__ or error)
        lines = [line.strip() for line in cause.splitlines() if re.search(r"error|fatal|unsupported", line, re.I)]
        remedy = (
            "mend what is named above; if nothing is, use a C++ compiler that this CUDA toolkit supports, lower "
            "MAX_JOBS if memory ran out, and run this with VERBOSE=1 to see the whole build"
        )
        return Finding(device, f"gsplat does not work: {' '.join(lines[-3:] or [cause])[:600]}", remedy)
    return Finding(device, f"{backend.description} renders a splat correctly")


def examine(say: Callable[[str], None]) -> Iterator[Finding]:
    machine = this_machine()
    yield from findings(machine)
    if machine.cards:
        say("Building gsplat, unless that is done. The first time takes some minutes.")
    for device in [f"cuda:{index}" for index in range(len(machine.cards))] or ["cpu"]:
        yield _rendered(device)
