"""The base of every sequence that is worked out from another, a frame at a time."""

from collections.abc import Sequence

from volucap_gs.scene.pose import Pose, poses_at
from volucap_gs.scene.sequence import SplatSequence


class DerivedSequence(SplatSequence):
    """It is like its source until a subclass says otherwise."""

    def __init__(self, source: SplatSequence) -> None:
        self.source, self.facts, self.frames, self.sh_degree = source, source.facts, source.frames, source.sh_degree
        self.sound, self.is_continuous, self.paths = source.sound, source.is_continuous, source.paths
        self.has_skeleton = source.has_skeleton

    def poses_at(self, frame: float) -> list[Pose]:
        return self.source.poses_at(frame) if self.motion is None else poses_at(self.motion, frame)

    def use_frames(self, frames: Sequence[int]) -> None:
        """They keep their numbers, so the timecode follows."""
        self.facts, self.frames = self.facts.starting_later(frames[0] - self.frames[0]), frames


def original_of(sequence: SplatSequence) -> SplatSequence:
    return original_of(sequence.source) if isinstance(sequence, DerivedSequence) else sequence
