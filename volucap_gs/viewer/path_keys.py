"""Builds a camera path from the user's viewpoints, for `render --path`."""

import numpy as np
import viser

from volucap_gs.scene.camera_path import CameraPath, Keyframe
from volucap_gs.video.path_file import path_text
from volucap_gs.viewer.playback import Playhead
from volucap_gs.viewer.scene_view import GREEN, SceneView, ViewerState
from volucap_gs.viewer.server import ClientSession

_PLAYS, _KEYED = "Plays", "As at each key"
_SAMPLES_PER_KEY = 24


class PathEditor:
    def __init__(
        self, session: ClientSession, scene_view: SceneView, playhead: Playhead, state: ViewerState, name: str
    ) -> None:
        self._session, self._scene_view, self._playhead, self._keys = session, scene_view, playhead, state.keys
        self._file_name, gui, callback = f"{name}_path.toml", session.client.gui, session.callback
        self._gap = gui.add_number("Seconds", 2.0, min=0.1, max=600.0, step=0.1, hint="Since the key before.")
        self._add = gui.add_button(self._next_label, icon=viser.Icon.PLUS, hint="From this viewpoint, at this frame.")
        self._add.on_click(callback(self._add_key))
        self._remove = gui.add_button("Remove the last key", color="gray")
        self._remove.on_click(callback(self._remove_key))
        hint = "The take plays from its start, or runs from each key's frame to the next's: equal ones freeze it."
        self._time = gui.add_dropdown("Take", [_PLAYS, _KEYED], hint=hint)
        self._save = gui.add_button("Save the path", icon=viser.Icon.DOWNLOAD, hint="For render --path.")
        self._save.on_click(callback(self._send))
        self._line: viser.LineSegmentsHandle | None = None
        self._update()

    @property
    def _next_label(self) -> str:
        return f"Add key {len(self._keys) + 1}"

    def _add_key(self, _: object) -> None:
        seconds = self._keys[-1].seconds + max(0.1, self._gap.value) if self._keys else 0.0
        self._keys.append(Keyframe(seconds, self._scene_view.viewpoint, self._playhead.moment))
        self._update()

    def _remove_key(self, _: object) -> None:
        del self._keys[-1:]
        self._update()

    def _send(self, _: object) -> None:
        keys = self._keys if self._time.value == _KEYED else [key._replace(frame=None) for key in self._keys]
        self._session.client.send_file_download(self._file_name, path_text(keys).encode(), save_immediately=True)

    def _update(self) -> None:
        count = len(self._keys)
        self._add.label = self._next_label
        self._remove.disabled = self._save.disabled = not count
        if self._line:
            self._line.remove()
            self._line = None
        if count > 1:
            path = CameraPath(self._keys)
            points = np.array([path.at(at).position for at in np.linspace(0, path.seconds, _SAMPLES_PER_KEY * count)])
            self._line = self._session.add_lines("/path", np.stack([points[:-1], points[1:]], 1), GREEN, 2)
