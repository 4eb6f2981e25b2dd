"""Which frames of a run must be reconstructed, and from which neighbour."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from volucap_gs.runs.records import FrameRecord

GROUP_LENGTH = 25  # frames; a key frame starts each group, which bounds what one fixed frame can undo
MAX_GAP = 4  # frames; across more, motion cannot be followed
OVERLAP = MAX_GAP  # frames where two segments meet; across fewer, one segment would be tracked from the other
TRACKED_COST = 1 / 7  # of a frame from scratch, where nothing is measured yet


class Chain(NamedTuple):
    start: int | None  # the finished frame to start from
    frames: list[int]  # in the order to make them, rising or falling


class MissingRange(NamedTuple):
    """Frames to make, in rising order, and the finished ones next to them."""

    before: int | None
    frames: list[int]
    after: int | None

    @property
    def chain(self) -> Chain:
        """Forward from a finished frame; failing that, backward from one, so that the two do not meet in a pop."""
        is_backward = self.before is None and self.after is not None
        return Chain(self.after, self.frames[::-1]) if is_backward else Chain(self.before, self.frames)

    def joins_segments(self, records: Mapping[int, FrameRecord]) -> bool:
        """Whether its two sides hold different splats: neither was tracked from the other's direction."""
        if self.before is None or self.after is None:
            return False
        sides = records[self.before], records[self.after]
        return all(
            side.splats and not (side.parent and self.before <= side.parent.frame <= self.after) for side in sides
        )


class Timeline:
    """A take's frames. Their numbers may run in steps, and some may be missing."""

    def __init__(self, frames: Sequence[int]) -> None:
        self.frames = frames
        self._step = min((after - before for before, after in pairwise(frames)), default=1)

    def group_of(self, frame: int) -> int:
        return (frame - self.frames[0]) // (GROUP_LENGTH * self._step)

    def are_near(self, one: int, other: int) -> bool:
        return abs(one - other) <= MAX_GAP * self._step

    def missing_ranges(self, to_do: Sequence[int], finished: Collection[int]) -> list[MissingRange]:
        finished = [frame for frame in finished if frame in self.frames and frame not in to_do]
        runs: list[list[int]] = []
        for frame in to_do:
            last = runs[-1][-1] if runs else None
            if last is None or not self.are_near(last, frame) or any(last < each < frame for each in finished):
                runs.append([])
            runs[-1].append(frame)
        missing_ranges = []
        for run in runs:
            before = max((each for each in finished if each < run[0] and self.are_near(each, run[0])), default=None)
            after = min((each for each in finished if each > run[-1] and self.are_near(each, run[-1])), default=None)
            missing_ranges.append(MissingRange(before, run, after))
        return missing_ranges


def _outdated(wanted: Sequence[int], changed: Collection[int], records: Mapping[int, FrameRecord]) -> list[int]:
    """The wanted frames whose input has `changed`, and those tracked from one, as far as the next key frame."""
    stale = set(changed)
    while True:
        more = {
            frame
            for frame in wanted
            if frame not in stale
            and not records[frame].is_key
            and (parent := records[frame].parent)
            and (parent.frame in stale or (parent.frame in records and records[parent.frame].token != parent.token))
        }
        if not more:
            return sorted(stale)
        stale |= more


@dataclass(frozen=True)
class FramePlan:
    outdated: list[int]  # of all the frames that were asked for
    to_do: list[int]
    ranges: list[MissingRange]  # `to_do`, with its finished neighbours
    subset: Sequence[int] | None = None  # set if other frames are left to other processes
    repairs: Collection[int] = ()  # frames that stand, and are made again only for their lost PLYs
    retried: Mapping[int, str] = field(default_factory=dict)  # frames that crashed before, with notes for their records


def plan_frames(
    wanted: Sequence[int],
    stands: Callable[[int], bool],
    records: Mapping[int, FrameRecord],
    timeline: Timeline,
    subset: Sequence[int] | None = None,
    skipped: Collection[int] = (),
    lost_plys: Collection[int] = (),
) -> FramePlan:
    """`wanted` are the frames that may be made. A lost PLY does not outdate the frames that were tracked from it."""
    changed = _outdated(wanted, [frame for frame in wanted if not stands(frame)], records)
    outdated = sorted({*changed, *lost_plys})
    to_do = sorted({*outdated} & {*(subset or wanted)} - {*skipped})
    ranges = timeline.missing_ranges(to_do, records.keys() - set(outdated))
    return FramePlan(outdated, to_do, ranges, subset, {*lost_plys} - {*changed})
