"""The jobs that are out with workers: their notes, their ends, and those that will never end."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.workers.channel import (
    NOTES,
    STOP,
    JobChannel,
    JobContext,
    JobFault,
    JobMessage,
    JobResult,
    perform,
)
from volucap_gs.batch.workers.executor import JobFuture, Worker, Workers

_SPOIL_THE_PROCESS = JobFault.MEMORY, JobFault.CRASHED, JobFault.DIED, JobFault.HUNG  # a CUDA error outlasts its job


@dataclass(eq=False)
class Job:
    worker: Worker
    doing: str
    work: Callable[[JobChannel], Any]
    on_end: Callable[[JobResult], None]
    on_note: Callable[[JobMessage], None] = lambda note: None
    folder: Path = field(init=False)
    future: JobFuture = field(init=False)
    heard_at: float = field(default_factory=time.monotonic)
    read_bytes: int = 0
    is_stopping: bool = False


class Dispatch:
    def __init__(self, workers: Workers, desk: BatchDir, hang_seconds: float, deadline: float) -> None:
        self.workers, self.jobs = workers, list[Job]()
        self._desk, self._hang_seconds, self._deadline = desk, hang_seconds, deadline
        self.found_disk_full = False
        self.engaged: set[Worker] = set()  # in someone else's work on the same cluster, perhaps for ever
        self._serials, self._news = count(), Event()

    def idle(self) -> list[Worker]:
        busy = {job.worker for job in self.jobs}
        return sorted((each for each in self.workers.present() if each not in busy), key=self.engaged.__contains__)

    @property
    def awaits_jobs(self) -> bool:
        return any(job.worker not in self.engaged for job in self.jobs)

    def start(self, job: Job) -> None:
        """If the storage fails, it raises and nothing has started."""
        worker, job.folder = job.worker, self._desk.jobs / str(next(self._serials))
        job.folder.mkdir()
        errand = JobContext(
            str(self._desk.out), str(job.folder), worker.device, worker.cores, self._deadline - time.time()
        )
        try:
            job.future = self.workers.submit(worker, partial(perform, job.work, errand))
        except Exception as error:  # each executor has its own words for a worker that died while it was idle
            job.future = failed = Future[JobResult]()
            failed.set_exception(error)
        job.future.add_done_callback(lambda _: self._news.set())
        self.jobs.append(job)

    def stop_at_boundary(self, job: Job) -> None:
        (job.folder / STOP).touch()
        job.is_stopping = True

    def excuse_silence(self) -> None:
        for job in self.jobs:
            job.heard_at = time.monotonic()

    def wait(self, seconds: float) -> None:
        self._news.wait(seconds)
        self._news.clear()

    def collect(self) -> None:
        present = self.workers.present()
        for job in list(self.jobs):
            is_done = job.future.done()  # asked first, so that its last notes are read
            self._read_notes(job)
            if is_done or job.read_bytes:
                self.engaged.discard(job.worker)
            if is_done:
                self._end(job, _result_of(job.future))
            elif job.worker not in present:
                self.workers.withdraw(job.worker, job.future)
                self._end(job, JobResult(fault=JobFault.DIED))
            elif time.monotonic() - job.heard_at > self._hang_seconds:
                self._give_up(job)

    def _give_up(self, job: Job) -> None:
        self.workers.withdraw(job.worker, job.future)
        minutes = f"{self._hang_seconds / 60:g} minutes"
        if self.workers.may_join and not job.read_bytes:
            self.engaged.add(job.worker)
            self._end(job, JobResult(fault=JobFault.STOPPED, text=f"It has been busy with other work for {minutes}."))
        else:
            self._end(job, JobResult(fault=JobFault.HUNG, text=f"It gave no sign for {minutes}."))

    def _read_notes(self, job: Job) -> None:
        with suppress(FileNotFoundError), (job.folder / NOTES).open("rb") as file:
            file.seek(job.read_bytes)
            for line in [line for line in file if line.endswith(b"\n")]:
                job.read_bytes, job.heard_at = job.read_bytes + len(line), time.monotonic()
                if note := _parsed(line):
                    job.on_note(note)

    def _end(self, job: Job, outcome: JobResult) -> None:
        self.jobs.remove(job)
        shutil.rmtree(job.folder, ignore_errors=True)
        if outcome.fault in _SPOIL_THE_PROCESS and job.worker in self.workers.present():
            self.workers.replace(job.worker)
        self.found_disk_full |= outcome.fault is JobFault.DISK
        job.on_end(outcome)

    def dismiss_all(self) -> None:
        for job in list(self.jobs):
            with suppress(OSError):
                self._read_notes(job)
            self._end(job, JobResult(fault=JobFault.STOPPED))


def _parsed(line: bytes) -> JobMessage | None:
    try:
        return JobMessage.model_validate_json(line)
    except ValueError:
        return None


def _result_of(future: JobFuture) -> JobResult:
    try:
        return future.result()
    except Exception as error:
        return JobResult(fault=JobFault.DIED, trace=f"{type(error).__name__}: {error}")
