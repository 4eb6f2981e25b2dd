"""A tracked frame against an independent one: wall time from one finished frame to the next, on the CPU."""

import tempfile
import time
from pathlib import Path

from benchmarks.common import chosen_take
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import Mode
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline.take import train_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished

take = open_take(chosen_take(__doc__))


def seconds_a_frame(mode: Mode, frames: list[int]) -> float:
    """The first frame is left out: it is from scratch in both modes, and pays for start-up."""
    ends = []

    def note(event: Event) -> None:
        if isinstance(event, FrameFinished):
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        chosen = f"{frames[0]}-{frames[-1]}"
        train_take(RunConfig(take, Settings(mode=mode), out=Path(folder), frames=chosen, device="cpu"), note)
    return (ends[-1] - ends[0]) / (len(ends) - 1)


independent, tracked = (
    seconds_a_frame(Mode.INDEPENDENT, take.frames[:2]),
    seconds_a_frame(Mode.TRACKED, take.frames[:12]),
)
print(f"independent {independent:.1f} s a frame, tracked {tracked:.1f} s: {independent / tracked:.1f} times faster")
