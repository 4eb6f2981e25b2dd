"""Assigns checked takes to checked workers: whole takes first, and parts of them once workers are spare."""

from contextlib import suppress

from volucap_gs.batch.active_take import ActiveTake
from volucap_gs.batch.checks import BatchChecks
from volucap_gs.batch.take_status import TakeStatus
from volucap_gs.batch.workers.dispatch import Dispatcher
from volucap_gs.batch.workers.executor import Worker


class Scheduler:
    def __init__(self, takes: list[TakeStatus], dispatcher: Dispatcher, checks: BatchChecks) -> None:
        self._takes, self._dispatcher, self._checks = takes, dispatcher, checks
        self._active: dict[TakeStatus, ActiveTake] = {}
        self.awaits_lock = False

    def _open_takes(self) -> list[ActiveTake]:
        for take in self._takes:
            if take not in self._active and take.is_open and (folder := take.folder) and take.pending:
                self._active[take] = ActiveTake(take, folder, take.pending)
        return [self._active[take] for take in self._takes if take in self._active and take.is_open]

    def _spare_workers(self, active: ActiveTake, takes: list[ActiveTake]) -> int:
        """Its share of the workers that no take needs, which are divided among the takes that have only one."""
        usable, others = self._checks.usable(), [each.pending for each in takes if each is not active]
        spare = len(usable) - sum(each.pending.workers_claimed for each in takes)
        eligible = sum(active.take.is_visible_to(worker.name) for worker in usable) - active.pending.workers_claimed
        competitors = sum(other.may_split and other.workers_claimed == 1 for other in others)
        return max(0, min(eligible, -(-spare // (1 + competitors))))

    def _worker_for(self, take: TakeStatus) -> Worker | None:
        """After running out of memory, a take waits for one of the largest cards."""
        checks, idle = self._checks, self._dispatcher.idle()
        memory = {each: checks.devices[each.name].memory for each in checks.usable() if take.is_visible_to(each.name)}
        min_memory = 0.9 * max(memory.values(), default=0) if take.retries.needs_largest_gpu else 0
        free = [each for each in idle if checks.is_verified(each) and memory.get(each, -1) >= min_memory]
        busy, failed = self._dispatcher.busy_elsewhere, take.retries.failed_workers
        return min(free, key=lambda each: (each in busy, each.name in failed, -memory[each]), default=None)

    def assign_jobs(self) -> None:
        self.awaits_lock = False
        for each in sorted(self._open_takes(), key=lambda each: bool(each.jobs)):
            while each.take.is_open and not each.take.retries.failure and (worker := self._worker_for(each.take)):
                if not each.lock():
                    self.awaits_lock |= each.take.is_open
                    break
                if not (part := each.pending.next_part(self._spare_workers(each, self._open_takes()))):
                    break
                each.start(part, worker, self._dispatcher)
        self._split_longest_job(self._open_takes())

    def _split_longest_job(self, takes: list[ActiveTake]) -> None:
        gains = [
            (each.pending.gain_from_splitting(assignment, spare), assignment, job)
            for each in takes
            if self._worker_for(each.take) and (spare := self._spare_workers(each, takes))
            for assignment, job in each.jobs.items()
        ]
        gain, assignment, job = max(gains, key=lambda each: each[0], default=(0, None, None))
        if gain and assignment and job:
            with suppress(FileNotFoundError):
                self._dispatcher.stop_at_boundary(job)
                assignment.split_requested = True

    def release(self) -> None:
        for each in self._active.values():
            each.release()
