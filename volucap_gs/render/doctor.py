"""`doctor`: checks that this machine can train on its cards, and gives remedies. Importing this loads torch."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from volucap_gs.core.errors import UserError
from volucap_gs.render.devices import open_backend, render_one_splat
from volucap_gs.render.gsplat_build import BuildError, cuda_home, tool_path
from volucap_gs.render.gsplat_module import cached_module, card_architectures, is_prebuilt

_TOOL_TIMEOUT_SECONDS = 60
_CUDA_TORCH = 'run the pip command for CUDA from PyTorch\'s "Get Started" page, with --force-reinstall'
_MSVC = (
    'install the Visual Studio 2022 Build Tools with "Desktop development with C++", and run doctor '
    'in an "x64 Native Tools Command Prompt"'
)


@dataclass(frozen=True)
class Diagnostic:
    subject: str
    found: str
    remedy: str | None = None  # only if something is wrong


@dataclass(frozen=True)
class Machine:
    """Versions, and the raw output of each tool. None means that the tool was not found."""

    torch_version: str
    torch_cuda: str | None = None
    cards: list[str] = field(default_factory=list)  # that torch can use
    nvidia_smi: str | None = None
    nvcc: str | None = None
    compiler: str | None = None
    has_ninja: bool = False
    is_windows: bool = False
    gsplat_module: str | None = None  # None if it has yet to be built


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TOOL_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return f"{done.stderr}\n{done.stdout}".strip()


def _gsplat_module() -> str | None:
    if is_prebuilt():
        return "came prebuilt"
    cached = cached_module(card_architectures()) if torch.cuda.is_available() else None
    return f"built, and cached as {cached}" if cached else None


def this_machine() -> Machine:
    is_windows, home = sys.platform == "win32", cuda_home()
    card_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return Machine(
        torch_version=str(torch.__version__),
        torch_cuda=torch.version.cuda,
        cards=[torch.cuda.get_device_name(index) for index in range(card_count)],
        nvidia_smi=_output("nvidia-smi"),
        nvcc=_output(str(Path(home, "bin", "nvcc")) if home else "nvcc", "--version"),
        compiler=_output("cl") if is_windows else _output(os.environ.get("CXX", "c++"), "--version"),
        has_ninja=shutil.which("ninja", path=tool_path()) is not None,
        is_windows=is_windows,
        gsplat_module=_gsplat_module(),
    )


def _number(pattern: str, text: str | None) -> str | None:
    return match[1] if (match := re.search(pattern, text or "")) else None


def _version(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, (text or "0").split(".")))


def _torch(machine: Machine) -> Diagnostic:
    if machine.torch_cuda:
        return Diagnostic("torch", f"{machine.torch_version}, for CUDA {machine.torch_cuda}")
    remedy = f"install its CUDA build: {_CUDA_TORCH}" if machine.nvidia_smi is not None else None
    return Diagnostic("torch", f"{machine.torch_version}, for the CPU only", remedy)


def _driver(machine: Machine) -> Diagnostic:
    version = _number(r"(?:Driver|KMD) Version: *([\d.]+)", machine.nvidia_smi)
    newest = _number(r"CUDA (?:UMD )?Version: *([\d.]+)", machine.nvidia_smi)
    found = f"{version}, for CUDA up to {newest}" if version and newest else "present"
    driver = partial(Diagnostic, "Driver")
    if machine.cards:
        return driver(f"{found}; {', '.join(machine.cards)}")
    if machine.nvidia_smi is None:
        return driver("no NVIDIA driver, so training is on the CPU; if there is a card, install its driver")
    if not version:
        first_line = machine.nvidia_smi.partition("\n")[0]
        return driver(f"nvidia-smi says: {first_line}", "restart the machine, or install the driver again")
    if not machine.torch_cuda:
        return driver(found)
    if newest and _version(newest)[0] < _version(machine.torch_cuda)[0]:
        return driver(found, f"update it for CUDA {machine.torch_cuda}, or install a torch for CUDA {newest}")
    return driver(f"{found}, but torch finds no card", "check CUDA_VISIBLE_DEVICES, and restart the machine")


def _nvcc(machine: Machine) -> Diagnostic:
    release, wanted = _number(r"release ([\d.]+)", machine.nvcc), machine.torch_cuda
    toolkit = f"install the CUDA toolkit {wanted or 'of that torch'}, and set CUDA_HOME to its folder"
    if release is None:
        return Diagnostic("nvcc", "not found", toolkit)
    if wanted and _version(release)[0] != _version(wanted)[0]:
        return Diagnostic("nvcc", f"{release}, but torch is for CUDA {wanted}", toolkit)
    return Diagnostic("nvcc", release)


def _msvc_remedy(machine: Machine, banner: str) -> str | None:
    """cl's banner is in the system's language, so only its numbers are read."""
    msvc, cuda = _version(_number(r"\b(19\.\d+)", banner)), _version(_number(r"release (\d+\.\d+)", machine.nvcc))
    if re.search(r"\bx86\b", banner):
        return _MSVC
    if msvc >= (19, 50) and (12, 0) <= cuda <= (13, 0):
        return f"this CUDA toolkit does not support Visual Studio 2026, so {_MSVC}"
    if msvc >= (19, 44) and (12, 0) <= cuda <= (12, 6):
        return "this CUDA toolkit is too old for this compiler, so install CUDA 13.0 and a torch for it"
    return None


def _compiler(machine: Machine) -> Diagnostic:
    if machine.compiler is None:
        return Diagnostic("Compiler", "not found", _MSVC if machine.is_windows else "install g++, or name one in CXX")
    banner = machine.compiler.partition("\n")[0]
    return Diagnostic("Compiler", banner, _msvc_remedy(machine, banner) if machine.is_windows else None)


def diagnose(machine: Machine) -> list[Diagnostic]:
    """The build tools matter only where there is a card, and gsplat has yet to be built."""
    found = [_torch(machine), _driver(machine)]
    if machine.gsplat_module:
        found.append(Diagnostic("gsplat", machine.gsplat_module))
    elif machine.cards or machine.nvidia_smi is not None:
        remedy = None if machine.has_ninja else "run pip install ninja"
        ninja = Diagnostic("ninja", "found" if machine.has_ninja else "not found", remedy)
        found += [_nvcc(machine), _compiler(machine), ninja]
    return found


def run_diagnostics(say: Callable[[str], None]) -> Iterator[Diagnostic]:
    def on_build(message: str | None) -> None:
        if message:
            say(message)

    machine = this_machine()
    yield from diagnose(machine)
    for device in [f"cuda:{index}" for index in range(len(machine.cards))] or ["cpu"]:
        try:
            backend = open_backend(device, on_build=on_build)
            render_one_splat(backend)
        except BuildError as error:
            remedy = (
                "fix what is named above; if nothing is, use the versions that docs/install.md lists, and lower "
                f"MAX_JOBS if memory ran out. The whole build is in {error.log}"
            )
            yield Diagnostic(device, f"gsplat does not build: {error.reason}", remedy)
            return  # one build serves every card
        except UserError as error:
            fault, _, remedy = str(error).rpartition(": ")
            yield Diagnostic(device, fault, remedy.removesuffix("."))
        else:
            yield Diagnostic(device, f"{backend.description} renders a splat correctly")
