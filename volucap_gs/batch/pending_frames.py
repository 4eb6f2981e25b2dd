"""A take's frames that are still to be made, and which of them a free worker should get."""

from dataclasses import dataclass, replace

from volucap_gs.batch.splitting import Part, Role, opening, split, width
from volucap_gs.batch.workers.results import Preflight
from volucap_gs.batch.workers.tasks import SPLITTABLE
from volucap_gs.core.choices import Mode
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.records import FrameRecord


@dataclass(eq=False)
class Assignment:
    """A part that is out with a worker."""

    part: Part
    in_hand: int | None = None
    is_to_be_split: bool = False


class PendingFrames:
    def __init__(self, survey: Preflight) -> None:
        self.to_do, self.records = set(survey.to_do), {record.frame: record for record in survey.records}
        self.stints: list[Assignment] = []
        self.may_split = survey.mode in SPLITTABLE
        self._timeline, self._is_tracked = Timeline(survey.all_frames), survey.mode is Mode.TRACKED
        self._waiting: list[Part] = []
        self._loose: set[int] = set()  # of parts that were cut short

    @property
    def subjects(self) -> set[int]:
        return {frame for frame, record in self.records.items() if record.splats}

    def settle(self, frame: int, record: FrameRecord | None) -> None:
        self.to_do.discard(frame)
        if record:
            self.records[frame] = record

    def _split(self, frames: set[int], workers: int, also_finished: int | None = None) -> list[Part]:
        finished = self.subjects | ({also_finished} if also_finished is not None else set())
        return split(self._timeline, frames - finished, finished, workers if self.may_split else 1, self._is_tracked)

    def widest(self, workers: int) -> int:
        return min(workers, width(self._split(self.to_do, workers))) if self.may_split else 1

    @property
    def claim(self) -> int:
        """How many workers it counts on."""
        arms = width([*self._waiting, *(stint.part for stint in self.stints)]) + bool(self._loose)
        return max(1, arms, len(self.stints)) + sum(stint.is_to_be_split for stint in self.stints)

    def next_part(self, spare: int) -> Part | None:
        """`spare` workers have nothing else to look forward to. The part stays on offer until `begin`."""
        if self._loose:
            self._waiting += self._split(self._loose & self.to_do, 1 + spare)
            self._loose = set()
        self._waiting = [part for part in self._waiting if not self.to_do.isdisjoint(part.frames)]
        if not self.stints and not self._waiting:
            parts = self._split(self.to_do, 1 + spare) if spare and self.may_split else []
            if width(parts) < 2:
                return Part(Role.WHOLE)
            if not self.subjects:
                return opening(sorted(self.to_do), parts)
            self._waiting = parts
        # A part that has finished its frames may still be reading or rewriting their records.
        unsettled = self.to_do.union(*(stint.part.frames for stint in self.stints))
        return next((part for part in self._waiting if unsettled.isdisjoint(part.needs)), None)

    def begin(self, stint: Assignment) -> None:
        if stint.part in self._waiting:
            self._waiting.remove(stint.part)
        self.stints.append(stint)

    def end(self, stint: Assignment) -> None:
        self.stints.remove(stint)
        part, left = stint.part, self.to_do.intersection(stint.part.frames)
        if part.role is Role.ARM:
            self._loose |= left
        elif part.role in (Role.KEY, Role.JOIN) and left:
            self._waiting.append(replace(part, frames=tuple(sorted(left))))
        elif part.role is Role.KEY and part.frames[0] not in self.subjects:  # its arms need another
            arms = [each for each in self._waiting if part.frames[0] in each.needs]
            self._waiting = [each for each in self._waiting if each not in arms]
            self._loose.update(*(arm.frames for arm in arms))

    def gain_from_splitting(self, stint: Assignment, spare: int) -> int:
        """The frames that it has left, if it pays to share them out once the one in hand is finished."""
        if not self.may_split or stint.in_hand is None or stint.part.role not in (Role.WHOLE, Role.ARM):
            return 0
        left = self.to_do.intersection(stint.part.frames or self.to_do)
        return len(left) * (not stint.is_to_be_split and width(self._split(left, 1 + spare, stint.in_hand)) > 1)
