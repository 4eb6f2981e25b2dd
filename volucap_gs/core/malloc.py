"""Keeps a long run's memory flat on Linux, where glibc keeps freed memory in per-thread malloc arenas."""

import ctypes
import platform

_MAX_FAST, _ARENA_MAX = 1, -8  # mallopt's M_MXFAST and M_ARENA_MAX
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def limit_malloc_arenas() -> None:
    """Call before threads start."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)
        # Aligning a tensor leaves a sliver beside it. In a fast bin, that keeps the tensor's hole from being merged.
        _GLIBC.mallopt(_MAX_FAST, 0)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
