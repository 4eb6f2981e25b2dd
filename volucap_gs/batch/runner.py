"""A batch's main loop: checks, scheduling and the summary."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_fixed

from volucap_gs.batch.batch_dir import STORAGE_WAIT_SECONDS, BatchDir, is_reachable
from volucap_gs.batch.checks import BatchChecks
from volucap_gs.batch.estimates import batch_seconds
from volucap_gs.batch.scheduler import Scheduler
from volucap_gs.batch.summary import BatchSummary, TakeState, keep_earlier_summary, write_summary
from volucap_gs.batch.take_spec import QueueEntry
from volucap_gs.batch.take_status import make_statuses
from volucap_gs.batch.workers.channel import is_disk_full
from volucap_gs.batch.workers.dispatch import Dispatcher
from volucap_gs.batch.workers.executor import Workers
from volucap_gs.core.parsing import size_text

TICK_SECONDS, SUMMARY_SECONDS, PAIRING_SECONDS = 0.3, 2.0, 30.0
_RESUME = "run the same command to resume"


@dataclass(frozen=True)
class BatchOptions:
    out: Path
    until: datetime | None = None
    dry_run: bool = False
    hang_seconds: float = 1200.0


class BatchListener(Protocol):
    def say(self, text: str, tone: str | None) -> None: ...

    def checked(self, summary: BatchSummary) -> None:
        """Once, before any training."""

    def progressed(self, summary: BatchSummary) -> None: ...


class _Abort(Exception):
    """The batch ends early. Its text says why."""


class BatchRunner:
    def __init__(
        self,
        entries: Sequence[QueueEntry],
        workers: Workers,
        batch_dir: BatchDir,
        options: BatchOptions,
        listener: BatchListener,
    ):
        self._dir, self._options, self._listener = batch_dir, options, listener
        self._deadline = options.until.timestamp() if options.until else math.inf
        self._takes = make_statuses(entries, batch_dir, listener.say)
        self._dispatcher = Dispatcher(workers, batch_dir, options.hang_seconds, self._deadline)
        self._checks = BatchChecks(self._takes, self._dispatcher, listener.say)
        self._scheduler = Scheduler(self._takes, self._dispatcher, self._checks)
        self._earlier = [] if options.dry_run else keep_earlier_summary(batch_dir)
        self._started = datetime.now().astimezone()
        self._paired_at = self._written_at = self._stalled_since = -math.inf
        self._written_states: list[TakeState] = []
        self._bytes_free = shutil.disk_usage(batch_dir.path).free

    def run(self) -> BatchSummary:
        reason = "The batch was ended by an error."
        try:
            while self._step_through_outages():
                self._dispatcher.wait(TICK_SECONDS)
            reason = ""
        except _Abort as abort:
            reason = str(abort)
        except KeyboardInterrupt:
            reason = f"The batch was interrupted. Finished frames are kept: {_RESUME}."
        finally:
            summary = self._close(reason or None)
        return summary

    def _step_through_outages(self) -> bool:
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, OSError) and not is_disk_full(error)),
            stop=stop_after_delay(STORAGE_WAIT_SECONDS),
            wait=wait_fixed(TICK_SECONDS),
            before_sleep=self._on_outage,
            reraise=True,
        )
        try:
            return retrying(self._step)
        except OSError as error:
            if is_disk_full(error):
                raise self._disk_full_error() from None
            raise _Abort(f"{self._dir.out} is still unusable ({error}): reconnect it, and {_RESUME}.") from None

    def _on_outage(self, state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            self._listener.say(f"Waiting for {self._dir.out}: {state.outcome.exception()}", "warn")
        self._dispatcher.reset_hang_timers()

    def _disk_full_error(self) -> _Abort:
        return _Abort(f"The disk of {self._dir.out} is full. Finished frames are kept: make room, and {_RESUME}.")

    def _step(self) -> bool:
        """False once the batch has nothing more to do."""
        if not is_reachable(self._dir.jobs):
            if is_reachable(self._dir.path) and not is_reachable(self._dir.jobs):  # a share may have just come back
                raise _Abort(f"Another batch has taken over {self._dir.out}.")
            raise OSError("it is unreachable")
        dispatcher = self._dispatcher
        dispatcher.collect()
        if dispatcher.found_disk_full:
            raise self._disk_full_error()
        if time.time() >= self._deadline:
            self._stop_at_deadline()
        else:
            self._assign_jobs()
        self._update_summary()
        return dispatcher.awaits_jobs or self._continues_idle()

    def _stop_at_deadline(self) -> None:
        for job in self._dispatcher.jobs:
            if not job.is_stopping:
                self._dispatcher.stop_at_boundary(job)
        if not self._dispatcher.awaits_jobs and any(take.is_open for take in self._takes):
            raise _Abort(f"The batch stopped at {self._options.until:%H:%M}, as --until asked: {_RESUME}.")

    def _assign_jobs(self) -> None:
        if not self._dispatcher.awaits_jobs or time.monotonic() - self._paired_at > PAIRING_SECONDS:
            self._checks.resolve_held_takes()
            self._paired_at = time.monotonic()
        self._checks.assign_jobs()
        is_checking = any(take.state is TakeState.CHECKING for take in self._takes) or not self._checks.usable()
        if not (self._checks.first_round_done or self._dispatcher.awaits_jobs or is_checking):
            self._end_first_round()
        if self._checks.first_round_done and not self._options.dry_run:
            self._scheduler.assign_jobs()

    def _end_first_round(self) -> None:
        self._checks.first_round_done, summary = True, self._summary()
        self._listener.checked(summary)
        if summary.bytes_needed > summary.bytes_free:
            raise _Abort(
                f"The batch needs about {size_text(summary.bytes_needed)}, but the disk of {self._dir.out} has "
                f"{size_text(summary.bytes_free)} free: make room, choose another --out, or add --no-ply."
            )

    def _continues_idle(self) -> bool:
        """Whether to keep waiting when no job is running: Dask workers may still join or become free."""
        if not any(take.is_open for take in self._takes) or (self._checks.first_round_done and self._options.dry_run):
            return False
        if self._scheduler.awaits_lock or self._dispatcher.jobs:
            return True
        faults = [worker.fault for worker in self._checks.worker_rows()]
        if not self._dispatcher.workers.is_elastic or (faults and all(faults) and not self._checks.first_round_done):
            raise _Abort("No worker can be used: fix what is named above.")
        if self._stalled_since < 0:
            self._stalled_since = time.monotonic()
            self._listener.say("Waiting for a worker.", None)
        if time.monotonic() - self._stalled_since > self._options.hang_seconds:
            raise _Abort(
                f"No worker was available for {self._options.hang_seconds / 60:g} minutes: start some, and {_RESUME}."
            )
        return True

    def _update_summary(self) -> None:
        if self._dispatcher.jobs:
            self._stalled_since = -math.inf
        if not self._options.dry_run and time.monotonic() - self._written_at > SUMMARY_SECONDS:
            self._bytes_free, states = shutil.disk_usage(self._dir.path).free, [take.state for take in self._takes]
            summary, self._written_at = self._summary(), time.monotonic()
            if self._checks.first_round_done:
                self._listener.progressed(summary)
            with suppress(PermissionError):  # a spreadsheet or a reader on Windows holds the file
                self._write(summary, self._checks.first_round_done and states != self._written_states)
            self._written_states = states

    def _write(self, summary: BatchSummary, all_formats: bool) -> None:
        for take in self._takes:
            take.write_log()
        write_summary(self._dir, summary, all_formats)

    def _summary(self, is_running: bool = True, reason: str | None = None) -> BatchSummary:
        timings, workers = self._checks.timings(), len(self._checks.usable())
        open_takes = [take for take in self._takes if take.is_open]
        left = [(take.estimate(timings), take.pending) for take in open_takes]
        known = [(estimate, rest.max_parallelism(workers)) for estimate, rest in left if estimate and rest]
        # Only the last takes of a batch are split, and never more at once than there are workers.
        last = open_takes[-workers:] if workers > 1 else []
        rows = [take.row(timings, take in last) for take in self._takes]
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
            earlier=self._earlier,
        )

    def _close(self, reason: str | None) -> BatchSummary:
        self._dispatcher.cancel_all()
        self._scheduler.release()
        if self._options.dry_run:
            return self._summary(False, reason)
        for take in self._takes:
            if take.is_open:
                take.set(TakeState.STOPPED)
                take.log(reason or "")
        summary = self._summary(False, reason)
        self._dir.free_reserve()
        try:
            if is_reachable(self._dir.jobs):
                self._write(summary, True)
        except OSError as error:
            self._listener.say(f"The summary could not be written in full: {error}", "bad")
        return summary


def run_batch(
    entries: Sequence[QueueEntry], connect: Callable[[], Workers], options: BatchOptions, listener: BatchListener
) -> BatchSummary:
    batch_dir = BatchDir(options.out)
    with closing(connect()) as workers, batch_dir.opened():
        return BatchRunner(entries, workers, batch_dir, options, listener).run()
