"""A page's 3D view: one frame of splats, a floor, a background and the user's camera."""

import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np
import viser
from numpy.typing import NDArray
from viser.transforms import SO3

from volucap_gs.core.parsing import Colour
from volucap_gs.geometry.transforms import rigid
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.camera_path import Keyframe
from volucap_gs.scene.viewpoint import UP, Extent, Size, Viewpoint, centred_lens
from volucap_gs.viewer.server import ClientSession
from volucap_gs.viewer.splat_buffer import SPLAT_DTYPE, buffer_unit, sort_far_to_near

PANEL_PX = 340
AMBER, BLUE, GREEN = (255, 190, 70), (120, 175, 240), (110, 220, 150)
_HEADROOM = 1.1
_CLOSING_CHECK_SECONDS = 0.2


@dataclass
class ViewerState:
    """What the user has placed in the scene. The server holds it, so that a reload loses nothing."""

    crop: Box | None = None
    keys: list[Keyframe] = field(default_factory=list)


class SceneView:
    def __init__(self, session: ClientSession, title: str, background: Colour) -> None:
        self._session, self._client = session, session.client
        self._splats: viser.GaussianSplatHandle | None = None
        self._floor: viser.GridHandle | None = None
        self._has_floor, self._unit, self._extent = True, 1.0, Extent([])
        self._ack_pool = ThreadPoolExecutor(1)
        self._ack: Future | None = None
        self._client.gui.set_panel_label(title)
        self._client.gui.main_panel.dock_right()
        self._client.gui.main_panel.set_width(PANEL_PX)
        self._set_background(background)

    def add_controls(self) -> None:
        gui, callback = self._client.gui, self._session.callback
        gui.add_rgb("Background", self.background).on_update(callback(self._set_background))
        gui.add_checkbox("Floor", self._has_floor).on_update(callback(self._show_floor))
        button = gui.add_button("Frame the subject", icon=viser.Icon.FOCUS_CENTERED, color="gray")
        button.on_click(callback(lambda _: self.frame_subject()))

    def _set_background(self, colour: Colour) -> None:
        self.background = colour
        self._client.scene.set_background_image(np.full((1, 1, 3), colour, np.uint8), "png")

    def _show_floor(self, is_shown: bool) -> None:
        self._has_floor = is_shown
        if self._floor:
            self._floor.visible = is_shown

    def set_stage(self, extent: Extent) -> None:
        """Call it before the first `show`."""
        self._extent, self._unit = extent, buffer_unit(extent)
        cell, (x, _, z) = 10.0 ** round(math.log10(extent.size / 2)) / 2, extent.centre
        lowest, grey = extent.box.low[1], (128, 128, 132)
        self._floor = self._client.scene.add_grid(
            "/floor",
            4 * extent.size,
            4 * extent.size,
            plane="xz",
            cell_size=cell,
            section_size=2 * cell,
            cell_color=grey,
            section_color=grey,
            cell_thickness=0.6,
            fade_from="origin",
            fade_distance=1.5 * extent.size + math.hypot(x, z),
            shadow_opacity=0,
            position=(x, lowest - 0.005 * extent.size, z),
            visible=self._has_floor,
        )
        self._client.camera.near, self._client.camera.far = extent.size / 200, extent.size * 500
        self.frame_subject()

    def frame_subject(self) -> None:
        self.look_from(self._extent.seen_from(1.1 * self._extent.distance(self._client.camera.aspect, [0])))

    def look_from(self, viewpoint: Viewpoint) -> None:
        camera = self._client.camera
        with self._client.atomic():
            camera.position = viewpoint.position
            camera.look_at = viewpoint.look_at
            camera.up_direction = UP
            camera.fov = math.radians(viewpoint.fov)

    @property
    def viewpoint(self) -> Viewpoint:
        camera = self._client.camera
        return Viewpoint(camera.position.copy(), camera.look_at.copy(), math.degrees(camera.fov))

    @property
    def size(self) -> Size:
        return self._client.camera.image_width, self._client.camera.image_height

    def camera(self, size: Size) -> Camera:
        rotation, viewpoint = SO3(self._client.camera.wxyz).as_matrix().T, self.viewpoint
        return Camera("", centred_lens(size, viewpoint.fov), rigid(rotation, -rotation @ viewpoint.position))

    def show(self, buffer: NDArray) -> None:
        """Waits until the page has acknowledged the previous frame, so that none queue up in a slow browser."""
        viewpoint = self.viewpoint
        buffer = sort_far_to_near(buffer, viewpoint.look_at - viewpoint.position)
        while self._ack and not self._session.is_closed and not wait([self._ack], _CLOSING_CHECK_SECONDS).done:
            pass
        if self._session.is_closed:
            return
        with self._client.atomic():
            if self._splats is None:
                nothing = np.zeros((1, 3)), np.zeros((1, 3, 3)), np.zeros((1, 3)), np.zeros((1, 1))
                self._splats = self._client.scene.add_gaussian_splats("/splats", *nothing, scale=self._unit)
            self._splats.buffer = _pad(buffer, len(self._splats.buffer)).view(np.uint32).reshape(-1, 8)
        # The page answers requests in order as it draws, so any reply acknowledges the frame.
        self._ack = self._ack_pool.submit(self._client.local_storage.get_item, "receipt")


def _pad(buffer: NDArray, capacity: int) -> NDArray:
    """The page flashes blank when the buffer's length changes, so pad it with invisible splats."""
    if not capacity / 4 <= len(buffer) <= capacity and len(buffer):
        capacity = math.ceil(_HEADROOM * len(buffer))
    padded = np.zeros(capacity, SPLAT_DTYPE)
    padded[: len(buffer)] = buffer
    if len(buffer):
        padded["centre"][len(buffer) :] = buffer["centre"][-1]  # so that they stay last in the page's order
    return padded
