"""A take that is being trained."""

from functools import partial

from volucap_gs.batch.batch_dir import is_reachable
from volucap_gs.batch.pending_frames import Assignment, PendingFrames
from volucap_gs.batch.splitting import Part, Role
from volucap_gs.batch.summary import State
from volucap_gs.batch.take_status import TakeStatus
from volucap_gs.batch.workers import tasks
from volucap_gs.batch.workers.channel import JobFault, JobMessage, JobResult, is_disk_full
from volucap_gs.batch.workers.dispatch import Dispatch, Job
from volucap_gs.batch.workers.executor import Worker
from volucap_gs.core.errors import UserError
from volucap_gs.core.lock import Lock
from volucap_gs.core.parsing import frames_text
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import Report
from volucap_gs.runs.shard import Shard


class ActiveTake:
    """Holds the run's lock for all its workers, and writes down what they do."""

    def __init__(self, take: TakeStatus, folder: RunFolder, remaining: PendingFrames) -> None:
        self.take, self.remaining, self._folder = take, remaining, folder
        self.jobs: dict[Assignment, Job] = {}
        self._lock: Lock | None = None
        self._is_locked = False

    def lock(self) -> bool:
        """False while a dead run's lease is running out, or if a living one holds it."""
        try:
            self._lock = self._lock or self._folder.lock()
            if not self._is_locked and self._lock.attempt():
                self._is_locked = True
                self._folder.take_over()
            elif not self._is_locked and not self.take.reason:
                self.take.set(
                    State.READY, "Another run holds its folder; if that is dead, this starts within a minute."
                )
                self.take.tell(self.take.reason or "", "warn")
        except UserError as error:
            self.take.fail(str(error))
        except OSError as error:
            self.release()
            if is_disk_full(error) or not is_reachable(self.take.desk.path):  # the whole batch's trouble
                raise
            self.take.fail(f"{self._folder.path} cannot be written ({error}): check the path and its permissions.")
        return self._is_locked

    def release(self) -> None:
        if self._lock and self._is_locked:
            self._lock.release()
        self._is_locked = False

    def start(self, part: Part, worker: Worker, dispatch: Dispatch) -> None:
        take, retries, ticket = self.take, self.take.retries, self._folder.issue_ticket()
        assert take.order and take.survey
        given_up = dict(retries.given_up) if self.remaining.may_split else {}
        share = Shard(ticket, part.frames or None, part.role is Role.OPENING, given_up, dict(retries.remarks))
        stint, what = Assignment(part), _described(part, self.remaining)
        on_end, on_note = partial(self._ended, stint, worker, ticket), partial(self._noted, stint, worker)
        work = partial(tasks.train, take.order, share, take.survey.calibration_check)
        job = Job(worker, f"{take.label}, {what}", work, on_end, on_note)
        dispatch.start(job)
        self.remaining.begin(stint)
        self.jobs[stint] = job
        take.set(State.RUNNING)
        take.workers += [worker.name] * (worker.name not in take.workers)
        take.tell(f"{worker.name} starts on {what}.")

    def _noted(self, stint: Assignment, worker: Worker, note: JobMessage) -> None:
        take = self.take
        take.log(note.said or "")
        if note.warning:
            take.warn(note.warning)
        if note.reached is not None:
            stint.in_hand = note.reached
        if record := note.finished:
            stint.in_hand = None
            self.remaining.settle(record.frame, record)
            take.pace.add(record, note.seconds)
            take.retries.progressed()
            take.log("\n".join(f"Frame {record.frame}: {text}" for text in (*record.warnings, *record.extra_work)))
            seconds = note.seconds or record.train_seconds
            take.tell(f"Frame {record.frame} finished on {worker.name}: {record.splats:,} splats, {seconds:.0f} s")
        if note.failed:
            stint.in_hand, (frame, reason) = None, note.failed
            take.retries.given_up[frame] = reason
            take.tell(f"Frame {frame} failed: {reason}.", "bad")

    def _ended(self, stint: Assignment, worker: Worker, ticket: str, outcome: JobResult) -> None:
        take = self.take
        self._folder.revoke(ticket)
        del self.jobs[stint]
        take.log(outcome.trace)
        if outcome.fault is None:
            self._accept(stint.part, outcome.value)
        elif outcome.fault in (JobFault.AWAY, JobFault.DISK):
            take.tell(f"{worker.name} {outcome.fault}. {outcome.text}", "warn")
        elif outcome.fault is not JobFault.STOPPED:
            take.tell(take.retries.after(outcome, worker.name, stint.in_hand), "warn")
        for frame in take.retries.given_up:
            self.remaining.settle(frame, None)
        self.remaining.end(stint)
        if take.retries.verdict and take.is_open and not self.jobs:
            take.fail(take.retries.verdict)
        if not take.is_open:
            self.release()

    def _accept(self, part: Part, report: Report) -> None:
        """The report has the last word, since notes may have been lost while the storage was away."""
        take, remaining, made = self.take, self.remaining, {record.frame: record for record in report.frames}
        failures = {failure.frame: failure.reason for failure in report.failures}
        take.retries.given_up = failures if part.role is Role.WHOLE else take.retries.given_up | failures
        settled = list(part.frames or {*made, *remaining.to_do})
        if part.role is Role.OPENING:
            settled = [] if remaining.subjects else [frame for frame in made if made[frame].splats] or settled
        for frame in settled:
            remaining.settle(frame, None if frame in failures else made.get(frame))
        if part.role is Role.WHOLE and failures:
            first = min(failures)
            which = f"Frame{'s' * (len(failures) > 1)} {frames_text(sorted(failures))}"
            take.fail(f"{which} could not be made. Frame {first}: {failures[first]}.")
        elif part.role is Role.WHOLE:
            take.set(State.DONE)
            take.tell(f"Done: {self._folder.path}", "good")


def _described(part: Part, remaining: PendingFrames) -> str:
    if part.role is Role.WHOLE:
        return f"frames {frames_text(sorted(remaining.to_do))}" if remaining.to_do else "the .vgs and the report"
    if part.role in (Role.OPENING, Role.KEY):
        return f"frame {part.frames[0]}, which other workers start from"
    return f"{'the join in ' * (part.role is Role.JOIN)}frames {frames_text(part.frames)}"
