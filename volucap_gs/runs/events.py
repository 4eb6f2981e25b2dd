"""What a run reports while it works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from volucap_gs.core.errors import FrameError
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
    fraction: float  # of the run's estimated time


@dataclass(frozen=True)
class FrameStarted:
    """A listener may raise here to stop the run without losing work."""

    frame: int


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


Event = Planned | Warned | Progressed | FrameStarted | FrameFinished | FrameFailed | Previewed
Listener = Callable[[Event], None]


def part_of(listener: Listener, start: float, end: float) -> Listener:
    """For a step whose own progress, from 0 to 1, is this stretch of the whole job's."""

    def on_event(event: Event) -> None:
        if isinstance(event, Progressed):
            event = replace(event, fraction=start + (end - start) * event.fraction)
        listener(event)

    return on_event


class RunLog:
    """Sends events to a listener, and keeps the warnings and failures for the report."""

    def __init__(self, listener: Listener) -> None:
        self.send = listener
        self.warnings: list[str] = []
        self.failures: dict[int, str] = {}
        self.fraction_done = 0.0

    def warn(self, *texts: str) -> None:
        for text in texts:
            if text not in self.warnings:
                self.warnings.append(text)
                self.send(Warned(text))

    def progress(self, doing: str, more_done: float = 0.0) -> None:
        self.send(Progressed(doing, self.fraction_done + more_done))

    @contextmanager
    def catch_failure(self, *frames: int) -> Iterator[None]:
        """A `FrameError` fails these frames, and the run goes on."""
        try:
            yield
        except FrameError as error:
            for frame in frames:
                if frame not in self.failures:
                    self.failures[frame] = str(error).rstrip(".")
                    self.send(FrameFailed(frame, self.failures[frame]))
