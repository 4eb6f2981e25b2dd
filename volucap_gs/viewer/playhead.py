"""Where playback is. It is told the time, and knows nothing of the page."""

from collections.abc import Sequence

from volucap_gs.scene.timing import looped, moment_at

_MOST_STEPS = 4  # a .vgs decodes the frames that are skipped too, so longer leaps would only make it later


class Playhead:
    def __init__(self, frames: Sequence[int], fps: float, is_continuous: bool) -> None:
        self.frames, self._fps, self._is_continuous = frames, fps, is_continuous
        self.speed, self.loops, self.shows_every_frame = 1.0, True, False
        self._position = float(frames[0])
        self._due: float | None = None  # when it next moves, while it plays

    @property
    def is_playing(self) -> bool:
        return self._due is not None

    @property
    def moment(self) -> float:
        return moment_at(self._position, self.frames, self._is_continuous)

    @property
    def _step(self) -> float:
        return min(1.0, self.speed) if self._is_continuous else 1.0

    @property
    def _step_seconds(self) -> float:
        return self._step / (self._fps * self.speed)

    def play(self, now: float) -> None:
        if self._position >= self.frames[-1]:
            self._position = self.frames[0]
        self._due = now + self._step_seconds

    def stop_at(self, position: float) -> None:
        """At a whole frame, which has photographs."""
        self._position, self._due = moment_at(position, self.frames, False), None

    def step(self, frames: int) -> None:
        index = self.frames.index(int(moment_at(self._position, self.frames, False)))
        self.stop_at(self.frames[(index + frames) % len(self.frames)])

    def patience(self, now: float) -> float | None:
        """How long it will stay where it is; None if for good."""
        return None if self._due is None else max(0.0, self._due - now)

    def advance(self, now: float) -> None:
        """If it is late, it skips a few frames to keep time, and beyond that slows down."""
        if self._due is None or now < self._due:
            return
        steps = min(1 + int((now - self._due) / self._step_seconds), 1 if self.shows_every_frame else _MOST_STEPS)
        self._due = max(now, self._due + steps * self._step_seconds)
        position = self._position + steps * self._step
        if self.loops:
            self._position = looped(position, self.frames)
        elif position >= self.frames[-1]:
            self.stop_at(position)
        else:
            self._position = position
