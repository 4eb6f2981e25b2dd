"""How a take's frames are split among workers.

A tracked take is cut into chains, each tracked forward or backward. Two chains that start from one key frame share its
splats, so nothing pops there. Two that approach each other stop short, and the frames between them are a join: a
segment blend, which is trained last.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from volucap_gs.runs.frame_plan import OVERLAP, TRACKED_COST, MissingRange, Timeline

# In tracked frames. A join's frames are tracked twice, and fitted for about as long again.
_KEY_COST, _JOIN_COST = 1 / TRACKED_COST, 3 * OVERLAP


class PartKind(Enum):
    WHOLE = auto()  # whatever is left, then the `.vgs` and the report
    FIRST_KEY = auto()  # the take's first frame with a subject, which the others need
    KEY = auto()
    CHAIN = auto()
    JOIN = auto()


@dataclass(frozen=True)
class TakePart:
    kind: PartKind
    frames: tuple[int, ...] = ()
    needs: frozenset[int] = frozenset()  # it starts once these frames are finished or given up


def parallelism(parts: Collection[TakePart]) -> int:
    """How many workers they can keep busy."""
    return sum(part.kind is PartKind.CHAIN for part in parts)


def _directions(gap: MissingRange, chains: int) -> str | None:
    """Like `><>`: the chains' directions alternate, and lead away from any finished side."""
    goes_back_first = gap.before is None and (chains % 2 == 1 if gap.after is not None else chains % 2 == 0)
    directions = ("<>" if goes_back_first else "><") * chains
    return None if gap.after is not None and chains > 1 and directions[chains - 1] == ">" else directions[:chains]


def _cut(gap: MissingRange, directions: str) -> list[TakePart] | None:
    """None if the gap is too short."""
    edges = f"{'<' * (gap.before is None)}{directions}{'>' * (gap.after is None)}"
    keys, joins = edges.count("<>"), directions.count("><")
    if (free := len(gap.frames) - keys - OVERLAP * joins) < len(directions):
        return None
    rest = iter(gap.frames)

    def part(kind: PartKind, length: int) -> TakePart:
        return TakePart(kind, tuple(next(rest) for _ in range(length)))

    row = [part(PartKind.KEY, 1)] if gap.before is None and directions[0] == ">" else []
    for index, (way, following) in enumerate(pairwise(directions + ">" * (gap.after is None) + " ")):
        if index < len(directions):
            row.append(part(PartKind.CHAIN, free * (index + 1) // len(directions) - free * index // len(directions)))
            if way + following in ("<>", "><"):
                row.append(part(PartKind.KEY, 1) if way == "<" else part(PartKind.JOIN, OVERLAP))
    return _link_dependencies(row)


def _link_dependencies(row: list[TakePart]) -> list[TakePart]:
    """A chain waits for the key frame beside it, and a join for both its chains."""
    waits_for, linked = {PartKind.CHAIN: PartKind.KEY, PartKind.JOIN: PartKind.CHAIN}, []
    for index, part in enumerate(row):
        beside = (each for each in row[max(0, index - 1) : index + 2] if each.kind is waits_for.get(part.kind))
        linked.append(TakePart(part.kind, part.frames, frozenset(frame for each in beside for frame in each.frames)))
    return linked


def _duration(gap: MissingRange, parts: list[TakePart]) -> float:
    """A take's first key frame is made alone, and any others together after it."""
    kinds = [part.kind for part in parts]
    key_rounds = min(kinds.count(PartKind.KEY), 1 + (gap.before is None and gap.after is None))
    longest = max(len(part.frames) for part in parts if part.kind is PartKind.CHAIN)
    return _KEY_COST * key_rounds + longest + _JOIN_COST * (PartKind.JOIN in kinds)


def _best_split(gap: MissingRange, workers: int, is_tracked: bool) -> tuple[float, list[TakePart]]:
    frames = gap.frames
    if not is_tracked:
        count = min(workers, len(frames))
        cuts = [len(frames) * index // count for index in range(count + 1)]
        return len(frames) / count, [
            TakePart(PartKind.CHAIN, tuple(frames[start:end])) for start, end in pairwise(cuts)
        ]
    alone = len(frames) + (_KEY_COST - 1) * (gap.before is None and gap.after is None)
    options = [(alone, [TakePart(PartKind.CHAIN, tuple(frames))])]
    for chains in range(2, workers + 1):
        if (directions := _directions(gap, chains)) and (parts := _cut(gap, directions)):
            options.append((_duration(gap, parts), parts))
    return min(options, key=lambda option: option[0])


def split_frames(
    timeline: Timeline, to_do: Collection[int], non_empty: Collection[int], workers: int, is_tracked: bool
) -> list[TakePart]:
    """Uses only as many workers as save time. `non_empty` are the finished frames that have splats."""
    if not to_do:
        return []
    gaps = (
        timeline.missing_ranges(sorted(to_do), non_empty) if is_tracked else [MissingRange(None, sorted(to_do), None)]
    )
    allotted = [1] * len(gaps)
    plans = [_best_split(gap, 1, is_tracked) for gap in gaps]
    for _ in range(workers - len(gaps)):
        slowest = max(range(len(gaps)), key=lambda index: plans[index][0])
        allotted[slowest] += 1
        plans[slowest] = _best_split(gaps[slowest], allotted[slowest], is_tracked)
    return [part for _, parts in plans for part in parts]


def first_key_part(to_do: Sequence[int], parts: Collection[TakePart]) -> TakePart:
    """Its frames are tried outward from the planned key frame nearest the middle, until one has a subject."""
    middle = to_do[len(to_do) // 2]
    keys = [part.frames[0] for part in parts if part.kind is PartKind.KEY]
    first = min(keys, key=lambda key: abs(key - middle), default=middle)
    return TakePart(PartKind.FIRST_KEY, tuple(sorted(to_do, key=lambda frame: abs(frame - first))))
