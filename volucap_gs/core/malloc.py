"""Keeps a long run's memory flat on Linux, where glibc keeps freed memory in per-thread malloc arenas."""

import ctypes
import gc
import platform

_ARENA_MAX = -8  # mallopt's M_ARENA_MAX
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def limit_malloc_arenas() -> None:
    """Call before threads start."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    gc.collect(1)  # a few reference cycles can hold a whole frame
    if _GLIBC:
        _GLIBC.malloc_trim(0)
