"""A full-quality image of what the page shows. The server writes no file: the browser saves it."""

import io
from collections.abc import Callable

import viser
from numpy.typing import NDArray
from PIL import Image

from volucap_gs.core.parsing import Colour
from volucap_gs.scene.camera import Camera
from volucap_gs.viewer.scene_view import SceneView
from volucap_gs.viewer.server import ClientSession

_LONG_SIDES = {"As the window": None, "2K": 2048, "4K": 4096}
_PANEL_FRACTION, _MAX_PANEL_PX = 0.7, 800


class StillPanel:
    def __init__(
        self,
        session: ClientSession,
        scene_view: SceneView,
        render: Callable[[Camera, Colour | None], NDArray],
        name: Callable[[], str],
    ) -> None:
        self._session, self._scene_view, self._render_image, self._name = session, scene_view, render, name
        self._panel: viser.PanelHandle | None = None
        gui = session.client.gui
        self._size = gui.add_dropdown("Size", list(_LONG_SIDES), initial_value="2K")
        self._is_transparent = gui.add_checkbox("Transparent", False)
        hint = "With view-dependent colour, which the moving view lacks."
        self._button = gui.add_button("Render a still", icon=viser.Icon.CAMERA, hint=hint)
        self._button.on_click(session.callback(self._render))

    def _render(self, _: object) -> None:
        window = self._scene_view.size
        scale = (_LONG_SIDES[self._size.value] or max(window)) / max(window)
        width, height = (max(1, round(side * scale)) for side in window)
        background = None if self._is_transparent.value else self._scene_view.background
        self._button.disabled = True
        try:
            self._show(self._render_image(self._scene_view.camera((width, height)), background), f"{self._name()}.png")
        finally:
            self._button.disabled = False

    def _show(self, image: NDArray, file_name: str) -> None:
        client, callback = self._session.client, self._session.callback

        def save(_: object) -> None:
            Image.fromarray(image).save(file := io.BytesIO(), "PNG")
            client.send_file_download(file_name, file.getvalue(), save_immediately=True)

        self._close()
        (height, width), shown_px = image.shape[:2], _PANEL_FRACTION * self._scene_view.size[0]
        self._panel = client.gui.add_panel()
        with self._panel.add_tab("Still"):
            client.gui.add_image(image, label=f"{file_name}, {width} x {height}", format="png")
            client.gui.add_button("Save PNG", icon=viser.Icon.DOWNLOAD).on_click(callback(save))
            client.gui.add_button("Close the still", color="gray").on_click(callback(lambda _: self._close()))
        self._panel.float(x=20, y=20, width=min(shown_px, _MAX_PANEL_PX))

    def _close(self) -> None:
        if self._panel:
            self._panel.remove()
            self._panel = None
