"""A batch from its checks to its summary."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from volucap_gs.batch import batch_dir as desks
from volucap_gs.batch.checks import Checks
from volucap_gs.batch.estimates import batch_seconds
from volucap_gs.batch.scheduler import Scheduler
from volucap_gs.batch.summary import BatchSummary, State
from volucap_gs.batch.summary_files import write_summary
from volucap_gs.batch.take_spec import QueueEntry
from volucap_gs.batch.take_status import statuses_for
from volucap_gs.batch.workers.channel import is_disk_full
from volucap_gs.batch.workers.dispatch import Dispatch
from volucap_gs.batch.workers.executor import Workers
from volucap_gs.core.parsing import size_text

TICK_SECONDS, SUMMARY_SECONDS, PAIRING_SECONDS = 0.3, 2.0, 30.0
_RESUME = "run the same command to resume"


@dataclass(frozen=True)
class BatchOptions:
    out: Path
    until: datetime | None = None
    dry_run: bool = False
    checks_calibration: bool = True
    hang_seconds: float = 1200.0


class BatchListener(Protocol):
    def say(self, text: str, tone: str | None) -> None: ...

    def checked(self, summary: BatchSummary) -> None:
        """Once, before any training."""

    def progressed(self, summary: BatchSummary) -> None: ...


class _Over(Exception):
    """The batch ends early. Its text says why."""


class BatchRunner:
    def __init__(
        self,
        entries: Sequence[QueueEntry],
        workers: Workers,
        desk: desks.BatchDir,
        options: BatchOptions,
        watcher: BatchListener,
    ):
        self._desk, self._options, self._watcher = desk, options, watcher
        self._deadline = options.until.timestamp() if options.until else math.inf
        self._takes = statuses_for(entries, desk, watcher.say)
        self._dispatch = Dispatch(workers, desk, options.hang_seconds, self._deadline)
        self._checks = Checks(self._takes, self._dispatch, watcher.say, options.checks_calibration)
        self._training = Scheduler(self._takes, self._dispatch, self._checks)
        self._started = datetime.now().astimezone()
        self._paired_at = self._written_at = self._troubled_since = self._stalled_since = -math.inf
        self._written_states: list[State] = []
        self._bytes_free = shutil.disk_usage(desk.path).free

    def run(self) -> BatchSummary:
        reason = "It was cut short by an error."
        try:
            while self._patient_step():
                self._dispatch.wait(TICK_SECONDS)
            reason = ""
        except _Over as over:
            reason = str(over)
        except KeyboardInterrupt:
            reason = f"It was interrupted. Finished frames are kept: {_RESUME}."
        finally:
            summary = self._close(reason or None)
        return summary

    def _patient_step(self) -> bool:
        try:
            if not desks.is_reachable(self._desk.jobs):
                if desks.is_reachable(self._desk.path) and not desks.is_reachable(self._desk.jobs):
                    raise _Over(f"Another batch has taken {self._desk.out} over.")
                raise OSError("it is out of reach")
            goes_on, self._troubled_since = self._step(), -math.inf
            return goes_on
        except OSError as error:
            if is_disk_full(error):
                raise self._full_disk() from None
            if self._troubled_since < 0:
                self._troubled_since = time.monotonic()
                self._watcher.say(f"Waiting for {self._desk.out}: {error}", "warn")
            if time.monotonic() - self._troubled_since > desks.PATIENCE_SECONDS:
                raise _Over(f"{self._desk.out} stayed unusable ({error}): reconnect it, and {_RESUME}.") from None
            self._dispatch.excuse_silence()
            return True

    def _full_disk(self) -> _Over:
        return _Over(f"The disk of {self._desk.out} is full. Finished frames are kept: make room, and {_RESUME}.")

    def _step(self) -> bool:
        dispatch = self._dispatch
        dispatch.collect()
        if dispatch.found_disk_full:
            raise self._full_disk()
        if time.time() >= self._deadline:
            self._wind_down()
        else:
            self._hand_out()
        self._keep_records()
        return dispatch.awaits_jobs or self._goes_on_idle()

    def _wind_down(self) -> None:
        for job in self._dispatch.jobs:
            if not job.is_stopping:
                self._dispatch.stop_at_boundary(job)
        if not self._dispatch.awaits_jobs and any(take.is_open for take in self._takes):
            raise _Over(f"It stopped at {self._options.until:%H:%M}, as --until asked: {_RESUME}.")

    def _hand_out(self) -> None:
        if not self._dispatch.awaits_jobs or time.monotonic() - self._paired_at > PAIRING_SECONDS:
            self._checks.pair()
            self._paired_at = time.monotonic()
        self._checks.hand_out()
        is_checking = any(take.state is State.CHECKING for take in self._takes) or not self._checks.usable()
        if not (self._checks.are_passed or self._dispatch.awaits_jobs or is_checking):
            self._pass_checks()
        if self._checks.are_passed and not self._options.dry_run:
            self._training.hand_out()

    def _pass_checks(self) -> None:
        self._checks.are_passed, summary = True, self._summary()
        self._watcher.checked(summary)
        if summary.bytes_needed > summary.bytes_free:
            raise _Over(
                f"The night needs about {size_text(summary.bytes_needed)}, but the disk of {self._desk.out} has "
                f"{size_text(summary.bytes_free)} free: make room, choose another --out, or add --no-ply."
            )

    def _goes_on_idle(self) -> bool:
        """No job is under way. Dask workers may still come, or come free."""
        if not any(take.is_open for take in self._takes) or (self._checks.are_passed and self._options.dry_run):
            return False
        if self._training.awaits_lock or self._dispatch.jobs:
            return True
        faults = [worker.fault for worker in self._checks.worker_rows()]
        if not self._dispatch.workers.may_join or (faults and all(faults) and not self._checks.are_passed):
            raise _Over("No worker can be used: fix what is named above.")
        if self._stalled_since < 0:
            self._stalled_since = time.monotonic()
            self._watcher.say("Waiting for a worker.", None)
        if time.monotonic() - self._stalled_since > self._options.hang_seconds:
            raise _Over(f"No worker came for {self._options.hang_seconds / 60:g} minutes: start some, and {_RESUME}.")
        return True

    def _keep_records(self) -> None:
        if self._dispatch.jobs:
            self._stalled_since = -math.inf
        if not self._options.dry_run and time.monotonic() - self._written_at > SUMMARY_SECONDS:
            self._bytes_free, states = shutil.disk_usage(self._desk.path).free, [take.state for take in self._takes]
            summary, self._written_at = self._summary(), time.monotonic()
            if self._checks.are_passed:
                self._watcher.progressed(summary)
            with suppress(PermissionError):  # a spreadsheet or a reader on Windows holds the file
                self._write(summary, self._checks.are_passed and states != self._written_states)
            self._written_states = states

    def _write(self, summary: BatchSummary, in_all_forms: bool) -> None:
        for take in self._takes:
            take.write_log()
        write_summary(self._desk, summary, in_all_forms)

    def _summary(self, is_running: bool = True, reason: str | None = None) -> BatchSummary:
        trials, workers = self._checks.trials(), len(self._checks.usable())
        left = [(take.estimate(trials), take.remaining) for take in self._takes if take.is_open]
        known = [(estimate, rest.widest(workers)) for estimate, rest in left if estimate and rest]
        # Only the last takes of a night are split, and never more at once than there are workers.
        open_takes = [take for take in self._takes if take.is_open]
        last = open_takes[-workers:] if workers > 1 else []
        rows = [take.row(trials, take in last) for take in self._takes]
        return BatchSummary(
            is_running=is_running,
            reason=reason,
            started=self._started,
            updated=datetime.now().astimezone(),
            until=self._options.until.astimezone() if self._options.until else None,
            seconds_left=round(batch_seconds(known, workers), 1) if known else None,
            bytes_needed=sum(row.bytes_needed for row in rows),
            bytes_free=self._bytes_free,
            workers=self._checks.worker_rows(),
            takes=rows,
        )

    def _close(self, reason: str | None) -> BatchSummary:
        self._dispatch.dismiss_all()
        self._training.release()
        if self._options.dry_run:
            return self._summary(False, reason)
        for take in self._takes:
            if take.is_open:
                take.set(State.STOPPED)
                take.log(reason or "")
        summary = self._summary(False, reason)
        self._desk.free_reserve()
        try:
            if desks.is_reachable(self._desk.jobs):
                self._write(summary, True)
        except OSError as error:
            self._watcher.say(f"The summary could not be written in full: {error}", "bad")
        return summary


def run_batch(
    entries: Sequence[QueueEntry], connect: Callable[[], Workers], options: BatchOptions, watcher: BatchListener
) -> BatchSummary:
    desk = desks.BatchDir(options.out)
    with closing(connect()) as workers, desk.opened():
        return BatchRunner(entries, workers, desk, options, watcher).run()
