"""Extra work in the training loop, such as progress, previews, checkpoints and camera refinement."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from volucap_gs.render.backend import SplatTensors
from volucap_gs.runs.events import Listener, Previewed

MIN_INTERVAL_SECONDS = 1.5
MAX_TIME_FRACTION = 0.01  # of a run's time, however many splats there are to copy


class Callback:
    def before_render(self, splats: SplatTensors) -> None:
        """`splats` are live parameters: copy what you keep."""

    def before_densification(self, step: int) -> None:
        """The last moment at which the splats are as the optimizer left them: a strategy may reset every opacity."""

    def after_step(self, step: int, progress: float) -> None:
        """`progress` is the fraction of the loop's work that is done."""


Callbacks = Sequence[Callback]


@dataclass(frozen=True)
class Progress(Callback):
    on_progress: Callable[[float], None]

    def after_step(self, step: int, progress: float) -> None:
        self.on_progress(progress)


@dataclass(frozen=True)
class AtStep(Callback):
    step: int
    action: Callable[[], None]

    def before_densification(self, step: int) -> None:
        if step == self.step:
            self.action()


@dataclass(frozen=True)
class Every(Callback):
    interval: int  # steps
    action: Callable[[], None]

    def after_step(self, step: int, progress: float) -> None:
        if (step + 1) % self.interval == 0:
            self.action()


class LivePreview(Callback):
    """Sends a listener copies of the splats."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._due = listener, 0.0

    def before_render(self, splats: SplatTensors) -> None:
        if (started := time.monotonic()) >= self._due:
            plain = SplatTensors(*(part.detach() for part in splats))
            self._listener(Previewed(plain._replace(sh_rest=plain.sh_rest[:, :0]).to_splats()))
            self._due = started + max(MIN_INTERVAL_SECONDS, (time.monotonic() - started) / MAX_TIME_FRACTION)
