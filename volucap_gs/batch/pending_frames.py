"""A take's unfinished frames, and which of them a free worker gets next."""

from dataclasses import dataclass, replace

from volucap_gs.batch.splitting import PartKind, TakePart, first_key_part, parallelism, split_frames
from volucap_gs.batch.workers.results import Preflight
from volucap_gs.batch.workers.tasks import SPLITTABLE
from volucap_gs.core.choices import Mode
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.records import FrameRecord


@dataclass(eq=False)
class Assignment:
    """A part that a worker is running."""

    part: TakePart
    current_frame: int | None = None
    split_requested: bool = False


class PendingFrames:
    def __init__(self, preflight: Preflight) -> None:
        self.to_do, self.records = set(preflight.to_do), {record.frame: record for record in preflight.records}
        self.assignments: list[Assignment] = []
        self.may_split = preflight.mode in SPLITTABLE
        self._timeline, self._is_tracked = Timeline(preflight.all_frames), preflight.mode is Mode.TRACKED
        self._waiting: list[TakePart] = []
        self._unassigned: set[int] = set()  # frames of parts that ended early

    @property
    def non_empty(self) -> set[int]:
        return {frame for frame, record in self.records.items() if record.splats}

    def mark_done(self, frame: int, record: FrameRecord | None) -> None:
        self.to_do.discard(frame)
        if record:
            self.records[frame] = record

    def _split(self, frames: set[int], workers: int, *also_finished: int) -> list[TakePart]:
        finished, workers = self.non_empty.union(also_finished), workers if self.may_split else 1
        return split_frames(self._timeline, frames - finished, finished, workers, self._is_tracked)

    def max_parallelism(self, workers: int) -> int:
        return min(workers, parallelism(self._split(self.to_do, workers))) if self.may_split else 1

    @property
    def workers_claimed(self) -> int:
        """How many workers its running and waiting parts need."""
        chains = parallelism([*self._waiting, *(each.part for each in self.assignments)]) + bool(self._unassigned)
        return max(1, chains, len(self.assignments)) + sum(each.split_requested for each in self.assignments)

    def next_part(self, spare: int) -> TakePart | None:
        """`spare` counts the workers that no take needs. The part is not reserved until `begin`."""
        if self._unassigned:
            self._waiting += self._split(self._unassigned & self.to_do, 1 + spare)
            self._unassigned = set()
        self._waiting = [part for part in self._waiting if not self.to_do.isdisjoint(part.frames)]
        if not self.assignments and not self._waiting:
            parts = self._split(self.to_do, 1 + spare) if spare and self.may_split else []
            if parallelism(parts) < 2:
                return TakePart(PartKind.WHOLE)
            if not self.non_empty:
                return first_key_part(sorted(self.to_do), parts)
            self._waiting = parts
        # A part that has finished its frames may still be reading or rewriting their records.
        unfinished = self.to_do.union(*(assignment.part.frames for assignment in self.assignments))
        return next((part for part in self._waiting if unfinished.isdisjoint(part.needs)), None)

    def begin(self, assignment: Assignment) -> None:
        if assignment.part in self._waiting:
            self._waiting.remove(assignment.part)
        self.assignments.append(assignment)

    def end(self, assignment: Assignment) -> None:
        self.assignments.remove(assignment)
        part, left = assignment.part, self.to_do.intersection(assignment.part.frames)
        if part.kind is PartKind.CHAIN:
            self._unassigned |= left
        elif part.kind in (PartKind.KEY, PartKind.JOIN) and left:
            self._waiting.append(replace(part, frames=tuple(sorted(left))))
        elif part.kind is PartKind.KEY and part.frames[0] not in self.non_empty:  # it was empty or failed
            chains = [each for each in self._waiting if part.frames[0] in each.needs]
            self._waiting = [each for each in self._waiting if each not in chains]
            self._unassigned.update(*(chain.frames for chain in chains))

    def gain_from_splitting(self, assignment: Assignment, spare: int) -> int:
        """How many frames it has left, if splitting them after the current frame saves time; otherwise 0."""
        part, current = assignment.part, assignment.current_frame
        is_splittable = self.may_split and part.kind in (PartKind.WHOLE, PartKind.CHAIN)
        if not is_splittable or current is None or assignment.split_requested:
            return 0
        left = self.to_do.intersection(part.frames or self.to_do)
        return len(left) if parallelism(self._split(left, 1 + spare, current)) > 1 else 0
