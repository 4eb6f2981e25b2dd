"""Which frame shows at a time."""

from bisect import bisect_right
from collections.abc import Sequence


def moment_at(position: float, frames: Sequence[int], is_continuous: bool) -> float:
    """What to ask a sequence for. A frame holds until the next, across a gap too, so that sound stays in step."""
    position = round(position, 6)  # 2.9999999 is frame 3
    index = max(0, bisect_right(frames, position) - 1)
    is_between = frames[index] < position and index + 1 < len(frames) and frames[index + 1] == frames[index] + 1
    return position if is_continuous and is_between else frames[index]


def span_of(frames: Sequence[int]) -> int:
    """How long they play, in frames."""
    return frames[-1] + 1 - frames[0]


def looped(position: float, frames: Sequence[int]) -> float:
    return frames[0] + round(position - frames[0], 6) % span_of(frames)
