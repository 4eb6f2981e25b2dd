"""Several takes on one stage."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from volucap_gs.core.notices import notice
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.sequence import Sound, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame, new_ids
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.timing import frame_at_position, looped, span_of
from volucap_gs.sequences.derived import DerivedSequence

_ID_SALT, _ID_RANGE = 0x1E3779B97F4A7C15, 2**63
_IDS_A_TAKE = 100  # for performers


class SceneTake(NamedTuple):
    sequence: SplatSequence
    start_seconds: float
    repeats: bool  # until the scene ends


class Scene(DerivedSequence):
    """It has the first take's name, rate and first frame number. A take shows only from its start to its end."""

    def __init__(self, takes: Sequence[SceneTake]) -> None:
        super().__init__(takes[0].sequence)
        self._takes, first = takes, self.frames[0]
        self._starts = [first + round(take.start_seconds * self.fps) for take in takes]
        lengths = [math.ceil(round(span_of(take.sequence.frames) * self.fps / take.sequence.fps, 6)) for take in takes]
        self.frames = list(range(first, max(map(sum, zip(self._starts, lengths, strict=True)))))
        self.sh_degree = max(take.sequence.sh_degree for take in takes)
        self.is_continuous = any(take.sequence.is_continuous for take in takes)
        self.has_skeleton = any(take.sequence.has_skeleton for take in takes)
        self.paths = [path for take in takes for path in take.sequence.paths]
        sounds = [
            Sound(
                sound.path,
                start + round((sound.first_frame - each.frames[0]) * self.fps / each.fps),
                range(start, start + length),
            )
            for (each, _, _), start, length in zip(takes, self._starts, lengths, strict=True)
            if (sound := each.sound)
        ]
        self.sound = next(iter(sounds), None)
        if len({sound.path for sound in sounds}) > 1:
            notice(f"A scene has one sound, so it is {sounds[0].path}.")

    def _time_in(self, index: int, frame: float) -> float | None:
        sequence, _, repeats = self._takes[index]
        frames = sequence.frames
        position = round(frames[0] + (frame - self._starts[index]) * sequence.fps / self.fps, 6)
        if position < frames[0] or (position >= frames[-1] + 1 and not repeats):
            return None
        return frame_at_position(looped(position, frames), frames, sequence.is_continuous)

    def _shown(self, frame: float) -> list[tuple[int, SplatSequence, float]]:
        times = ((index, take.sequence, self._time_in(index, frame)) for index, take in enumerate(self._takes))
        return [(index, sequence, time) for index, sequence, time in times if time is not None]

    def poses_at(self, frame: float) -> list[Pose]:
        shown = ((index, pose) for index, sequence, time in self._shown(frame) for pose in sequence.poses_at(time))
        return [replace(pose, id=pose.id + _IDS_A_TAKE * index) for index, pose in shown]

    def at(self, frame: float) -> SplatFrame:
        number = math.floor(self.checked(frame))
        parts = {index: sequence.at(time) for index, sequence, time in self._shown(frame)}
        splats = Splats.joined(
            Splats.empty(self.sh_degree), *(part.splats.with_sh_degree(self.sh_degree) for part in parts.values())
        )
        tracked = [part for part in parts.values() if part.ids is not None]
        if not tracked:
            return SplatFrame(number, splats)
        ids = [
            # The salt tells two copies of one take apart.
            (new_ids(part.splats, number, len(part.splats)) if part.ids is None else part.ids)
            ^ (index * _ID_SALT % _ID_RANGE)
            for index, part in parts.items()
        ]
        return SplatFrame(number, splats, np.concatenate(ids), tracked[0].is_key)
