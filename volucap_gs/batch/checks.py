"""The checks that each worker and take must pass before training, including those that arrive later."""

from collections import Counter
from functools import partial
from importlib import metadata
from pathlib import Path

from volucap_gs.batch.summary import TakeState, WorkerRow
from volucap_gs.batch.take_spec import InputNotReady
from volucap_gs.batch.take_status import ATTEMPTS, Say, TakeStatus
from volucap_gs.batch.workers import tasks
from volucap_gs.batch.workers.channel import JobFault, JobMessage, JobResult
from volucap_gs.batch.workers.dispatch import Dispatcher, WorkerJob
from volucap_gs.batch.workers.executor import Worker
from volucap_gs.batch.workers.results import DeviceInfo, TakeDigest, TimingProbe
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import printable

_EXTERNAL_FAULTS = JobFault.STOPPED, JobFault.STORAGE_LOST, JobFault.DISK_FULL


class BatchChecks:
    def __init__(self, takes: list[TakeStatus], dispatcher: Dispatcher, say: Say) -> None:
        self._takes, self._dispatcher, self._say = takes, dispatcher, say
        self.devices: dict[str, DeviceInfo] = {}  # by worker's name
        self.first_round_done = False  # training may start
        self._verified: set[Worker] = set()
        self._faults: dict[Worker, str] = {}
        self._failures = Counter[str | tuple[str, TakeStatus]]()
        self._timings: dict[DeviceInfo, TimingProbe | None] = {}
        self._in_preflight: set[TakeStatus] = set()

    def is_verified(self, worker: Worker) -> bool:
        return worker in self._verified

    def usable(self) -> list[Worker]:
        """Includes workers that are being checked again after a restart."""
        alive = self._dispatcher.workers.alive()
        return [worker for worker in alive if worker.name in self.devices and worker not in self._faults]

    def timings(self) -> list[TimingProbe]:
        """One for each worker."""
        return [timing for worker in self.usable() if (timing := self._timings.get(self.devices[worker.name]))]

    def worker_rows(self) -> list[WorkerRow]:
        doing = {job.worker: job.doing for job in self._dispatcher.jobs}
        return [
            WorkerRow(
                name=printable(worker.name),
                device=f"{device.description} on {device.host}" if (device := self.devices.get(worker.name)) else None,
                doing=doing.get(worker),
                fault=self._faults.get(worker),
            )
            for worker in self._dispatcher.workers.alive()
        ]

    def resolve_held_takes(self) -> None:
        for take in self._takes:
            if take.state is TakeState.HELD:
                try:
                    take.spec = take.entry.make_spec()
                    take.set(TakeState.CHECKING)
                except InputNotReady as reason:
                    if take.reason is None:
                        take.announce(f"Held back. {reason}", "warn")
                    take.set(TakeState.HELD, str(reason))
                except (UserError, OSError) as error:
                    if take.reason is None:
                        take.fail(str(error))
                    else:  # it was only held back before, so this may be a network outage
                        take.set(TakeState.HELD, str(error))

    def assign_jobs(self) -> None:
        for worker in self._dispatcher.idle():
            if worker in self._faults:
                continue
            if worker not in self._verified:
                on_end, on_message = partial(self._on_probe, worker), partial(self._relay, worker)
                self._dispatcher.start(WorkerJob(worker, "rendering one splat", tasks.probe, on_end, on_message))
            elif not (self._start_digest(worker) or self._start_preflight(worker)) and not self.first_round_done:
                self._start_timing(worker)

    def _relay(self, worker: Worker, message: JobMessage) -> None:
        if message.text:
            self._say(f"Worker {worker.name}: {message.text}", None)

    def _on_probe(self, worker: Worker, result: JobResult) -> None:
        fault, ours = result.text or f"It {result.fault}.", metadata.version("volucap-gs")
        if result.fault is None and result.value.version == ours:
            self._verified.add(worker)
            self.devices[worker.name], self._failures[worker.name] = result.value, 0
            return
        if result.fault is None:
            fault = f"It has volucap-gs {result.value.version}, not {ours}: install the same on every machine."
        elif result.fault in _EXTERNAL_FAULTS:
            if result.text:
                self._say(f"Worker {worker.name} is skipped for now. {result.text}", "warn")
            return
        elif result.fault is not JobFault.USER_ERROR:
            self._failures[worker.name] += 1
            if self._failures[worker.name] < ATTEMPTS:
                return
            fault = f"{fault} {result.trace[-200:]} Run `volucap-gs doctor` there."
        for each in self._dispatcher.workers.alive():  # the process may have been replaced already
            if each.name == worker.name:
                self._faults[each] = printable(fault)
        self._say(f"Worker {worker.name} is not used. {fault}", "bad")

    def _start_digest(self, worker: Worker) -> bool:
        for take in self._takes:
            if take.is_open and take.spec and worker.name not in take.digests:
                work, on_end = partial(tasks.digest_take, take.spec), partial(self._on_digest, take, worker)
                self._dispatcher.start(WorkerJob(worker, f"opening {take.label}", work, on_end))
                return True
        return False

    def _on_digest(self, take: TakeStatus, worker: Worker, result: JobResult) -> None:
        if result.fault and result.fault is not JobFault.USER_ERROR:
            take.log(result.trace)
            self._failures[worker.name, take] += result.fault not in _EXTERNAL_FAULTS
            if self._failures[worker.name, take] < ATTEMPTS:
                return
        take.digests[worker.name] = result.value or result.text or f"The worker {result.fault} on opening it."
        if take.digest:
            self._warn_if_not_visible(take, worker.name)

    def _warn_if_not_visible(self, take: TakeStatus, name: str) -> None:
        if not take.is_visible_to(name):
            seen = take.digests[name]
            why = seen if isinstance(seen, str) else "It sees other files than most workers do."
            take.warn(f"Worker {name} gets no part of this take. {why}")

    def _choose_digest(self, take: TakeStatus) -> None:
        """By majority of the workers. Once training has started, busy workers are not waited for."""
        asked = {*self._dispatcher.workers.alive()} - self._faults.keys() - self._dispatcher.busy_elsewhere
        votes = Counter(digest for digest in take.digests.values() if isinstance(digest, TakeDigest))
        if any(each.name not in take.digests for each in asked) and not (self.first_round_done and votes):
            return
        if votes:
            take.digest = max(votes, key=lambda digest: (votes[digest], digest.frames))
            for name in take.digests:
                self._warn_if_not_visible(take, name)
        else:
            take.fail(str(next(iter(take.digests.values()))))

    def _start_preflight(self, worker: Worker) -> bool:
        for take in self._takes:
            if take.state is not TakeState.CHECKING or take in self._in_preflight or not take.spec:
                continue
            if take.digest is None:
                self._choose_digest(take)
            if take.digest and take.is_visible_to(worker.name):
                work = partial(tasks.preflight, take.spec, take.digest.content_hash, take.spec.arguments.calib_check)
                on_end = partial(self._on_preflight, take, worker)
                self._dispatcher.start(WorkerJob(worker, f"checking {take.label}", work, on_end))
                self._in_preflight.add(take)
                return True
        return False

    def _on_preflight(self, take: TakeStatus, worker: Worker, result: JobResult) -> None:
        self._in_preflight.remove(take)
        runs = {Path(each.preflight.run): each for each in self._takes if each.preflight}
        if result.fault is JobFault.USER_ERROR:
            take.fail(result.text)
        elif result.fault:
            if result.fault not in _EXTERNAL_FAULTS and take.is_open:
                take.log(result.trace)
                take.announce(take.retries.record_failure(result, worker.name, None), "warn")
                if take.retries.failure:
                    take.fail(take.retries.failure)
        elif other := runs.get(Path(result.value.run)):
            take.fail(f"It would share {result.value.run} with {other.label}: list it once, or rename one of them.")
        elif take.is_open:
            take.set_preflight(result.value)
            take.retries.record_progress()
            take.announce("Finished earlier." if take.state is TakeState.DONE else "Checked.")

    def _start_timing(self, worker: Worker) -> None:
        """Times each kind of device once, on the first take that has no tracked frames to estimate from."""
        device = self.devices[worker.name]
        for take in self._takes:
            sample = take.preflight.sample if take.preflight and take.state is TakeState.READY else None
            is_wanted = device not in self._timings and take.is_visible_to(worker.name) and not take.throughput.tracked
            if is_wanted and take.spec and sample is not None:
                work, on_end = partial(tasks.time_steps, take.spec, sample), partial(self._on_timing, take, device)
                self._dispatcher.start(WorkerJob(worker, "timing a few steps", work, on_end))
                self._timings[device] = None

    def _on_timing(self, take: TakeStatus, device: DeviceInfo, result: JobResult) -> None:
        self._timings[device] = result.value
        if result.fault and result.fault not in _EXTERNAL_FAULTS:
            take.warn(f"The timing run on {device.description} {result.fault}, so its speed is unknown. {result.text}")
