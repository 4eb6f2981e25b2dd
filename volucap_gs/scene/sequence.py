"""The interface of every splat sequence, however it is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.pose import Motion, Pose, poses_at
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.timing import DEFAULT_FPS, later_timecode


@dataclass(frozen=True, eq=False)
class SequenceFacts:
    name: str
    fps: float = DEFAULT_FPS
    start_timecode: str | None = None  # of the sequence's first frame
    stage_from_calibration: Similarity = field(default_factory=Similarity)

    def starting_later(self, frames: int) -> Self:
        return replace(self, start_timecode=later_timecode(self.start_timecode, frames, self.fps))

    def export_from_stage(self, axes: Axes | str) -> Similarity:
        return StageSpace(self.stage_from_calibration, np.zeros(3), 0).export_from_stage(Axes(axes))


class Sound(NamedTuple):
    path: Path
    first_frame: int  # the file starts with this frame
    heard: range | None = None  # the frames outside which it is silent


class SplatSequence(Protocol):
    """Frames are on the stage: right-handed, Y up, in metres. A subclass only has to define `at`."""

    facts: SequenceFacts
    frames: Sequence[int]  # ascending, perhaps with gaps, never empty
    sh_degree: int
    sound: Sound | None = None
    is_continuous: bool = False  # whether `at` also accepts fractional frames
    has_skeleton: bool = False
    motion: Motion | None = None  # of a stored sequence; use `poses_at`
    paths: Sequence[Path] = ()  # what it is read from, which no export may replace

    def at(self, frame: float) -> SplatFrame:
        """`frame` is one of `frames`; a continuous sequence also accepts any value from its first to its last."""

    def poses_at(self, frame: float) -> list[Pose]:
        """The performers' skeletons, if they have been found."""
        return poses_at(self.motion or {}, frame)

    def checked(self, frame: float) -> float:
        if not (frame in self.frames or (self.is_continuous and self.frames[0] < frame < self.frames[-1])):
            raise UserError(f"{self.facts.name} has no frame {frame:g}: choose from {listed_ranges(self.frames)}.")
        return frame

    @property
    def fps(self) -> float:
        return self.facts.fps

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[SplatFrame]:
        return map(self.at, self.frames)


def motion_of(sequence: SplatSequence) -> Motion:
    """Empty without a skeleton."""
    return {frame: sequence.poses_at(frame) for frame in sequence.frames} if sequence.has_skeleton else {}
