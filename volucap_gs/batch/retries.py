"""The retry policy for a take's failed jobs. A retry never changes the settings."""

from collections import Counter
from dataclasses import dataclass, field

from volucap_gs.batch.workers.channel import JobFault, JobResult

ATTEMPTS = 3
LOST_IN_A_ROW = 3  # consecutive frames given up before the whole take is


@dataclass
class RetryState:
    history: list[str] = field(default_factory=list)
    given_up: dict[int, str] = field(default_factory=dict)  # by frame
    remarks: dict[int, str] = field(default_factory=dict)  # for the frames' records
    failed_workers: set[str] = field(default_factory=set)  # avoided for this take, if another is free
    needs_largest_gpu: bool = False
    failure: str | None = None  # set when the take is given up
    _attempts: Counter[int | None] = field(default_factory=Counter)
    _lost_in_a_row: int = 0

    def record_progress(self) -> None:
        self._lost_in_a_row = self._attempts[None] = 0

    def record_failure(self, result: JobResult, worker: str, frame: int | None) -> str:
        """Returns a line for the log. `frame` is the one that the job was working on."""
        frame = None if result.fault is JobFault.USER_ERROR else frame
        what = f"{worker} {result.fault}" + ("" if frame is None else f" on frame {frame}")
        event = f"{what}: {result.text.rstrip('.')}" if result.text else what
        self._attempts[frame] += 1
        self.failed_workers.add(worker)
        self.needs_largest_gpu |= result.fault is JobFault.OUT_OF_MEMORY
        if self._attempts[frame] < ATTEMPTS:
            if frame is not None:
                self.remarks[frame] = f"{worker} {result.fault}, so it was made again with the same settings"
            self.history.append(f"{event}. It is tried again with the same settings.")
            return self.history[-1]
        self._lost_in_a_row += 1
        if frame is not None:
            self.given_up[frame] = f"after {ATTEMPTS} tries, {event}"
        if frame is None or self._lost_in_a_row >= LOST_IN_A_ROW:
            self.failure = result.text if result.fault is JobFault.USER_ERROR else f"After {ATTEMPTS} tries, {event}."
        self.history.append(f"{event}. That was the last of {ATTEMPTS} tries.")
        return self.history[-1]
