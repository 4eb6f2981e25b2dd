"""What becomes of a take's job that went wrong. Every try has the settings that were asked for."""

from collections import Counter
from dataclasses import dataclass, field

from volucap_gs.batch.workers.channel import JobFault, JobResult

ATTEMPTS = 3
LOST_IN_A_ROW = 3  # frames; after so many, the fault is the take's


@dataclass
class Retries:
    history: list[str] = field(default_factory=list)
    given_up: dict[int, str] = field(default_factory=dict)  # by frame
    remarks: dict[int, str] = field(default_factory=dict)  # for the frames' records
    suspects: set[str] = field(default_factory=set)  # workers that the take went wrong on
    wants_memory: bool = False
    verdict: str | None = None  # set when the take is given up
    _strikes: Counter[int | None] = field(default_factory=Counter)
    _lost_in_a_row: int = 0

    def progressed(self) -> None:
        self._lost_in_a_row = self._strikes[None] = 0

    def after(self, outcome: JobResult, worker: str, frame: int | None) -> str:
        """Returns what happened and what comes next. `frame` is the one that was in hand."""
        frame = None if outcome.fault is JobFault.REFUSED else frame
        what = f"{worker} {outcome.fault}" + ("" if frame is None else f" on frame {frame}")
        told = f"{what}: {outcome.text.rstrip('.')}" if outcome.text else what
        self._strikes[frame] += 1
        self.suspects.add(worker)
        self.wants_memory |= outcome.fault is JobFault.MEMORY
        if self._strikes[frame] < ATTEMPTS:
            if frame is not None:
                self.remarks[frame] = f"{worker} {outcome.fault}, so it was made again with the same settings"
            self.history.append(f"{told}. It is tried again with the same settings.")
            return self.history[-1]
        self._lost_in_a_row += 1
        if frame is not None:
            self.given_up[frame] = f"after {ATTEMPTS} tries, {told}"
        if frame is None or self._lost_in_a_row >= LOST_IN_A_ROW:
            self.verdict = outcome.text if outcome.fault is JobFault.REFUSED else f"After {ATTEMPTS} tries, {told}."
        self.history.append(f"{told}. That was the last of {ATTEMPTS} tries.")
        return self.history[-1]
