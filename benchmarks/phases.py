"""Where a thread's wall time goes, found by sampling its stack.

A GPU runs behind the host, so its time counts for the phase that next waits for it. Every phase ends by doing so.
"""

import sys
import threading
import time
import traceback
from collections import Counter
from typing import Self

from volucap_gs.metrics import flicker, scoring
from volucap_gs.report import run_page
from volucap_gs.runs import frame_files, vgs_writer
from volucap_gs.tracking import births, motion, tracker
from volucap_gs.train import camera_refiner, from_scratch, loop

_SAMPLE_SECONDS = 0.01
_PHASES = {
    loop.__file__: "training steps",
    from_scratch.__file__: "setting up training",
    motion.__file__: "motion",
    births.__file__: "births and deaths",
    tracker.__file__: "other tracking",
    camera_refiner.__file__: "camera corrections",
    scoring.__file__: "scoring",
    flicker.__file__: "scoring",
    frame_files.__file__: "writing",
    vgs_writer.__file__: "the .vgs",
    run_page.__file__: "the report",
}


class PhaseTimer:
    """Times the thread that made it. The innermost phase on the stack gets the time."""

    def __init__(self) -> None:
        self._timed, self._seconds = threading.get_ident(), Counter[str]()
        self._is_over, self._sampler = threading.Event(), threading.Thread(target=self._sample, daemon=True)

    def _sample(self) -> None:
        last = time.perf_counter()
        while not self._is_over.wait(_SAMPLE_SECONDS):
            files = [each.f_code.co_filename for each, _ in traceback.walk_stack(sys._current_frames()[self._timed])]
            otherwise = "waiting for images" if files[0] == threading.__file__ else "other"
            now = time.perf_counter()
            self._seconds[next(filter(None, map(_PHASES.get, files)), otherwise)] += now - last
            last = now

    def lap(self) -> str:
        """The time since the last lap, longest phase first."""
        seconds, self._seconds = self._seconds, Counter()
        phases = Counter(dict(seconds))  # a copy, since the sampler may be adding one last sample
        parts = ", ".join(f"{name} {spent:.1f}" for name, spent in phases.most_common() if spent >= 0.05)
        return f"{phases.total():.1f} s: {parts}"

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._is_over.set()
        self._sampler.join()
