"""One writer to a folder, whichever machine it is on.

Shares do not reliably pass on the operating system's locks, least of all between Windows and Linux. A lease is a file
that its holder keeps touching. Others time it on their own clocks, so machines need not agree on the time.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from filelock import LeaseCompromise, SoftFileLease, Timeout

from volucap_gs.core.errors import UserError

LEASE_SECONDS, BEAT_SECONDS = 30.0, 0.5
_LOOK_SECONDS = 0.1


class Busy(UserError):
    """A living run holds the folder."""


def _last_beat(path: Path) -> tuple[bytes, int] | None:
    try:
        return path.read_bytes(), path.stat().st_mtime_ns  # reading first makes a share's client ask the server
    except FileNotFoundError:
        return None


def is_held(path: Path, patience: float) -> bool:
    """Whether a living holder shows itself within `patience` seconds."""
    first, deadline = _last_beat(path), time.monotonic() + patience
    while first and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        if (now := _last_beat(path)) != first:
            return now is not None
    return False


class Lock:
    def __init__(self, path: Path, refusal: str) -> None:
        self._path, self._refusal = path, refusal
        self._lease = SoftFileLease(
            path,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=BEAT_SECONDS,
            on_compromise=self._beat_by_name,
            thread_local=False,
        )
        self._seen: tuple[bytes, int] | None = None
        self._is_released = Event()

    def _beat_by_name(self, loss: LeaseCompromise) -> None:
        """filelock stops for good once a share has been away. The file is still ours unless someone has taken it."""
        while not self._is_released.wait(BEAT_SECONDS):
            with suppress(OSError):
                if loss.token.encode() in self._path.read_bytes():
                    os.utime(self._path)

    def attempt(self) -> bool:
        """False while it is too early to tell whether the holder is dead. One on this machine is known at once."""
        with suppress(Timeout):
            self._lease.acquire(timeout=0)
            self._is_released.clear()
            return True
        before, self._seen = self._seen, _last_beat(self._path)
        if before and self._seen and before != self._seen:
            raise Busy(self._refusal)
        return False

    def acquire(self) -> None:
        while not self.attempt():
            time.sleep(_LOOK_SECONDS)

    def release(self) -> None:
        self._is_released.set()
        with suppress(OSError):  # the share is away, and the lease will run out by itself
            self._lease.release()
