"""What a job tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass

from volucap_gs.runs.records import FrameRecord
from volucap_gs.scene.splats import Splats


@dataclass(frozen=True)
class Planned:
    lines: dict[str, str]  # by heading


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class Progressed:
    doing: str
    share: float  # of the whole job's time, as far as it can be foreseen


@dataclass(frozen=True)
class FrameFinished:
    record: FrameRecord


@dataclass(frozen=True)
class FrameFailed:
    frame: int
    reason: str


@dataclass(frozen=True)
class Previewed:
    splats: Splats  # a copy of those in training, on the stage, without view-dependent colour


Event = Planned | Warned | Progressed | FrameFinished | FrameFailed | Previewed
Listener = Callable[[Event], None]
