"""The playback clock, and the controls that play, scrub and loop."""

import time
from collections.abc import Sequence
from functools import partial

import viser

from volucap_gs.scene.timing import frame_at_position, looped
from volucap_gs.viewer.server import ClientSession, set_value

_MAX_STEPS = 4  # a .vgs decodes skipped frames too, so skipping more would not catch up
_SPEEDS = {f"{speed:g}\N{MULTIPLICATION SIGN}": speed for speed in (0.1, 0.25, 0.5, 1.0, 2.0)}
_STEPS = {"Back": -1, "Forward": 1}


class Playhead:
    """The playback position. It is given the time, and does not touch the page."""

    def __init__(self, frames: Sequence[int], fps: float, is_continuous: bool) -> None:
        self.frames, self._fps, self._is_continuous = frames, fps, is_continuous
        self.speed, self.loops, self.shows_every_frame = 1.0, True, False
        self._position = float(frames[0])
        self._due: float | None = None  # the time of the next step; None while stopped

    @property
    def is_playing(self) -> bool:
        return self._due is not None

    @property
    def moment(self) -> float:
        return frame_at_position(self._position, self.frames, self._is_continuous)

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
        """Stops at a whole frame, since only those have photographs."""
        self._position, self._due = frame_at_position(position, self.frames, False), None

    def step(self, frames: int) -> None:
        index = self.frames.index(int(frame_at_position(self._position, self.frames, False)))
        self.stop_at(self.frames[(index + frames) % len(self.frames)])

    def seconds_to_next(self, now: float) -> float | None:
        """None while stopped."""
        return None if self._due is None else max(0.0, self._due - now)

    def advance(self, now: float) -> None:
        """When late, it skips a few frames to keep time, and beyond that slows down."""
        if self._due is None or now < self._due:
            return
        steps = min(1 + int((now - self._due) / self._step_seconds), 1 if self.shows_every_frame else _MAX_STEPS)
        self._due = max(now, self._due + steps * self._step_seconds)
        position = self._position + steps * self._step
        if self.loops:
            self._position = looped(position, self.frames)
        elif position >= self.frames[-1]:
            self.stop_at(position)
        else:
            self._position = position


class PlaybackControls:
    def __init__(self, session: ClientSession, playhead: Playhead) -> None:
        self._playhead, gui, callback = playhead, session.client.gui, session.callback
        first, last = playhead.frames[0], playhead.frames[-1]
        self._button = gui.add_button("Play", icon=viser.Icon.PLAYER_PLAY)
        self._button.on_click(callback(self._toggle))
        self._slider = gui.add_slider("Frame", first, last, 1, first)
        self._slider.on_update(callback(self._scrub))
        gui.add_button_group("Step", list(_STEPS)).on_click(callback(lambda label: playhead.step(_STEPS[label])))
        default = next(label for label, speed in _SPEEDS.items() if speed == playhead.speed)
        speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value=default)
        speed.on_update(callback(lambda label: setattr(playhead, "speed", _SPEEDS[label])))
        gui.add_checkbox("Loop", playhead.loops).on_update(callback(partial(setattr, playhead, "loops")))
        hint = "If frames come too slowly, slow down instead of skipping some."
        every = gui.add_checkbox("Every frame", playhead.shows_every_frame, hint=hint)
        every.on_update(callback(partial(setattr, playhead, "shows_every_frame")))
        self._shown = first

    def _toggle(self, _: object) -> None:
        if self._playhead.is_playing:
            self._playhead.stop_at(self._playhead.moment)
        else:
            self._playhead.play(time.monotonic())

    def _scrub(self, frame: int) -> None:
        self._playhead.stop_at(frame)
        self._shown = int(self._playhead.moment)  # setting the slider now would pull it back from under the mouse

    def update(self) -> None:
        is_playing = self._playhead.is_playing
        if self._button.label != (label := "Pause" if is_playing else "Play"):
            self._button.label = label
            self._button.icon = viser.Icon.PLAYER_PAUSE if is_playing else viser.Icon.PLAYER_PLAY
        if (frame := int(self._playhead.moment)) != self._shown:
            self._shown = frame
            set_value(self._slider, frame)
