"""The mailbox between a job and its batch: a folder on shared storage, the same for local and Dask workers.

The job appends messages to a file there. The batch creates a stop file to end it after the current frame, and deletes
the folder to cancel it at once.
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

from volucap_gs.batch.batch_dir import STORAGE_WAIT_SECONDS, BatchDir, is_reachable
from volucap_gs.core.errors import DeviceMemoryError, DiskFull, UserError
from volucap_gs.core.names import printable
from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Planned, Progressed, Warned
from volucap_gs.runs.records import FrameRecord

MESSAGES_FILE, STOP = "notes.jsonl", "stop"
HEARTBEAT_SECONDS = 1.0
_CACHE_SECONDS = 15  # a network share's directory cache may hide a new folder this long


class JobMessage(BaseModel):
    """An empty message is a heartbeat."""

    text: str | None = None
    warning: str | None = None
    reached: int | None = None
    finished: FrameRecord | None = None
    seconds: float = 0.0  # since that frame was reached
    failed: tuple[int, str] | None = None


class JobFault(StrEnum):
    STOPPED = "stopped"
    STORAGE_LOST = "lost its storage for a while"
    DISK_FULL = "found the disk full"
    USER_ERROR = "failed"
    OUT_OF_MEMORY = "ran out of memory"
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
    seconds_left: float  # until the deadline, which the job keeps even if the batch dies


class JobStopped(Exception):
    """The batch has stopped or cancelled the job, or the deadline has passed."""


class JobChannel:
    def __init__(self, context: JobContext) -> None:
        self.device, self.cores, self.batch_dir = context.device, context.cores, BatchDir(Path(context.out))
        self.required_folders = [self.batch_dir.path]
        self.stops_anywhere = False  # not only between frames
        self._folder, self._deadline = Path(context.folder), time.monotonic() + context.seconds_left
        self._last_heartbeat = self._reached_at = 0.0
        self._unsent, self._lock = "", Lock()

    def open(self) -> bool:
        """False if the job has been started before: Dask runs a dead worker's job again by itself."""
        deadline = time.monotonic() + _CACHE_SECONDS
        while not is_reachable(self._folder) and time.monotonic() < deadline:
            time.sleep(0.2)
        if not is_reachable(self._folder):
            raise UserError(f"It cannot see {self.batch_dir.path}: mount it at the same path on every machine.")
        with suppress(FileExistsError):
            (self._folder / MESSAGES_FILE).touch(exist_ok=False)
            self.send(JobMessage())
            return True
        return False

    def send(self, message: JobMessage) -> None:
        with self._lock:
            self._unsent += message.model_dump_json(exclude_defaults=True) + "\n"
            with suppress(OSError):  # it is sent with the next message
                with (self._folder / MESSAGES_FILE).open("a", encoding="utf-8") as file:
                    file.write("\n" + self._unsent)  # a write that failed may have left half a line
                self._unsent = ""

    def wait_for_storage(self) -> bool:
        started, had_to_wait = time.monotonic(), False
        while missing := [folder for folder in self.required_folders if not is_reachable(folder)]:
            if time.monotonic() - started > STORAGE_WAIT_SECONDS:
                raise UserError(f"{missing[0]} is still unreachable: reconnect it, then run the same command again.")
            self.send(JobMessage(text=None if had_to_wait else printable(f"Waiting for {missing[0]} to reconnect")))
            had_to_wait = True
            time.sleep(HEARTBEAT_SECONDS)
        return had_to_wait

    def _raise_if_stopped(self, is_at_boundary: bool) -> None:
        is_cancelled = not is_reachable(self._folder) and is_reachable(self.batch_dir.path)
        if is_cancelled and not is_reachable(self._folder):  # the share may have come back in between
            raise JobStopped
        with suppress(OSError):
            if is_at_boundary and (time.monotonic() > self._deadline or (self._folder / STOP).exists()):
                raise JobStopped

    def before_frame(self, frame: int) -> None:
        self.wait_for_storage()
        self._raise_if_stopped(is_at_boundary=True)
        self._reached_at = time.monotonic()
        self.send(JobMessage(reached=frame))

    def on_event(self, event: Event) -> None:
        match event:
            case Progressed() if time.monotonic() - self._last_heartbeat >= HEARTBEAT_SECONDS:
                self._last_heartbeat = time.monotonic()
                self._raise_if_stopped(self.stops_anywhere)
                self.send(JobMessage())
            case Planned(lines):
                self.send(JobMessage(text=printable("\n".join(f"{name:<11}{text}" for name, text in lines.items()))))
            case Warned(text):
                self.send(JobMessage(warning=printable(text)))
            case FrameFinished(record):
                self.send(JobMessage(finished=record, seconds=self._reached_at and time.monotonic() - self._reached_at))
            case FrameFailed(frame, reason):
                self.send(JobMessage(failed=(frame, printable(reason))))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, DiskFull) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


def _classify_error(error: Exception, channel: JobChannel) -> JobResult:
    text = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    trace = "" if isinstance(error, UserError) else "".join(traceback.format_exception(error))
    if isinstance(error, JobStopped):
        return JobResult(fault=JobFault.STOPPED)
    with suppress(UserError):
        if channel.wait_for_storage():
            return JobResult(fault=JobFault.STORAGE_LOST)
    with suppress(OSError):  # libraries report a full disk in their own ways
        if is_disk_full(error) or shutil.disk_usage(channel.batch_dir.path).free < 1e6:
            return JobResult(fault=JobFault.DISK_FULL, text=text)
    if isinstance(error, DeviceMemoryError | MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return JobResult(fault=JobFault.OUT_OF_MEMORY, text=text, trace=trace)
    fault = JobFault.USER_ERROR if isinstance(error, UserError) else JobFault.CRASHED
    return JobResult(fault=fault, text=text, trace=trace)


def run_job(work: Callable[[JobChannel], Any], context: JobContext) -> JobResult:
    """A worker's entry point. It never raises, so that no executor has to pickle an exception."""
    channel = JobChannel(context)
    try:
        if not channel.open():
            return JobResult(fault=JobFault.DIED)
    except (UserError, OSError) as error:
        return JobResult(fault=JobFault.USER_ERROR, text=str(error))
    try:
        return JobResult(work(channel))
    except Exception as error:
        return _classify_error(error, channel)
    finally:
        channel.send(JobMessage())
