"""Gives checked takes to proved workers: whole ones first, and parts of them when workers are to spare."""

from contextlib import suppress

from volucap_gs.batch.active_take import ActiveTake
from volucap_gs.batch.checks import Checks
from volucap_gs.batch.take_status import TakeStatus
from volucap_gs.batch.workers.dispatch import Dispatch
from volucap_gs.batch.workers.executor import Worker


class Scheduler:
    def __init__(self, takes: list[TakeStatus], dispatch: Dispatch, checks: Checks) -> None:
        self._takes, self._dispatch, self._checks = takes, dispatch, checks
        self._in_hand: dict[TakeStatus, ActiveTake] = {}
        self.awaits_lock = False

    def _open_takes(self) -> list[ActiveTake]:
        for take in self._takes:
            if take not in self._in_hand and take.is_open and (folder := take.folder) and take.remaining:
                self._in_hand[take] = ActiveTake(take, folder, take.remaining)
        return [self._in_hand[take] for take in self._takes if take in self._in_hand and take.is_open]

    def _spare_for(self, one: ActiveTake, takes: list[ActiveTake]) -> int:
        """Workers that no take counts on, shared among the takes that have only one."""
        spare = len(self._checks.usable()) - sum(each.remaining.claim for each in takes)
        able = sum(one.take.is_seen_by(worker.name) for worker in self._checks.usable()) - one.remaining.claim
        rivals = sum(each.remaining.may_split and each.remaining.claim == 1 for each in takes if each is not one)
        return max(0, min(able, -(-spare // (1 + rivals))))

    def _worker_for(self, take: TakeStatus) -> Worker | None:
        """After running out of memory, a take waits for one of the largest cards."""
        checks = self._checks
        memory = {each: checks.devices[each.name].memory for each in checks.usable() if take.is_seen_by(each.name)}
        least = 0.9 * max(memory.values(), default=0) if take.retries.wants_memory else 0
        free = [each for each in self._dispatch.idle() if checks.is_proved(each) and memory.get(each, -1) >= least]
        engaged, suspects = self._dispatch.engaged, take.retries.suspects
        return min(free, key=lambda each: (each in engaged, each.name in suspects, -memory[each]), default=None)

    def hand_out(self) -> None:
        self.awaits_lock = False
        for each in sorted(self._open_takes(), key=lambda each: bool(each.jobs)):
            while each.take.is_open and not each.take.retries.verdict and (worker := self._worker_for(each.take)):
                if not each.lock():
                    self.awaits_lock |= each.take.is_open
                    break
                if not (part := each.remaining.next_part(self._spare_for(each, self._open_takes()))):
                    break
                each.start(part, worker, self._dispatch)
        self._split_the_longest(self._open_takes())

    def _split_the_longest(self, takes: list[ActiveTake]) -> None:
        gains = [
            (each.remaining.gain_from_splitting(stint, spare), stint, job)
            for each in takes
            if self._worker_for(each.take) and (spare := self._spare_for(each, takes))
            for stint, job in each.jobs.items()
        ]
        gain, stint, job = max(gains, key=lambda each: each[0], default=(0, None, None))
        if gain and stint and job:
            with suppress(FileNotFoundError):
                self._dispatch.stop_at_boundary(job)
                stint.is_to_be_split = True

    def release(self) -> None:
        for each in self._in_hand.values():
            each.release()
