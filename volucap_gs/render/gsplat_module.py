"""Loads gsplat's CUDA module: a prebuilt one, or one that is built once and cached.

By default gsplat runs its own builder in every process. That needs the compiler each time, fails on MSVC,
and deletes the build of any other process.
"""

import importlib.machinery
import importlib.util
import os
import platform
import secrets
import shutil
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

import gsplat
import torch
from filelock import FileLock, Timeout

from volucap_gs.core.errors import UserError
from volucap_gs.render import gsplat_build
from volucap_gs.render.gsplat_build import OnProgress
from volucap_gs.render.gsplat_compile import MODULE_NAME

_PREBUILT_NAME = "gsplat.csrc"  # what gsplat tries to import before it builds
_MODULE_FILE = MODULE_NAME + (".pyd" if sys.platform == "win32" else ".so")


def card_architectures() -> list[str]:
    return sorted({"{}{}".format(*torch.cuda.get_device_capability(each)) for each in range(torch.cuda.device_count())})


def _cache_folder() -> Path:
    """Named for everything that a module depends on except the cards, since machines may share a home folder."""
    root = Path(os.environ.get("VOLUCAP_GS_CACHE") or Path.home() / ".cache" / "volucap-gs").absolute()
    libraries = f"gsplat{gsplat.__version__}", f"torch{torch.__version__}", f"cuda{torch.version.cuda}"
    system = sys.implementation.cache_tag, sysconfig.get_platform(), "".join(platform.libc_ver())
    return root / "-".join(filter(None, (*libraries, *system)))


def cached_module(architectures: list[str]) -> Path | None:
    """A module for more architectures serves too: a worker may see only one of the cards that `doctor` saw."""
    cached = sorted(_cache_folder().glob(f"sm_*/{_MODULE_FILE}"))
    return next((path for path in cached if set(architectures) <= set(path.parent.name.split("_"))), None)


def is_prebuilt() -> bool:
    """Whether gsplat came with its module, as conda-forge's does."""
    return importlib.machinery.PathFinder.find_spec(_PREBUILT_NAME, gsplat.__path__) is not None


def _acquire(lock: FileLock, on_progress: OnProgress) -> None:
    message: str | None = "Waiting for another process, which is building gsplat."
    while True:
        try:
            lock.acquire(timeout=gsplat_build.HEARTBEAT_SECONDS)
            return
        except Timeout:
            on_progress(message)
            message = None


def _build_once(architectures: list[str], on_progress: OnProgress) -> Path:
    cache = _cache_folder()
    cache.mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache / "build.lock")
    _acquire(lock, on_progress)
    # A new folder each time, since the compilers of a killed process may still be writing to theirs.
    scratch = cache / f"unfinished-{secrets.token_hex(4)}"
    try:
        if cached := cached_module(architectures):
            return cached
        for abandoned in cache.glob("unfinished-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        on_progress("Building gsplat for this machine's cards. That takes some minutes, and is done only once.")
        scratch.mkdir()
        gsplat_build.build(scratch, architectures, cache / "build.log", on_progress)
        cached = cache / "_".join(["sm", *architectures]) / _MODULE_FILE
        cached.parent.mkdir(exist_ok=True)
        return (scratch / _MODULE_FILE).replace(cached)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def _import_prebuilt() -> ModuleType:
    try:
        return importlib.import_module(_PREBUILT_NAME)
    except ImportError as error:
        raise UserError(
            f"gsplat's prebuilt module does not load with torch {torch.__version__} ({error}): install both from the "
            "same source, as docs/install.md says."
        ) from error


def _import_cached(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(MODULE_NAME, path)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise UserError(f"{path} does not load ({error}): delete it, and run `volucap-gs doctor`.") from error
    return module


def load_module(architectures: list[str], on_progress: OnProgress) -> None:
    """Must come before gsplat's first render. It builds only if there is nothing to load."""
    if _PREBUILT_NAME in sys.modules:
        return
    if is_prebuilt():
        module = _import_prebuilt()
    else:
        try:
            path = cached_module(architectures) or _build_once(architectures, on_progress)
        except OSError as error:
            raise UserError(
                f"gsplat cannot be built in {_cache_folder()} ({error}): name another folder in VOLUCAP_GS_CACHE."
            ) from error
        module = _import_cached(path)
    sys.modules[_PREBUILT_NAME] = gsplat.csrc = module
