"""How a take's frames are shared among workers.

A tracked take is cut into arms. Two arms that lead away from one key frame share its splats, so nothing pops there.
Two that lead towards each other stop short, and the frames between them are a join, made last from both sides.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from volucap_gs.runs.frame_plan import OVERLAP, TRACKED_COST, MissingRange, Timeline

# In tracked frames. A join's frames are tracked twice, and fitted for about as long again.
_KEY_COST, _JOIN_COST = 1 / TRACKED_COST, 3 * OVERLAP


class Role(Enum):
    WHOLE = auto()  # whatever is left, then the `.vgs` and the report
    OPENING = auto()  # the take's first frame with a subject, which the others need
    KEY = auto()
    ARM = auto()
    JOIN = auto()


@dataclass(frozen=True)
class Part:
    role: Role
    frames: tuple[int, ...] = ()
    needs: frozenset[int] = frozenset()  # it starts once these are settled


def width(parts: Collection[Part]) -> int:
    """How many workers they can keep busy."""
    return sum(part.role is Role.ARM for part in parts)


def _directions(gap: MissingRange, arms: int) -> str | None:
    """Like `><>`: they alternate, and lead away from any finished side."""
    goes_back_first = gap.before is None and (arms % 2 == 1 if gap.after is not None else arms % 2 == 0)
    directions = ("<>" if goes_back_first else "><") * arms
    return None if gap.after is not None and arms > 1 and directions[arms - 1] == ">" else directions[:arms]


def _cut(gap: MissingRange, directions: str) -> list[Part] | None:
    """None if the gap is too short."""
    edges = f"{'<' * (gap.before is None)}{directions}{'>' * (gap.after is None)}"
    keys, joins = edges.count("<>"), directions.count("><")
    if (free := len(gap.frames) - keys - OVERLAP * joins) < len(directions):
        return None
    rest = iter(gap.frames)

    def part(role: Role, length: int) -> Part:
        return Part(role, tuple(next(rest) for _ in range(length)))

    row = [part(Role.KEY, 1)] if gap.before is None and directions[0] == ">" else []
    for index, (way, following) in enumerate(pairwise(directions + ">" * (gap.after is None) + " ")):
        if index < len(directions):
            row.append(part(Role.ARM, free * (index + 1) // len(directions) - free * index // len(directions)))
            if way + following in ("<>", "><"):
                row.append(part(Role.KEY, 1) if way == "<" else part(Role.JOIN, OVERLAP))
    return _linked(row)


def _linked(row: list[Part]) -> list[Part]:
    """An arm waits for the key frame beside it, and a join for both its arms."""
    waits_for, linked = {Role.ARM: Role.KEY, Role.JOIN: Role.ARM}, []
    for index, part in enumerate(row):
        beside = (each for each in row[max(0, index - 1) : index + 2] if each.role is waits_for.get(part.role))
        linked.append(Part(part.role, part.frames, frozenset(frame for each in beside for frame in each.frames)))
    return linked


def _duration(gap: MissingRange, parts: list[Part]) -> float:
    """A take's first key frame is made alone, and any others together after it."""
    roles = [part.role for part in parts]
    key_rounds = min(roles.count(Role.KEY), 1 + (gap.before is None and gap.after is None))
    longest = max(len(part.frames) for part in parts if part.role is Role.ARM)
    return _KEY_COST * key_rounds + longest + _JOIN_COST * (Role.JOIN in roles)


def _quickest(gap: MissingRange, workers: int, is_tracked: bool) -> tuple[float, list[Part]]:
    frames = gap.frames
    if not is_tracked:
        count = min(workers, len(frames))
        cuts = [len(frames) * index // count for index in range(count + 1)]
        return len(frames) / count, [Part(Role.ARM, tuple(frames[start:end])) for start, end in pairwise(cuts)]
    alone = len(frames) + (_KEY_COST - 1) * (gap.before is None and gap.after is None)
    options = [(alone, [Part(Role.ARM, tuple(frames))])]
    for arms in range(2, workers + 1):
        if (directions := _directions(gap, arms)) and (parts := _cut(gap, directions)):
            options.append((_duration(gap, parts), parts))
    return min(options, key=lambda option: option[0])


def split(
    timeline: Timeline, to_do: Collection[int], subjects: Collection[int], workers: int, is_tracked: bool
) -> list[Part]:
    """No wider than pays. `subjects` are the finished frames that are not empty."""
    gaps = (
        timeline.gaps(sorted(to_do), subjects)
        if is_tracked
        else [MissingRange(None, sorted(to_do), None)] * bool(to_do)
    )
    shares = [1] * len(gaps)
    plans = [_quickest(gap, 1, is_tracked) for gap in gaps]
    for _ in range(workers - len(gaps) if gaps else 0):
        slowest = max(range(len(gaps)), key=lambda index: plans[index][0])
        shares[slowest] += 1
        plans[slowest] = _quickest(gaps[slowest], shares[slowest], is_tracked)
    return [part for _, parts in plans for part in parts]


def opening(to_do: Sequence[int], parts: Collection[Part]) -> Part:
    """It tries the frames outward from the key frame nearest the middle."""
    middle = to_do[len(to_do) // 2]
    keys = [part.frames[0] for part in parts if part.role is Role.KEY]
    first = min(keys, key=lambda key: abs(key - middle), default=middle)
    return Part(Role.OPENING, tuple(sorted(to_do, key=lambda frame: abs(frame - first))))
