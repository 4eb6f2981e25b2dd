"""A take that is being trained."""

from functools import partial

from volucap_gs.batch.batch_dir import is_reachable
from volucap_gs.batch.pending_frames import Assignment, PendingFrames
from volucap_gs.batch.splitting import PartKind, TakePart
from volucap_gs.batch.summary import TakeState
from volucap_gs.batch.take_status import TakeStatus
from volucap_gs.batch.workers import tasks
from volucap_gs.batch.workers.channel import JobFault, JobMessage, JobResult, is_disk_full
from volucap_gs.batch.workers.dispatch import Dispatcher, WorkerJob
from volucap_gs.batch.workers.executor import Worker
from volucap_gs.batch.workers.results import Shard
from volucap_gs.core.errors import UserError
from volucap_gs.core.lock import Lock
from volucap_gs.core.parsing import frames_text
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import Report


class ActiveTake:
    """Holds the run's lock for all its workers, and records their progress and failures."""

    def __init__(self, take: TakeStatus, folder: RunFolder, pending: PendingFrames) -> None:
        self.take, self.pending, self._folder = take, pending, folder
        self.jobs: dict[Assignment, WorkerJob] = {}
        self._lock: Lock | None = None
        self._is_locked = False

    def lock(self) -> bool:
        """False while another run holds the lock, or a dead run's lease has not yet expired."""
        try:
            self._lock = self._lock or self._folder.lock()
            if not self._is_locked and self._lock.try_acquire():
                self._is_locked = True
                self._folder.take_over()
            elif not self._is_locked and not self.take.reason:
                reason = "Another run has locked its folder. If that run has died, this one starts within a minute."
                self.take.set(TakeState.READY, reason)
                self.take.announce(reason, "warn")
        except UserError as error:
            self.take.fail(str(error))
        except OSError as error:
            self.release()
            if is_disk_full(error) or not is_reachable(self.take.batch_dir.path):  # affects every take
                raise
            self.take.fail(f"{self._folder.path} cannot be written ({error}): check the path and its permissions.")
        return self._is_locked

    def release(self) -> None:
        if self._lock and self._is_locked:
            self._lock.release()
        self._is_locked = False

    def start(self, part: TakePart, worker: Worker, dispatcher: Dispatcher) -> None:
        take, retries, ticket = self.take, self.take.retries, self._folder.issue_ticket()
        assert take.spec and take.preflight
        given_up = dict(retries.given_up) if self.pending.may_split else {}
        shard = Shard(ticket, part.frames or None, part.kind is PartKind.FIRST_KEY, given_up, dict(retries.remarks))
        assignment, what = Assignment(part), _describe(part, self.pending)
        on_end = partial(self._on_end, assignment, worker, ticket)
        work = partial(tasks.train, take.spec, shard, take.preflight.calibration_check)
        job = WorkerJob(worker, f"{take.label}, {what}", work, on_end, partial(self._on_message, assignment, worker))
        dispatcher.start(job)
        self.pending.begin(assignment)
        self.jobs[assignment] = job
        take.set(TakeState.RUNNING)
        take.workers += [worker.name] * (worker.name not in take.workers)
        take.announce(f"{worker.name} starts on {what}.")

    def _on_message(self, assignment: Assignment, worker: Worker, message: JobMessage) -> None:
        take = self.take
        take.log(message.text or "")
        if message.warning:
            take.warn(message.warning)
        if message.reached is not None:
            assignment.current_frame = message.reached
        if record := message.finished:
            assignment.current_frame = None
            self.pending.mark_done(record.frame, record)
            take.throughput.add(record, message.seconds)
            take.retries.record_progress()
            take.log("\n".join(f"Frame {record.frame}: {text}" for text in (*record.warnings, *record.extra_work)))
            seconds = message.seconds or record.train_seconds
            take.announce(f"Frame {record.frame} finished on {worker.name}: {record.splats:,} splats, {seconds:.0f} s")
        if message.failed:
            assignment.current_frame, (frame, reason) = None, message.failed
            take.retries.given_up[frame] = reason
            take.announce(f"Frame {frame} failed: {reason}.", "bad")

    def _on_end(self, assignment: Assignment, worker: Worker, ticket: str, result: JobResult) -> None:
        take = self.take
        self._folder.revoke(ticket)
        del self.jobs[assignment]
        take.log(result.trace)
        if result.fault is None:
            self._apply_report(assignment.part, result.value)
        elif result.fault in (JobFault.STORAGE_LOST, JobFault.DISK_FULL):
            take.announce(f"{worker.name} {result.fault}. {result.text}", "warn")
        elif result.fault is not JobFault.STOPPED:
            take.announce(take.retries.record_failure(result, worker.name, assignment.current_frame), "warn")
        for frame in take.retries.given_up:
            self.pending.mark_done(frame, None)
        self.pending.end(assignment)
        if take.retries.failure and take.is_open and not self.jobs:
            take.fail(take.retries.failure)
        if not take.is_open:
            self.release()

    def _apply_report(self, part: TakePart, report: Report) -> None:
        """The report overrides the job's messages, some of which a storage outage may have lost."""
        take, pending, made = self.take, self.pending, {record.frame: record for record in report.frames}
        failures = {failure.frame: failure.reason for failure in report.failures}
        take.retries.given_up = failures if part.kind is PartKind.WHOLE else take.retries.given_up | failures
        done = list(part.frames or {*made, *pending.to_do})
        if part.kind is PartKind.FIRST_KEY:
            done = [] if pending.non_empty else [frame for frame in made if made[frame].splats] or done
        for frame in done:
            pending.mark_done(frame, None if frame in failures else made.get(frame))
        if part.kind is PartKind.WHOLE:
            take.verdict = report.verdict
        if part.kind is PartKind.WHOLE and failures:
            first = min(failures)
            which = f"Frame{'s' * (len(failures) > 1)} {frames_text(sorted(failures))}"
            take.fail(f"{which} could not be trained. Frame {first}: {failures[first]}.")
        elif part.kind is PartKind.WHOLE:
            take.set(TakeState.DONE)
            take.announce(f"Done: {self._folder.path}", "good")


def _describe(part: TakePart, pending: PendingFrames) -> str:
    if part.kind is PartKind.WHOLE:
        return f"frames {frames_text(sorted(pending.to_do))}" if pending.to_do else "the .vgs and the report"
    if part.kind in (PartKind.FIRST_KEY, PartKind.KEY):
        return f"frame {part.frames[0]}, which other workers start from"
    return f"{'the join in ' * (part.kind is PartKind.JOIN)}frames {frames_text(part.frames)}"
