"""`view`: the state that all pages share, and each page's update loop."""

import time
from threading import Lock
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import safe_file_name
from volucap_gs.core.parsing import DEFAULT_BACKGROUND, Colour, parse_colour, select_frames
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.sequences.with_rig import SequenceWithRig, extent_of
from volucap_gs.viewer.crop_box import CropEditor
from volucap_gs.viewer.path_keys import PathEditor
from volucap_gs.viewer.playback import PlaybackControls, Playhead
from volucap_gs.viewer.rig import RigPanel
from volucap_gs.viewer.scene_view import SceneView, ViewerState
from volucap_gs.viewer.server import ClientSession
from volucap_gs.viewer.splat_buffer import BufferCache, buffer_unit
from volucap_gs.viewer.stills import StillPanel

if TYPE_CHECKING:
    from volucap_gs.render.backend import Backend

_FRAMES_MEASURED = 3  # few, as the page waits for them
_DEBOUNCE_SECONDS = 0.15  # a photograph is fetched once the user has stopped scrubbing for this long


class Viewer:
    def __init__(
        self, source: SequenceWithRig, frames: str | None = None, background: str | None = None, device: str = "auto"
    ) -> None:
        self.source, self.state, self._device = source, ViewerState(), device
        self.frames = select_frames(frames, source.sequence.frames)
        self.background = DEFAULT_BACKGROUND if background is None else parse_colour(background)
        self.extent = extent_of(source.sequence, self.frames, _FRAMES_MEASURED)
        self.buffers = BufferCache(source.sequence, buffer_unit(self.extent))
        self.has_rig = bool(source.cameras)  # opens the take now, before any page waits for it
        self._backend: Backend | None = None
        self._render_lock = Lock()

    def image(self, splats: Splats, camera: Camera, background: Colour | None) -> NDArray:
        # Imported late: only a still or a photograph comparison needs torch and GPU memory.
        from volucap_gs.render.devices import open_backend
        from volucap_gs.render.renderer import Renderer

        with self._render_lock:
            self._backend = self._backend or open_backend(self._device)
            return Renderer(splats, self._backend).image(camera, background)

    def serve_page(self, session: ClientSession) -> None:
        page = _Page(self, session)
        while not session.is_closed:
            page.update()


class _Page:
    def __init__(self, viewer: Viewer, session: ClientSession) -> None:
        self._viewer, self._session, sequence = viewer, session, viewer.source.sequence
        self._playhead = Playhead(viewer.frames, sequence.fps, sequence.is_continuous)
        self._scene_view = SceneView(session, sequence.facts.name, viewer.background)
        self._scene_view.set_stage(viewer.extent)
        self._add_controls(safe_file_name(sequence.facts.name))
        self._shown: tuple | None = None
        self._compared: tuple | None = None
        self._changed_at = 0.0
        session.wake()

    def _add_controls(self, name: str) -> None:
        viewer, session, scene_view, gui = self._viewer, self._session, self._scene_view, self._session.client.gui
        self._controls = PlaybackControls(session, self._playhead) if len(viewer.frames) > 1 else None
        with gui.add_folder("View"):
            self._rig = RigPanel(session, scene_view, viewer.source, viewer.extent) if viewer.has_rig else None
            if not viewer.has_rig:
                gui.add_dropdown("Camera", ["No rig"], disabled=True, hint=f"No rig: {viewer.source.why_no_cameras}.")
            scene_view.add_controls()
        with gui.add_folder("Crop box"):
            self._crop = CropEditor(session, viewer.extent, viewer.state)
        with gui.add_folder("Still"):
            StillPanel(session, scene_view, self._image, lambda: f"{name}_{int(self._playhead.moment):06d}")
        with gui.add_folder("Camera path", expand_by_default=False):
            PathEditor(session, scene_view, self._playhead, viewer.state, name)

    def _image(self, camera: Camera, background: Colour | None) -> NDArray:
        whole, box = self._viewer.source.sequence, self._crop.box
        splats = SequenceSlice(whole, whole.frames, crop=[box] if box else []).at(self._playhead.moment).splats
        return self._viewer.image(splats, camera, background)

    @property
    def _content(self) -> tuple:
        box = self._crop.box
        return self._playhead.moment, box and (*box.low, *box.high)

    @property
    def _comparison(self) -> tuple | None:
        """A key for what the photograph panel should show; None while it needs no update."""
        if self._rig is None or self._rig.name is None or self._playhead.is_playing:
            return None
        return self._rig.name, self._scene_view.background, self._content

    def update(self) -> None:
        """An unreadable frame or photograph gives a warning, and the rest of the take still shows."""
        is_pending = self._comparison != self._compared
        timeout = _DEBOUNCE_SECONDS if is_pending else self._playhead.seconds_to_next(time.monotonic())
        try:
            self._session.run_jobs(timeout)
            if not self._session.is_closed:
                self._playhead.advance(time.monotonic())
                self._show_splats()
                self._show_photograph()
        except (UserError, OSError) as error:
            self._playhead.stop_at(self._playhead.moment)
            self._session.warn(error)
            self._session.wake()
        if self._controls and not self._session.is_closed:
            self._controls.update()

    def _show_splats(self) -> None:
        if self._content == self._shown:
            return
        self._shown, box, unit = self._content, self._crop.box, buffer_unit(self._viewer.extent)
        buffer = self._viewer.buffers.at(self._playhead.moment)
        self._scene_view.show(buffer[Box(box.low / unit, box.high / unit).holds(buffer["centre"])] if box else buffer)
        self._changed_at = time.monotonic()

    def _show_photograph(self) -> None:
        wanted = self._comparison
        if wanted is None:
            self._compared = None
        elif self._rig and wanted != self._compared and time.monotonic() - self._changed_at >= _DEBOUNCE_SECONDS:
            self._compared, background = wanted, self._scene_view.background
            self._rig.show_photograph(int(self._playhead.moment), lambda camera: self._image(camera, background))
