"""Sets glibc's malloc for training on Linux: one heap, which gives memory back only between frames."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8  # mallopt's parameters
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}  # where glibc's own tuning ends up
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _set_options(options: dict[int, int]) -> None:
    if _GLIBC:
        for option in options.items():
            _GLIBC.mallopt(*option)


def limit_malloc_arenas() -> None:
    """Call before threads start. Each thread's arena would keep its own freed memory."""
    _set_options({_ARENA_MAX: 1})


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Until `return_freed_memory`. Unmapping 4K images and faulting them in again would stall the training thread."""
    _set_options(_KEEPING)
    try:
        yield
    finally:
        _set_options(_USUAL)
        return_freed_memory()


def return_freed_memory() -> None:
    gc.collect(1)  # a few reference cycles can hold a whole frame
    if _GLIBC:
        _GLIBC.malloc_trim(0)
