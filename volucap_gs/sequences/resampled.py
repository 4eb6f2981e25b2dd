"""A continuous sequence at another frame rate."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from volucap_gs.scene.pose import Pose
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence

_DIGITS = 6  # 2.9999999 is frame 3


class Resampled(DerivedSequence):
    """It lasts as long as its source. The first frame keeps its number, and the rest are numbered consecutively."""

    def __init__(self, source: SplatSequence, fps: float) -> None:
        super().__init__(source)
        self._first, self._step = source.frames[0], source.fps / fps
        timecode = _at_rate(source.facts.start_timecode, source.fps, fps)
        self.facts = replace(source.facts, fps=fps, start_timecode=timecode)
        self.frames = self.frames_within(source.frames)
        sound = source.sound
        self.sound = sound and sound._replace(first_frame=round(self._number_at(sound.first_frame)))

    def _number_at(self, time: float) -> float:
        return round(self._first + (time - self._first) / self._step, _DIGITS)

    def frames_within(self, source_frames: Iterable[int]) -> list[int]:
        """The frames at these source frames and between consecutive ones. Gaps are kept."""
        chosen, frames = set(source_frames), set[int]()
        for frame in chosen:
            end = frame + (frame + 1 in chosen)
            frames.update(range(math.ceil(self._number_at(frame)), math.floor(self._number_at(end)) + 1))
        return sorted(frames)

    def _time_of(self, frame: float) -> float:
        time = round(self._first + (frame - self._first) * self._step, _DIGITS)
        if self.frames[0] <= frame <= self.frames[-1]:  # rounding must not carry the last frame past the source's
            time = min(time, self.source.frames[-1])
        return time

    def at(self, frame: float) -> SplatFrame:
        return replace(self.source.at(self._time_of(frame)), number=math.floor(frame))

    def poses_at(self, frame: float) -> list[Pose]:
        return self.source.poses_at(self._time_of(frame))


def _at_rate(timecode: str | None, old_fps: float, fps: float) -> str | None:
    """None for drop-frame timecode, which has no counterpart at most rates."""
    if timecode is None or fps == old_fps:
        return timecode
    match = re.fullmatch(r"(\d+:\d\d:\d\d):(\d+)", timecode)
    return match and f"{match[1]}:{int(match[2]) * round(fps) // max(1, round(old_fps)):02}"
