"""The rig's cameras in the scene, and each one's photograph beside a render from it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import viser
from numpy.typing import NDArray
from viser.transforms import SO3

from volucap_gs.report.images import upright
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.viewpoint import Extent, Upright, Viewpoint, bearing
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.viewer.scene_view import AMBER, BLUE, SceneView
from volucap_gs.viewer.server import ClientSession, set_value

PHOTOGRAPH_PX = 2048
_PANEL_PX, _GAP_PX, _MIN_SHOWN_PX = 560, 8, 900
_NO_CAMERA = "\N{EM DASH}"
_RIG_FOV = 45.0

RenderFn = Callable[[Camera], NDArray]  # the current frame, over the current background


def _fov(camera: Camera) -> float:
    return 2 * math.atan(camera.lens.height / 2 / camera.lens.fy)


def side_by_side(source: SequenceWithRig, name: str, frame: int, render: RenderFn) -> NDArray:
    """The photograph and the render, upright and at the same resolution."""
    view = source.photograph(name, frame, PHOTOGRAPH_PX)
    halves = [upright(each, view.camera) for each in (view.colour * view.valid[..., None], render(view.camera))]
    zoom = max(1, round(_MIN_SHOWN_PX / max(view.matte.shape)))  # an integer, so that neither is blurred
    left, right = (each.repeat(zoom, 0).repeat(zoom, 1) for each in halves)
    return np.hstack([left, np.zeros((len(left), _GAP_PX, 3), np.uint8), right])


class RigPanel:
    def __init__(self, session: ClientSession, scene_view: SceneView, source: SequenceWithRig, extent: Extent) -> None:
        self._session, self._scene_view, self._source, self._extent = session, scene_view, source, extent
        self._cameras, gui = source.cameras, session.client.gui
        self.name: str | None = None  # the camera whose photograph is wanted
        self._checkbox = gui.add_checkbox("Show rig", False, hint="Click a camera to jump to it.")
        self._checkbox.on_update(session.callback(self._show_rig))
        self._choice = gui.add_dropdown("Camera", [_NO_CAMERA, *self._cameras])
        self._choice.on_update(session.callback(self._jump))
        self._rig: viser.FrameHandle | None = None
        self._panel: viser.PanelHandle | None = None
        self._image: viser.GuiImageHandle

    def _show_rig(self, is_shown: bool) -> None:
        if is_shown:
            self._rig = self._rig or self._build_rig()
            centres = centres_of(list(self._cameras.values()))
            reach = np.linalg.norm(centres - self._extent.centre, axis=1).max()
            half_view = math.atan(math.tan(math.radians(_RIG_FOV) / 2) * min(1, self._session.client.camera.aspect))
            eye = self._extent.centre + 0.85 * reach / math.sin(half_view) * bearing(20, 25)
            self._scene_view.look_from(Viewpoint(eye, self._extent.centre, _RIG_FOV))
        if self._rig:
            self._rig.visible = is_shown

    def _build_rig(self) -> viser.FrameHandle:
        scene = self._session.client.scene
        rig = scene.add_frame("/rig", show_axes=False)
        for index, (name, camera) in enumerate(self._cameras.items()):  # a name may hold a slash
            frustum = scene.add_camera_frustum(
                f"/rig/{index}",
                _fov(camera),
                camera.lens.width / camera.lens.height,
                scale=0.03 * float(np.linalg.norm(camera.centre - self._extent.centre)),
                thickness=1.5,
                thickness_units="screen",
                color=AMBER if name in self._source.held_out else BLUE,
                wxyz=SO3.from_matrix(camera.rotation.T).wxyz,
                position=camera.centre,
                variant="filled",
            )
            frustum.on_click(self._session.callback(partial(lambda name, _: self._jump(name), name)))
        return rig

    def _jump(self, name: str) -> None:
        self.name = name if name in self._cameras else None
        set_value(self._choice, name)
        if self.name is None:
            self._close_photograph()
            return
        set_value(self._checkbox, False)  # the next camera of the pair would be in the way
        self._show_rig(False)
        camera = Upright.of(self._cameras[name]).camera
        depth = np.linalg.norm(self._extent.centre - camera.centre)
        viewpoint = Viewpoint(camera.centre, camera.centre + depth * camera.rotation[2], math.degrees(_fov(camera)))
        self._scene_view.look_from(viewpoint)

    def _close_photograph(self) -> None:
        if self._panel:
            self._panel.remove()
            self._panel = None

    def show_photograph(self, frame: int, render: RenderFn) -> None:
        assert self.name
        image, gui = side_by_side(self._source, self.name, frame, render), self._session.client.gui
        held_out = ", held out of training" * (self.name in self._source.held_out)
        label = f"{self.name}{held_out}, frame {frame}: photograph left, render right"
        if self._panel:
            self._image.image, self._image.label = image, label
        else:
            self._panel = gui.add_panel()
            with self._panel.add_tab("Photograph and render"):
                self._image = gui.add_image(image, label=label, format="jpeg", jpeg_quality=97)
                gui.add_button("Close", color="gray").on_click(self._session.callback(lambda _: self._jump(_NO_CAMERA)))
            self._panel.dock_left()
            self._panel.set_width(min(_PANEL_PX, self._scene_view.size[0] / 2))
