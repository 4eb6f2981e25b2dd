"""An editable crop box, which also gives the --crop flag for `export` and `render`."""

import math
from functools import partial
from itertools import combinations, product

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.scene.box import Box, parse_box
from volucap_gs.scene.viewpoint import Extent
from volucap_gs.viewer.scene_view import AMBER, ViewerState
from volucap_gs.viewer.server import ClientSession, set_value

_LABELS = "X, across", "Y, up", "Z, in depth"
_MARGIN, _SLIDER_MARGIN = 0.1, 0.6  # in subject sizes: of the initial box, and of the sliders' ends


def crop_flag(box: Box) -> str:
    numbers = ",".join(f"{value:.10g}" for value in np.concatenate(box) + 0.0)
    return f'--crop "{numbers}"'  # PowerShell reads bare commas as a list


def _edges(box: Box) -> np.ndarray:
    corners = np.array(list(product(*zip(box.low, box.high, strict=True))))
    return np.array([corners[[a, b]] for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1])


class CropEditor:
    def __init__(self, session: ClientSession, extent: Extent, state: ViewerState) -> None:
        self._state, gui, callback = state, session.client.gui, session.callback
        self._digits = 2 - math.floor(math.log10(extent.size))
        self._box, reach = state.crop or self._grown(extent, _MARGIN), self._grown(extent, _SLIDER_MARGIN)
        self._checkbox = gui.add_checkbox("Crop", state.crop is not None)
        self._checkbox.on_update(callback(lambda _: self._use(self._box)))
        self._sliders, step = [], 10.0**-self._digits
        low, high = np.minimum(reach.low, self._box.low).tolist(), np.maximum(reach.high, self._box.high).tolist()
        for axis, label in enumerate(_LABELS):
            slider = gui.add_multi_slider(label, low[axis], high[axis], step, self._ends(axis), min_range=step)
            slider.on_update(callback(partial(self._slide, axis)))
            self._sliders.append(slider)
        hint = "Copy this into export or render, or paste a box here. Metres, Y up."
        self._text = gui.add_text("For export", crop_flag(self._box), multiline=True, hint=hint)
        self._text.on_update(callback(self._type))
        self._outline = session.add_lines("/crop", _edges(self._box), AMBER, 1.5)
        self._use(self._box)

    def _grown(self, extent: Extent, fraction: float) -> Box:
        margin = fraction * extent.size
        return Box((extent.box.low - margin).round(self._digits), (extent.box.high + margin).round(self._digits))

    def _ends(self, axis: int) -> tuple[float, float]:
        return float(self._box.low[axis]), float(self._box.high[axis])

    def _use(self, box: Box) -> None:
        self._box, is_on = box, self._checkbox.value
        self.box = self._state.crop = box if is_on else None
        self._outline.points = _edges(box)
        self._outline.visible = self._text.visible = is_on
        for slider in self._sliders:
            slider.visible = is_on

    def _slide(self, axis: int, ends: tuple[float, float]) -> None:
        corners = np.array(self._box)
        corners[:, axis] = np.round(ends, self._digits)
        self._use(Box(*corners))
        set_value(self._text, crop_flag(self._box))

    def _type(self, text: str) -> None:
        try:
            self._use(parse_box("--crop", text.strip().removeprefix("--crop").strip("= \"'")))
        except UserError:
            return  # still being typed
        for axis, slider in enumerate(self._sliders):
            set_value(slider, self._ends(axis))
