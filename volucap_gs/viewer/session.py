"""`view`: what all pages share, and what each one shows."""

import time
from threading import Lock
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from volucap_gs.core.colours import USUAL_BACKGROUND, Colour, parse_colour
from volucap_gs.core.errors import UserError
from volucap_gs.core.file_names import file_name
from volucap_gs.core.parallel import usable_cores
from volucap_gs.core.parsing import select_frames
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.sequences.with_rig import SequenceWithRig, extent_of
from volucap_gs.viewer.crop_box import CropBox
from volucap_gs.viewer.path_keys import PathKeys
from volucap_gs.viewer.playback import Playhead, Transport
from volucap_gs.viewer.rig import RigPanel
from volucap_gs.viewer.scene_view import SceneView, ViewerState
from volucap_gs.viewer.server import ClientSession
from volucap_gs.viewer.splat_buffer import RowStore, unit_for
from volucap_gs.viewer.stills import Stills

if TYPE_CHECKING:
    from volucap_gs.render.backend import Backend

_FRAMES_MEASURED = 3  # few, as the page waits for them
_SETTLE_SECONDS = 0.15  # a photograph is fetched once the user has stopped scrubbing for this long


class Viewer:
    def __init__(
        self, exhibit: SequenceWithRig, frames: str | None = None, background: str | None = None, device: str = "auto"
    ) -> None:
        self.exhibit, self.marks, self._device = exhibit, ViewerState(), device
        self.frames = select_frames(frames, exhibit.sequence.frames)
        self.background = USUAL_BACKGROUND if background is None else parse_colour(background)
        self.extent = extent_of(exhibit.sequence, self.frames, _FRAMES_MEASURED)
        self.rows = RowStore(exhibit.sequence, unit_for(self.extent))
        self.has_rig = bool(exhibit.cameras)  # opens the take now, before any page waits for it
        self._backend: Backend | None = None
        self._painting = Lock()

    def image(self, splats: Splats, camera: Camera, background: Colour | None) -> NDArray:
        # torch, and a card's memory, are only for those who want one
        from volucap_gs.render.devices import open_backend
        from volucap_gs.render.renderer import Renderer

        with self._painting:
            self._backend = self._backend or open_backend(self._device, usable_cores())
            return Renderer(splats, self._backend).image(camera, background)

    def attend(self, visit: ClientSession) -> None:
        page = _Page(self, visit)
        while not visit.is_over:
            page.take_turn()


class _Page:
    def __init__(self, viewer: Viewer, visit: ClientSession) -> None:
        self._viewer, self._visit, sequence = viewer, visit, viewer.exhibit.sequence
        self._playhead = Playhead(viewer.frames, sequence.fps, sequence.is_continuous)
        self._screen = SceneView(visit, sequence.facts.name, viewer.background)
        self._screen.set_stage(viewer.extent)
        self._add_controls(file_name(sequence.facts.name))
        self._shown: tuple | None = None
        self._compared: tuple | None = None
        self._changed_at = 0.0
        visit.wake()

    def _add_controls(self, name: str) -> None:
        viewer, visit, screen, gui = self._viewer, self._visit, self._screen, self._visit.client.gui
        self._transport = Transport(visit, self._playhead) if len(viewer.frames) > 1 else None
        with gui.add_folder("View"):
            self._rig = RigPanel(visit, screen, viewer.exhibit, viewer.extent) if viewer.has_rig else None
            if not viewer.has_rig:
                gui.add_dropdown("Camera", ["No rig"], disabled=True, hint=f"No rig: {viewer.exhibit.why_no_cameras}.")
            screen.add_controls()
        with gui.add_folder("Crop box"):
            self._crop = CropBox(visit, viewer.extent, viewer.marks)
        with gui.add_folder("Still"):
            Stills(visit, screen, self._image, lambda: f"{name}_{int(self._playhead.moment):06d}")
        with gui.add_folder("Camera path", expand_by_default=False):
            PathKeys(visit, screen, self._playhead, viewer.marks, name)

    def _image(self, camera: Camera, background: Colour | None) -> NDArray:
        whole, box = self._viewer.exhibit.sequence, self._crop.box
        splats = SequenceSlice(whole, whole.frames, crop=[box] if box else []).at(self._playhead.moment).splats
        return self._viewer.image(splats, camera, background)

    @property
    def _content(self) -> tuple:
        box = self._crop.box
        return self._playhead.moment, box and (*box.low, *box.high)

    @property
    def _comparison(self) -> tuple | None:
        """What the photograph's panel should hold; None while it need not change."""
        if self._rig is None or self._rig.name is None or self._playhead.is_playing:
            return None
        return self._rig.name, self._screen.background, self._content

    def take_turn(self) -> None:
        """A frame or photograph that cannot be read is named, and the rest of the take still shows."""
        is_owed = self._comparison != self._compared
        try:
            self._visit.work(_SETTLE_SECONDS if is_owed else self._playhead.patience(time.monotonic()))
            if not self._visit.is_over:
                self._playhead.advance(time.monotonic())
                self._show_splats()
                self._show_photograph()
        except (UserError, OSError) as error:
            self._playhead.stop_at(self._playhead.moment)
            self._visit.warn(error)
            self._visit.wake()
        if self._transport and not self._visit.is_over:
            self._transport.update()

    def _show_splats(self) -> None:
        if self._content == self._shown:
            return
        self._shown, box, unit = self._content, self._crop.box, unit_for(self._viewer.extent)
        rows = self._viewer.rows.at(self._playhead.moment)
        self._screen.show(rows[Box(box.low / unit, box.high / unit).holds(rows["centre"])] if box else rows)
        self._changed_at = time.monotonic()

    def _show_photograph(self) -> None:
        wanted = self._comparison
        if wanted is None:
            self._compared = None
        elif self._rig and wanted != self._compared and time.monotonic() - self._changed_at >= _SETTLE_SECONDS:
            self._compared, background = wanted, self._screen.background
            self._rig.show_photograph(int(self._playhead.moment), lambda camera: self._image(camera, background))
