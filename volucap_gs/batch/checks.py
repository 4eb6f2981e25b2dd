"""What is proved before a worker or a take is used. Those that turn up during the night go through it too."""

from collections import Counter
from functools import partial
from importlib import metadata
from pathlib import Path

from volucap_gs.batch.retries import ATTEMPTS
from volucap_gs.batch.summary import State, WorkerRow
from volucap_gs.batch.take_spec import NotYet
from volucap_gs.batch.take_status import Say, TakeStatus
from volucap_gs.batch.workers import tasks
from volucap_gs.batch.workers.channel import JobFault, JobMessage, JobResult
from volucap_gs.batch.workers.dispatch import Dispatch, Job
from volucap_gs.batch.workers.executor import Worker
from volucap_gs.batch.workers.results import Device, Preflight, TakeDigest, TimingProbe
from volucap_gs.core.errors import UserError
from volucap_gs.report.page import printable

_NO_ONES_FAULT = JobFault.STOPPED, JobFault.AWAY, JobFault.DISK


def _is_seen(take: TakeStatus) -> bool:
    return any(isinstance(sight, TakeDigest) for sight in take.sights.values())


class Checks:
    def __init__(self, takes: list[TakeStatus], dispatch: Dispatch, say: Say, checks_calibration: bool) -> None:
        self._takes, self._dispatch, self._say, self._checks_calibration = takes, dispatch, say, checks_calibration
        self.devices: dict[str, Device] = {}  # by worker's name
        self.are_passed = False  # the first round; training has begun
        self._proved: set[Worker] = set()
        self._faults: dict[Worker, str] = {}
        self._deaths = Counter[str | tuple[str, TakeStatus]]()
        self._trials: dict[Device, TimingProbe | None] = {}
        self._in_survey: set[TakeStatus] = set()

    def is_proved(self, worker: Worker) -> bool:
        return worker in self._proved

    def usable(self) -> list[Worker]:
        """One that is being proved again after a restart still counts."""
        present = self._dispatch.workers.present()
        return [worker for worker in present if worker.name in self.devices and worker not in self._faults]

    def trials(self) -> list[TimingProbe]:
        """One for each worker."""
        return [trial for worker in self.usable() if (trial := self._trials.get(self.devices[worker.name]))]

    def worker_rows(self) -> list[WorkerRow]:
        doing = {job.worker: job.doing for job in self._dispatch.jobs}
        return [
            WorkerRow(
                name=printable(worker.name),
                device=f"{device.description} on {device.host}" if (device := self.devices.get(worker.name)) else None,
                doing=doing.get(worker),
                fault=self._faults.get(worker),
            )
            for worker in self._dispatch.workers.present()
        ]

    def pair(self) -> None:
        for take in self._takes:
            if take.state is State.HELD:
                try:
                    take.order = take.entry.order()
                    take.set(State.CHECKING)
                except NotYet as reason:
                    if take.reason is None:
                        take.tell(f"Held back. {reason}", "warn")
                    take.set(State.HELD, str(reason))
                except (UserError, OSError) as error:
                    if take.reason is None:
                        take.fail(str(error))
                    else:  # it was sound earlier, so its share may only have dropped
                        take.set(State.HELD, str(error))

    def hand_out(self) -> None:
        for worker in self._dispatch.idle():
            if worker in self._faults:
                continue
            if worker not in self._proved:
                on_end, on_note = partial(self._probed, worker), partial(self._pass_on, worker)
                self._dispatch.start(Job(worker, "rendering one splat", tasks.probe, on_end, on_note))
            elif not (self._look(worker) or self._survey(worker)) and not self.are_passed:
                self._time(worker)

    def _pass_on(self, worker: Worker, note: JobMessage) -> None:
        if note.said:
            self._say(f"Worker {worker.name}: {note.said}", None)

    def _probed(self, worker: Worker, outcome: JobResult) -> None:
        fault, ours = outcome.text or f"It {outcome.fault}.", metadata.version("volucap-gs")
        if outcome.fault is None and outcome.value.version == ours:
            self._proved.add(worker)
            self.devices[worker.name], self._deaths[worker.name] = outcome.value, 0
            return
        if outcome.fault is None:
            fault = f"It has volucap-gs {outcome.value.version}, not {ours}: install the same on every machine."
        elif outcome.fault in _NO_ONES_FAULT:
            if outcome.text:
                self._say(f"Worker {worker.name} is not waited for. {outcome.text}", "warn")
            return
        elif outcome.fault is not JobFault.REFUSED:
            self._deaths[worker.name] += 1
            if self._deaths[worker.name] < ATTEMPTS:
                return
            fault = f"{fault} {outcome.trace[-200:]} Run `volucap-gs doctor` there."
        for each in self._dispatch.workers.present():  # a successor may have its place already
            if each.name == worker.name:
                self._faults[each] = printable(fault)
        self._say(f"Worker {worker.name} is not used. {fault}", "bad")

    def _look(self, worker: Worker) -> bool:
        for take in self._takes:
            if take.is_open and take.order and worker.name not in take.sights:
                on_end = partial(self._looked, take, worker)
                self._dispatch.start(Job(worker, f"opening {take.label}", partial(tasks.look, take.order), on_end))
                return True
        return False

    def _looked(self, take: TakeStatus, worker: Worker, outcome: JobResult) -> None:
        if outcome.fault and outcome.fault is not JobFault.REFUSED:
            take.log(outcome.trace)
            self._deaths[worker.name, take] += outcome.fault not in _NO_ONES_FAULT
            if self._deaths[worker.name, take] < ATTEMPTS:
                return
        take.sights[worker.name] = outcome.value or outcome.text or f"The worker {outcome.fault} on opening it."
        if take.sight:
            self._warn_of_blindness(take, worker.name)

    def _warn_of_blindness(self, take: TakeStatus, name: str) -> None:
        if not take.is_seen_by(name):
            seen = take.sights[name]
            why = seen if isinstance(seen, str) else "It sees other files there than the other workers do."
            take.warn(f"Worker {name} gets none of it. {why}")

    def _went_wrong(self, take: TakeStatus, worker: Worker, outcome: JobResult) -> None:
        if outcome.fault not in _NO_ONES_FAULT and take.is_open:
            take.log(outcome.trace)
            take.tell(take.retries.after(outcome, worker.name, None), "warn")
            if take.retries.verdict:
                take.fail(take.retries.verdict)

    def _agree_on_sight(self, take: TakeStatus) -> None:
        """What most workers see counts. Those that are training are not waited for."""
        asked = {*self._dispatch.workers.present()} - self._faults.keys() - self._dispatch.engaged
        if any(each.name not in take.sights for each in asked) and not (self.are_passed and _is_seen(take)):
            return
        if votes := Counter(sight for sight in take.sights.values() if isinstance(sight, TakeDigest)):
            take.sight = max(votes, key=lambda sight: (votes[sight], sight.frames))
            for name in take.sights:
                self._warn_of_blindness(take, name)
        else:
            take.fail(str(next(iter(take.sights.values()))))

    def _survey(self, worker: Worker) -> bool:
        for take in self._takes:
            if take.state is not State.CHECKING or take in self._in_survey or not take.order:
                continue
            if take.sight is None:
                self._agree_on_sight(take)
            if take.sight and take.is_seen_by(worker.name):
                work = partial(tasks.survey, take.order, take.sight.digest, self._checks_calibration)
                on_end = partial(self._surveyed, take, worker)
                self._dispatch.start(Job(worker, f"checking {take.label}", work, on_end))
                self._in_survey.add(take)
                return True
        return False

    def _surveyed(self, take: TakeStatus, worker: Worker, outcome: JobResult) -> None:
        self._in_survey.remove(take)
        if outcome.fault is JobFault.REFUSED:
            take.fail(outcome.text)
        elif outcome.fault:
            self._went_wrong(take, worker, outcome)
        elif twin := self._twin(outcome.value):
            take.fail(f"It would share {outcome.value.run} with {twin.label}: list it once, or rename one of them.")
        elif take.is_open:
            take.adopt(outcome.value)
            take.retries.progressed()
            take.tell("Finished earlier." if take.state is State.DONE else "Checked.")

    def _twin(self, survey: Preflight) -> TakeStatus | None:
        return next((each for each in self._takes if each.survey and Path(each.survey.run) == Path(survey.run)), None)

    def _time(self, worker: Worker) -> None:
        """On the first take that has no frames of its own to go by."""
        device = self.devices[worker.name]
        for take in self._takes:
            sample = take.survey.sample if take.survey and take.state is State.READY else None
            is_wanted = device not in self._trials and take.is_seen_by(worker.name) and not take.pace.tracked
            if is_wanted and take.order and sample is not None:
                work, on_end = partial(tasks.trial, take.order, sample), partial(self._timed, take, device)
                self._dispatch.start(Job(worker, "timing a few steps", work, on_end))
                self._trials[device] = None

    def _timed(self, take: TakeStatus, device: Device, outcome: JobResult) -> None:
        self._trials[device] = outcome.value
        if outcome.fault and outcome.fault not in _NO_ONES_FAULT:
            take.warn(f"A trial on {device.description} {outcome.fault}, so its speed is not known. {outcome.text}")
