"""Chooses a back end, and tests it with one render before any long job."""

import logging
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np
import torch

from volucap_gs.core.errors import DeviceMemoryError, UserError
from volucap_gs.core.parallel import usable_cores
from volucap_gs.geometry.lens import Lens
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.gsplat_build import OnProgress
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

MAX_CPU_THREADS = 12  # beyond this, dispatching a step's short kernels costs more than it gains
_SPILLS_TO_HOST = sys.platform == "win32" or "microsoft" in platform.release().lower()  # WSL has the same driver
_HEADROOM_BYTES = 0.6e9  # for memory outside torch's allocator: CUDA's libraries, and the desktop
_OR_CPU = "or pass --device cpu to train slowly without it"


def _log(message: str | None) -> None:
    if message:
        logging.getLogger(__name__).warning(message)


def open_backend(device: str, cores: int | None = None, on_build: OnProgress = _log) -> Backend:
    """`device` is auto, cpu, cuda or cuda:N. `on_build` is called only if gsplat has yet to be built."""
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available() and not shutil.which("nvidia-smi")):
        from volucap_gs.render.cpu.backend import CpuBackend

        return CpuBackend(min(cores or usable_cores(), MAX_CPU_THREADS))
    backend = _open_cuda(int(device.partition(":")[2] or 0), on_build)
    try:
        render_one_splat(backend)
    except torch.cuda.OutOfMemoryError:
        raise DeviceMemoryError(f"{backend.description} has no free memory: close the programs that use it.") from None
    except Exception as error:
        raise UserError(
            f"gsplat cannot render on {backend.description} ({type(error).__name__}: {str(error)[:200]!r}): update "
            f"the driver and check that torch {torch.__version__} supports this card, {_OR_CPU}."
        ) from error
    return backend


def _limit_to_free_memory(index: int) -> None:
    """Windows' driver moves what does not fit into system memory, where training crawls. With a limit, torch raises."""
    free, total = torch.cuda.mem_get_info(index)
    usable = free + torch.cuda.memory_reserved(index) - _HEADROOM_BYTES
    torch.cuda.set_per_process_memory_fraction(min(1.0, max(0.0, usable / total)), index)


def _open_cuda(index: int, on_build: OnProgress) -> Backend:
    if not torch.cuda.is_available():
        if torch.version.cuda is None:
            raise UserError(
                f"torch {torch.__version__} cannot use an NVIDIA card: install its CUDA build as docs/install.md "
                f"says, {_OR_CPU}."
            )
        raise UserError(
            f"torch finds no working NVIDIA card: update the driver for CUDA {torch.version.cuda}, {_OR_CPU}."
        )
    if index >= torch.cuda.device_count():
        raise UserError(f"There is no cuda:{index}: choose from cuda:0 to cuda:{torch.cuda.device_count() - 1}.")
    from volucap_gs.render.cuda import CudaBackend
    from volucap_gs.render.gsplat_module import card_architectures, load_module

    load_module(card_architectures(), on_build)
    torch.cuda.set_device(index)
    if _SPILLS_TO_HOST:
        _limit_to_free_memory(index)
    compiler = "inductor" if find_spec("triton") else None  # on Windows it is the separate triton-windows
    return CudaBackend(torch.device("cuda", index), torch.cuda.get_device_name(index), compiler)


def render_one_splat(backend: Backend) -> None:
    ahead, identity = np.array([[0.0, 0.0, 1.0]]), np.array([[1.0, 0.0, 0.0, 0.0]])
    splat = Splats(ahead, np.full((1, 3), -2.0), identity, np.zeros(1), np.zeros((1, 1, 3)))
    camera = DeviceCamera.of(Camera("probe", Lens(15, 15, 20, 20, 7.5, 7.5), np.eye(4)), backend.device)
    alpha = backend.rasterize(SplatTensors.of(splat, backend.device), camera, 0).rgba[3, 7, 7].item()
    if not abs(alpha - 0.5) < 0.01:
        raise RuntimeError(f"a half-opaque splat came out with alpha {alpha}")


@contextmanager
def network_mode() -> Iterator[None]:
    """For large convolutions of a few sizes. The CPU back end's settings suit its kernels, and slow those tenfold."""
    threads, with_onednn = torch.get_num_threads(), torch.backends.mkldnn.enabled
    torch.set_num_threads(usable_cores())
    torch.backends.mkldnn.enabled = True  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.mkldnn.enabled = with_onednn
