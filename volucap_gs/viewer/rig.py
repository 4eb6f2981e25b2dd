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
_PANEL_PX, _GAP_PX, _LEAST_SHOWN_PX = 560, 8, 900
_FREE = "\N{EM DASH}"
_RIG_FOV = 45.0

Paint = Callable[[Camera], NDArray]  # the current frame, over the current background


def _fov(camera: Camera) -> float:
    return 2 * math.atan(camera.lens.height / 2 / camera.lens.fy)


def side_by_side(exhibit: SequenceWithRig, name: str, frame: int, paint: Paint) -> NDArray:
    """Both upright, pixel for pixel."""
    view = exhibit.photograph(name, frame, PHOTOGRAPH_PX)
    halves = [upright(each, view.camera) for each in (view.colour * view.valid[..., None], paint(view.camera))]
    zoom = max(1, round(_LEAST_SHOWN_PX / max(view.matte.shape)))  # whole pixels, so that neither is softened
    photograph, render = (each.repeat(zoom, 0).repeat(zoom, 1) for each in halves)
    return np.hstack([photograph, np.zeros((len(render), _GAP_PX, 3), np.uint8), render])


class RigPanel:
    def __init__(self, visit: ClientSession, screen: SceneView, exhibit: SequenceWithRig, extent: Extent) -> None:
        self._visit, self._screen, self._exhibit, self._extent = visit, screen, exhibit, extent
        self._cameras, gui = exhibit.cameras, visit.client.gui
        self.name: str | None = None  # the camera whose photograph is wanted
        self._switch = gui.add_checkbox("Show rig", False, hint="Click a camera to jump to it.")
        self._switch.on_update(visit.calls(self._show_rig))
        self._choice = gui.add_dropdown("Camera", [_FREE, *self._cameras])
        self._choice.on_update(visit.calls(self._jump))
        self._rig: viser.FrameHandle | None = None
        self._panel: viser.PanelHandle | None = None
        self._image: viser.GuiImageHandle

    def _show_rig(self, is_shown: bool) -> None:
        if is_shown:
            self._rig = self._rig or self._built_rig()
            centres = centres_of(list(self._cameras.values()))
            reach = np.linalg.norm(centres - self._extent.centre, axis=1).max()
            half_view = math.atan(math.tan(math.radians(_RIG_FOV) / 2) * min(1, self._visit.client.camera.aspect))
            eye = self._extent.centre + 0.85 * reach / math.sin(half_view) * bearing(20, 25)
            self._screen.look_from(Viewpoint(eye, self._extent.centre, _RIG_FOV))
        if self._rig:
            self._rig.visible = is_shown

    def _built_rig(self) -> viser.FrameHandle:
        scene = self._visit.client.scene
        rig = scene.add_frame("/rig", show_axes=False)
        for index, (name, camera) in enumerate(self._cameras.items()):  # a name may hold a slash
            frustum = scene.add_camera_frustum(
                f"/rig/{index}",
                _fov(camera),
                camera.lens.width / camera.lens.height,
                scale=0.03 * float(np.linalg.norm(camera.centre - self._extent.centre)),
                thickness=1.5,
                thickness_units="screen",
                color=AMBER if name in self._exhibit.held_out else BLUE,
                wxyz=SO3.from_matrix(camera.rotation.T).wxyz,
                position=camera.centre,
                variant="filled",
            )
            frustum.on_click(self._visit.calls(partial(lambda name, _: self._jump(name), name)))
        return rig

    def _jump(self, name: str) -> None:
        self.name = name if name in self._cameras else None
        set_value(self._choice, name)
        if self.name is None:
            self._close_photograph()
            return
        set_value(self._switch, False)  # the next camera of the pair would be in the way
        self._show_rig(False)
        camera = Upright.of(self._cameras[name]).camera
        depth = np.linalg.norm(self._extent.centre - camera.centre)
        viewpoint = Viewpoint(camera.centre, camera.centre + depth * camera.rotation[2], math.degrees(_fov(camera)))
        self._screen.look_from(viewpoint)

    def _close_photograph(self) -> None:
        if self._panel:
            self._panel.remove()
            self._panel = None

    def show_photograph(self, frame: int, paint: Paint) -> None:
        assert self.name
        image, gui = side_by_side(self._exhibit, self.name, frame, paint), self._visit.client.gui
        held_out = ", held out of training" * (self.name in self._exhibit.held_out)
        label = f"{self.name}{held_out}, frame {frame}: photograph left, render right"
        if self._panel:
            self._image.image, self._image.label = image, label
        else:
            self._panel = gui.add_panel()
            with self._panel.add_tab("Photograph and render"):
                self._image = gui.add_image(image, label=label, format="jpeg", jpeg_quality=97)
                gui.add_button("Close", color="gray").on_click(self._visit.calls(lambda _: self._jump(_FREE)))
            self._panel.dock_left()
            self._panel.set_width(min(_PANEL_PX, self._screen.size[0] / 2))
