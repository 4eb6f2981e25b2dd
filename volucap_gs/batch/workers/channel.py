"""A job's line to its batch: a folder on the storage that they share, whatever started the job.

The job appends notes to a file there. The batch asks it to stop with another, and dismisses it by removing the folder.
"""

import errno
import shutil
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from threading import Lock
from typing import Any

from pydantic import BaseModel

from volucap_gs.batch import batch_dir
from volucap_gs.core.errors import DeviceMemoryError, DiskFull, UserError
from volucap_gs.report.page import printable
from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Planned, Progressed, Warned
from volucap_gs.runs.records import FrameRecord

NOTES, STOP = "notes.jsonl", "stop"
PULSE_SECONDS = 1.0
_CACHE_SECONDS = 15  # a share's client may show a new folder this late


class JobMessage(BaseModel):
    """One with nothing in it says that the job is moving."""

    said: str | None = None
    warning: str | None = None
    reached: int | None = None
    finished: FrameRecord | None = None
    seconds: float = 0.0  # from reaching that frame
    failed: tuple[int, str] | None = None


class JobFault(StrEnum):
    STOPPED = "stopped"
    AWAY = "lost its storage for a while"
    DISK = "found the disk full"
    REFUSED = "refused"
    MEMORY = "ran out of memory"
    CRASHED = "crashed"
    DIED = "died"
    HUNG = "hung"


@dataclass(frozen=True)
class JobResult:
    value: Any = None
    fault: JobFault | None = None
    text: str = ""
    trace: str = ""


@dataclass(frozen=True)
class JobContext:
    out: str
    folder: str
    device: str
    cores: int | None
    seconds_left: float  # the job's own count, for when the batch has died


class Stopped(Exception):
    pass


class JobChannel:
    def __init__(self, errand: JobContext) -> None:
        self.device, self.cores, self.desk = errand.device, errand.cores, batch_dir.BatchDir(Path(errand.out))
        self.needs = [self.desk.path]  # folders to wait for
        self.stops_anywhere = False
        self._folder, self._deadline = Path(errand.folder), time.monotonic() + errand.seconds_left
        self._pulsed_at = self._reached_at = 0.0
        self._unsent, self._lock = "", Lock()

    def open(self) -> bool:
        """False if the job has been started before: Dask runs a dead worker's job again by itself."""
        deadline = time.monotonic() + _CACHE_SECONDS
        while not batch_dir.is_reachable(self._folder) and time.monotonic() < deadline:
            time.sleep(0.2)
        if not batch_dir.is_reachable(self._folder):
            raise UserError(f"It does not see {self.desk.path}: give every machine that storage under the same path.")
        with suppress(FileExistsError):
            (self._folder / NOTES).touch(exist_ok=False)
            self.send(JobMessage())
            return True
        return False

    def send(self, note: JobMessage) -> None:
        with self._lock:
            self._unsent += note.model_dump_json(exclude_defaults=True) + "\n"
            with suppress(OSError):  # it goes with the next one
                with (self._folder / NOTES).open("a", encoding="utf-8") as file:
                    file.write("\n" + self._unsent)  # a write that failed may have left half a line
                self._unsent = ""

    def wait_for_storage(self) -> bool:
        started, had_to_wait = time.monotonic(), False
        while away := [folder for folder in self.needs if not batch_dir.is_reachable(folder)]:
            if time.monotonic() - started > batch_dir.PATIENCE_SECONDS:
                raise UserError(f"{away[0]} has stayed out of reach: reconnect it, then run the same command again.")
            self.send(
                JobMessage()
                if had_to_wait
                else JobMessage(said=printable(f"Waiting for {away[0]}, which is out of reach"))
            )
            had_to_wait = True
            time.sleep(PULSE_SECONDS)
        return had_to_wait

    def _obey(self, is_at_boundary: bool) -> None:
        is_dismissed = not batch_dir.is_reachable(self._folder) and batch_dir.is_reachable(self.desk.path)
        if is_dismissed and not batch_dir.is_reachable(self._folder):  # the share may have come back in between
            raise Stopped
        with suppress(OSError):
            if is_at_boundary and (time.monotonic() > self._deadline or (self._folder / STOP).exists()):
                raise Stopped

    def reaching(self, frame: int) -> None:
        self.wait_for_storage()
        self._obey(is_at_boundary=True)
        self._reached_at = time.monotonic()
        self.send(JobMessage(reached=frame))

    def hear(self, event: Event) -> None:
        match event:
            case Progressed() if time.monotonic() - self._pulsed_at >= PULSE_SECONDS:
                self._pulsed_at = time.monotonic()
                self._obey(self.stops_anywhere)
                self.send(JobMessage())
            case Planned(lines):
                self.send(JobMessage(said=printable("\n".join(f"{name:<11}{text}" for name, text in lines.items()))))
            case Warned(text):
                self.send(JobMessage(warning=printable(text)))
            case FrameFinished(record):
                self.send(JobMessage(finished=record, seconds=self._reached_at and time.monotonic() - self._reached_at))
            case FrameFailed(frame, reason):
                self.send(JobMessage(failed=(frame, printable(reason))))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, DiskFull) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


def _outcome_of(error: Exception, line: JobChannel) -> JobResult:
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    trace = "" if isinstance(error, UserError) else "".join(traceback.format_exception(error))
    if isinstance(error, Stopped):
        return JobResult(fault=JobFault.STOPPED)
    with suppress(UserError):
        if line.wait_for_storage():
            return JobResult(fault=JobFault.AWAY)
    with suppress(OSError):  # libraries word a full disk in their own ways
        if is_disk_full(error) or shutil.disk_usage(line.desk.path).free < 1e6:
            return JobResult(fault=JobFault.DISK, text=text)
    if isinstance(error, DeviceMemoryError | MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return JobResult(fault=JobFault.MEMORY, text=text, trace=trace)
    return JobResult(
        fault=JobFault.REFUSED if isinstance(error, UserError) else JobFault.CRASHED, text=text, trace=trace
    )


def perform(work: Callable[[JobChannel], Any], errand: JobContext) -> JobResult:
    """What a worker is sent. It raises nothing, so that neither executor has to carry an exception."""
    line = JobChannel(errand)
    try:
        if not line.open():
            return JobResult(fault=JobFault.DIED)
    except (UserError, OSError) as error:
        return JobResult(fault=JobFault.REFUSED, text=str(error))
    try:
        return JobResult(work(line))
    except Exception as error:
        return _outcome_of(error, line)
    finally:
        line.send(JobMessage())
