"""The controls that play, scrub and loop."""

import time
from functools import partial

import viser

from volucap_gs.viewer.playhead import Playhead
from volucap_gs.viewer.server import ClientSession, set_value

_SPEEDS = {f"{speed:g}\N{MULTIPLICATION SIGN}": speed for speed in (0.1, 0.25, 0.5, 1.0, 2.0)}
_STEPS = {"Back": -1, "Forward": 1}


class Transport:
    def __init__(self, visit: ClientSession, playhead: Playhead) -> None:
        self._playhead, gui, calls = playhead, visit.client.gui, visit.calls
        first, last = playhead.frames[0], playhead.frames[-1]
        self._button = gui.add_button("Play", icon=viser.Icon.PLAYER_PLAY)
        self._button.on_click(calls(self._toggle))
        self._slider = gui.add_slider("Frame", first, last, 1, first)
        self._slider.on_update(calls(self._scrub))
        gui.add_button_group("Step", list(_STEPS)).on_click(calls(lambda label: playhead.step(_STEPS[label])))
        usual = next(label for label, speed in _SPEEDS.items() if speed == playhead.speed)
        speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value=usual)
        speed.on_update(calls(lambda label: setattr(playhead, "speed", _SPEEDS[label])))
        gui.add_checkbox("Loop", playhead.loops).on_update(calls(partial(setattr, playhead, "loops")))
        hint = "If frames come too slowly, slow down instead of skipping some."
        every = gui.add_checkbox("Every frame", playhead.shows_every_frame, hint=hint)
        every.on_update(calls(partial(setattr, playhead, "shows_every_frame")))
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
