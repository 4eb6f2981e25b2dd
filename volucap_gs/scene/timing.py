"""Playback time, frame rates and SMPTE timecode."""

import re
from bisect import bisect_right
from collections.abc import Sequence

DEFAULT_FPS = 25.0
_TIMECODE = re.compile(r"(\d+):(\d\d):(\d\d)([:;.])(\d+)")


def frame_at_position(position: float, frames: Sequence[int], is_continuous: bool) -> float:
    """The frame to show at a position. A frame holds until the next, across a gap too, to keep audio in sync."""
    position = round(position, 6)  # 2.9999999 is frame 3
    index = max(0, bisect_right(frames, position) - 1)
    is_between = frames[index] < position and index + 1 < len(frames) and frames[index + 1] == frames[index] + 1
    return position if is_continuous and is_between else frames[index]


def span_of(frames: Sequence[int]) -> int:
    """The duration in frames, gaps included."""
    return frames[-1] + 1 - frames[0]


def looped(position: float, frames: Sequence[int]) -> float:
    return frames[0] + round(position - frames[0], 6) % span_of(frames)


def _dropped_a_minute(separator: str, rate: int) -> int:
    """Drop-frame timecode, marked by a semicolon, skips this many labels in nine minutes of ten."""
    return rate // 15 if separator != ":" and rate % 30 == 0 else 0


def timecode_frames(timecode: str | None, fps: float) -> int | None:
    """Since midnight. None if it cannot be worked out."""
    if not (match := _TIMECODE.fullmatch(timecode or "")):
        return None
    hours, minutes, seconds, frame = (int(match[group]) for group in (1, 2, 3, 5))
    rate, minutes = max(1, round(fps)), minutes + 60 * hours
    return (60 * minutes + seconds) * rate + frame - _dropped_a_minute(match[4], rate) * (minutes - minutes // 10)


def later_timecode(timecode: str | None, frames: int, fps: float) -> str | None:
    """The timecode `frames` later. None if it cannot be worked out."""
    if not frames or timecode is None:
        return timecode
    if not (match := _TIMECODE.fullmatch(timecode)):
        return None
    rate = max(1, round(fps))
    skipped = _dropped_a_minute(match[4], rate)
    short_minute, ten_minutes = 60 * rate - skipped, 600 * rate - 9 * skipped
    tens, rest = divmod(((timecode_frames(timecode, fps) or 0) + frames) % (144 * ten_minutes), ten_minutes)
    label = 600 * rate * tens + rest + skipped * max(0, (rest - skipped) // short_minute)
    seconds, frame = divmod(label, rate)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frame:02}"
