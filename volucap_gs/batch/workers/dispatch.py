"""Starts jobs on workers, reads their messages and results, and times out those that hang."""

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
    MESSAGES_FILE,
    STOP,
    JobChannel,
    JobContext,
    JobFault,
    JobMessage,
    JobResult,
    run_job,
)
from volucap_gs.batch.workers.executor import Worker, Workers

# A CUDA error persists for the life of its process.
_NEEDS_RESTART = JobFault.OUT_OF_MEMORY, JobFault.CRASHED, JobFault.DIED, JobFault.HUNG


@dataclass(eq=False)
class WorkerJob:
    worker: Worker
    doing: str
    work: Callable[[JobChannel], Any]
    on_end: Callable[[JobResult], None]
    on_message: Callable[[JobMessage], None] = lambda message: None
    folder: Path = field(init=False)
    future: Future[Any] = field(init=False)
    last_heard: float = field(default_factory=time.monotonic)
    read_bytes: int = 0
    is_stopping: bool = False


class Dispatcher:
    def __init__(self, workers: Workers, batch_dir: BatchDir, hang_seconds: float, deadline: float) -> None:
        self.workers, self.jobs = workers, list[WorkerJob]()
        self._dir, self._hang_seconds, self._deadline = batch_dir, hang_seconds, deadline
        self.found_disk_full = False
        self.busy_elsewhere: set[Worker] = set()  # running another client's tasks, perhaps indefinitely
        self._serials, self._job_ended = count(), Event()

    def idle(self) -> list[Worker]:
        busy = {job.worker for job in self.jobs}
        return sorted((each for each in self.workers.alive() if each not in busy), key=self.busy_elsewhere.__contains__)

    @property
    def awaits_jobs(self) -> bool:
        return any(job.worker not in self.busy_elsewhere for job in self.jobs)

    def start(self, job: WorkerJob) -> None:
        """If the storage fails, it raises and nothing has started."""
        worker, job.folder = job.worker, self._dir.jobs / str(next(self._serials))
        job.folder.mkdir()
        seconds_left = self._deadline - time.time()
        context = JobContext(str(self._dir.out), str(job.folder), worker.device, worker.cores, seconds_left)
        try:
            job.future = self.workers.submit(worker, partial(run_job, job.work, context))
        except Exception as error:  # each executor raises its own error for a worker that died while it was idle
            job.future = failed = Future[JobResult]()
            failed.set_exception(error)
        job.future.add_done_callback(lambda _: self._job_ended.set())
        self.jobs.append(job)

    def stop_at_boundary(self, job: WorkerJob) -> None:
        (job.folder / STOP).touch()
        job.is_stopping = True

    def reset_hang_timers(self) -> None:
        for job in self.jobs:
            job.last_heard = time.monotonic()

    def wait(self, seconds: float) -> None:
        self._job_ended.wait(seconds)
        self._job_ended.clear()

    def collect(self) -> None:
        alive = self.workers.alive()
        for job in list(self.jobs):
            is_done = job.future.done()  # checked first, so that its last messages are read
            self._read_messages(job)
            if is_done or job.read_bytes:
                self.busy_elsewhere.discard(job.worker)
            if is_done:
                self._end(job, _result_of(job.future))
            elif job.worker not in alive:
                self.workers.cancel(job.worker, job.future)
                self._end(job, JobResult(fault=JobFault.DIED))
            elif time.monotonic() - job.last_heard > self._hang_seconds:
                self._time_out(job)

    def _time_out(self, job: WorkerJob) -> None:
        self.workers.cancel(job.worker, job.future)
        minutes = f"{self._hang_seconds / 60:g} minutes"
        if self.workers.is_elastic and not job.read_bytes:
            self.busy_elsewhere.add(job.worker)
            self._end(job, JobResult(fault=JobFault.STOPPED, text=f"It has been busy with other work for {minutes}."))
        else:
            self._end(job, JobResult(fault=JobFault.HUNG, text=f"It showed no progress for {minutes}."))

    def _read_messages(self, job: WorkerJob) -> None:
        with suppress(FileNotFoundError), (job.folder / MESSAGES_FILE).open("rb") as file:
            file.seek(job.read_bytes)
            for line in [line for line in file if line.endswith(b"\n")]:
                job.read_bytes, job.last_heard = job.read_bytes + len(line), time.monotonic()
                if message := _parse_message(line):
                    job.on_message(message)

    def _end(self, job: WorkerJob, result: JobResult) -> None:
        self.jobs.remove(job)
        shutil.rmtree(job.folder, ignore_errors=True)
        if result.fault in _NEEDS_RESTART and job.worker in self.workers.alive():
            self.workers.replace(job.worker)
        self.found_disk_full |= result.fault is JobFault.DISK_FULL
        job.on_end(result)

    def cancel_all(self) -> None:
        for job in list(self.jobs):
            with suppress(OSError):
                self._read_messages(job)
            self._end(job, JobResult(fault=JobFault.STOPPED))


def _parse_message(line: bytes) -> JobMessage | None:
    try:
        return JobMessage.model_validate_json(line)
    except ValueError:
        return None


def _result_of(future: Future[Any]) -> JobResult:
    try:
        return future.result()
    except Exception as error:
        return JobResult(fault=JobFault.DIED, trace=f"{type(error).__name__}: {error}")
