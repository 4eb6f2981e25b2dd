"""A sequence played backwards."""

import math
from bisect import bisect_left
from dataclasses import replace
from threading import Lock

from volucap_gs.scene.pose import Pose
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence

_READ_AT_ONCE = 8  # a `.vgs` decodes only forwards, from its group's start


class Reversed(DerivedSequence):
    """It spans the same frame numbers, and has no sound."""

    def __init__(self, source: SplatSequence) -> None:
        super().__init__(source)
        self._ends, self.sound = source.frames[0] + source.frames[-1], None
        self.frames = [self._ends - number for number in reversed(source.frames)]
        self._read: dict[float, SplatFrame] = {}
        self._last_index, self._before_keys, self._lock = -1, set[float](), Lock()

    def source_number(self, frame: float) -> float:
        return self._ends - frame

    def at(self, frame: float) -> SplatFrame:
        number = self.source_number(self.checked(frame))
        with self._lock:
            index = bisect_left(self.source.frames, number)
            if number not in self._read and number in self.source.frames and index == self._last_index - 1:
                numbers = self.source.frames[max(0, index + 1 - _READ_AT_ONCE) : index + 1]
                self._read = {each: self.source.at(each) for each in numbers}
            found, self._last_index = self._read.pop(number, None) or self.source.at(number), index
            # A group now starts at what was its last frame, which is known once the key frame after it has been read.
            is_key = found.ids is None or frame == self.frames[0] or number in self._before_keys
            if found.is_key and index:
                self._before_keys.add(self.source.frames[index - 1])
        return replace(found, number=math.floor(frame), is_key=is_key)

    def poses_at(self, frame: float) -> list[Pose]:
        return self.source.poses_at(self.source_number(frame))
