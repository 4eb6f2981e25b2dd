"""`OUT/batch`: the summary, the logs, and the mailbox folders of the running jobs."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from volucap_gs.core.lock import Lock
from volucap_gs.core.publish import atomic_write

STORAGE_WAIT_SECONDS = 600.0  # how long an unreachable network share is waited for
_RESERVE_BYTES = 2_000_000


def is_reachable(folder: Path | str) -> bool:
    """Unlike `Path.is_dir`, this never raises, whichever error a disconnected network share gives."""
    return os.path.isdir(folder)  # noqa: PTH112


class BatchDir:
    def __init__(self, out: Path) -> None:
        self.out, self.path = out, out / "batch"
        self.json_path = self.path / "summary.json"
        self.csv_path = self.path / "summary.csv"
        self.page_path = self.path / "summary.html"
        self.logs = self.path / "logs"
        self.passed_checks = self.path / "checked"
        self.lease_path = self.path / "lease"
        self.jobs = self.path / "jobs" / secrets.token_hex(6)
        self._reserve = self.jobs / "reserve"

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Locks the folder. Deletes earlier batches' mailboxes, which stops any of their jobs that still run."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = Lock(self.lease_path, f"Another batch is writing to {self.out}: wait for it, or choose another --out.")
        lock.acquire()
        try:
            for earlier in self.jobs.parent.glob("[0-9a-f]" * len(self.jobs.name)):  # `batch/jobs` may hold other files
                shutil.rmtree(earlier, ignore_errors=True)
            self.jobs.mkdir(parents=True)
            self._reserve.write_bytes(secrets.token_bytes(_RESERVE_BYTES))  # a disk may compress zeros
            yield
        finally:
            shutil.rmtree(self.jobs, ignore_errors=True)
            lock.release()

    def free_reserve(self) -> None:
        """So that the summary can be written to a full disk."""
        with suppress(OSError):
            self._reserve.unlink()

    def write(self, path: Path, text: str, encoding: str = "utf-8") -> None:
        with atomic_write(path, self.jobs) as temp_file:
            temp_file.write_text(text, encoding=encoding, newline="")
