"""How a take is cut into overlapping windows, and how one gives way to the next."""

import math
from collections.abc import Sequence

import numpy as np

USUAL_WINDOW = 12  # frames
_MOST_OVERLAP = 4


def cut_windows(frames: Sequence[int], longest: int) -> list[list[int]]:
    """As few as can be, of nearly one length. No frame is in more than two."""
    overlap = min(_MOST_OVERLAP, longest // 3)
    count = max(1, math.ceil((len(frames) - overlap) / (longest - overlap)))
    starts = [index * (len(frames) - overlap) // count for index in range(count + 1)]
    return [list(frames[starts[index] : starts[index + 1] + overlap]) for index in range(count)]


def shares_at(windows: Sequence[Sequence[int]], time: float) -> dict[int, float]:
    """By window, its share of the image. It changes evenly across the frames that two have in common."""
    inside = [index for index, frames in enumerate(windows) if frames[0] <= time <= frames[-1]]
    if not inside:  # the frame before a gap holds
        return {max(index for index, frames in enumerate(windows) if frames[-1] < time): 1.0}
    if len(inside) == 1:
        return {inside[0]: 1.0}
    earlier, later = inside[-2:]
    start, end = windows[later][0], windows[earlier][-1]
    share = float(np.interp(time, (start, end), (0, 1))) if start < end else 1.0
    return {index: part for index, part in ((earlier, 1 - share), (later, share)) if part}
