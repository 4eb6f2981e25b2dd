"""A lock that gives a folder one writer, across machines.

Network shares do not reliably honour operating-system locks, least of all between Windows and Linux. So the lock is a
lease: a file whose holder updates its modification time as a heartbeat. Other machines time the heartbeat on their own
clocks, so clocks need not agree.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from filelock import LeaseCompromise, SoftFileLease, Timeout

from volucap_gs.core.errors import UserError

LEASE_SECONDS, HEARTBEAT_SECONDS = 30.0, 0.5
_POLL_SECONDS = 0.1


class LockHeld(UserError):
    """A running process holds the lock."""


def _last_heartbeat(path: Path) -> tuple[bytes, int] | None:
    try:
        return path.read_bytes(), path.stat().st_mtime_ns  # reading first bypasses a share's attribute cache
    except FileNotFoundError:
        return None


def is_held(path: Path, timeout: float) -> bool:
    """Whether a heartbeat is seen within `timeout` seconds."""
    first, deadline = _last_heartbeat(path), time.monotonic() + timeout
    while first and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if (now := _last_heartbeat(path)) != first:
            return now is not None
    return False


class Lock:
    def __init__(self, path: Path, busy_message: str) -> None:
        self._path, self._busy_message = path, busy_message
        self._lease = SoftFileLease(
            path,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=HEARTBEAT_SECONDS,
            on_compromise=self._resume_heartbeat,
            thread_local=False,
        )
        self._seen: tuple[bytes, int] | None = None
        self._is_released = Event()

    def _resume_heartbeat(self, compromise: LeaseCompromise) -> None:
        """filelock's heartbeat stops for good after a network outage. Go on while the file holds our token."""
        while not self._is_released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                if compromise.token.encode() in self._path.read_bytes():
                    os.utime(self._path)

    def try_acquire(self) -> bool:
        """False while the holder may still be alive. A dead holder on this machine is detected at once."""
        with suppress(Timeout):
            self._lease.acquire(timeout=0)
            self._is_released.clear()
            return True
        before, self._seen = self._seen, _last_heartbeat(self._path)
        if before and self._seen and before != self._seen:
            raise LockHeld(self._busy_message)
        return False

    def acquire(self) -> None:
        while not self.try_acquire():
            time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        self._is_released.set()
        with suppress(OSError):  # the share is unreachable, and the lease will expire
            self._lease.release()
