"""`view`: the take for the page to play, and full-quality images of what it shows."""

import io
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from flask import Response, request, send_file
from numpy.typing import NDArray
from PIL import Image

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import safe_file_name
from volucap_gs.core.parsing import DEFAULT_BACKGROUND, parse_colour, select_frames
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.sequences.opening import coded_form
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.sequences.with_rig import SequenceWithRig, extent_of
from volucap_gs.viewer.messages import Content, PhotographRequest, StillRequest
from volucap_gs.viewer.placed import Placed
from volucap_gs.viewer.rig import described_cameras, side_by_side
from volucap_gs.viewer.server import page_app, splats_response

if TYPE_CHECKING:
    from volucap_gs.render.backend import Backend


def _png(image: NDArray) -> Response:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=1)
    return Response(file.getvalue(), mimetype="image/png")


class Viewer:
    def __init__(
        self, source: SequenceWithRig, frames: str | None = None, background: str | None = None, device: str = "auto"
    ) -> None:
        self._source, self._device, sequence = source, device, source.sequence
        self._frames = select_frames(frames, sequence.frames)
        self._backend: Backend | None = None
        self._lock = Lock()  # a model and a back end each do one thing at a time
        colour = bytes(DEFAULT_BACKGROUND if background is None else parse_colour(background)).hex()
        self.app = page_app(sequence.facts.name, {"follows-link": "", "background": f"#{colour}"})
        coded, sound = coded_form(sequence), sequence.sound
        subject = extent_of(sequence, self._frames[:1], 1).centre if source.cameras else np.zeros(3)
        session = {
            "name": sequence.facts.name,
            "fileName": safe_file_name(sequence.facts.name),
            "fps": sequence.fps,
            "frames": list(self._frames),
            "isContinuous": sequence.is_continuous,
            "isCoded": coded is not None,
            "soundStart": sound and sound.first_frame,
            "cameras": described_cameras(source, subject),
            "whyNoCameras": source.why_no_cameras,
        }
        self.app.add_url_rule("/session", "session", lambda: session)
        for name, file in {"take.vgs": coded, "sound": sound}.items():
            if file:
                self.app.add_url_rule(f"/{name}", name, partial(send_file, file.path.absolute()))
        self.app.get("/splats")(self._splats)
        self.app.post("/photograph")(self._photograph)
        self.app.post("/still")(self._still)
        Placed(self.app)

    def _require_shown(self, frame: float) -> float:
        is_between = self._source.sequence.is_continuous and self._frames[0] < frame < self._frames[-1]
        if not (frame in self._frames or is_between):
            raise UserError(f"The viewer has no frame {frame:g}.")
        return frame

    def _splats(self) -> Response:
        frame = self._require_shown(request.args.get("frame", -1.0, float))
        with self._lock:
            return splats_response(self._source.sequence.at(frame).splats)

    def _photograph(self) -> Response:
        asked = PhotographRequest.model_validate(request.json)
        return _png(side_by_side(self._source, asked.camera, int(asked.frame), partial(self._image, asked)))

    def _still(self) -> Response:
        asked = StillRequest.model_validate(request.json)
        return _png(self._image(asked, asked.viewpoint.loaded().camera(asked.size)))

    def _image(self, content: Content, camera: Camera) -> NDArray:
        # Imported late: only a still or a photograph comparison needs torch and GPU memory.
        from volucap_gs.render.devices import open_backend
        from volucap_gs.render.renderer import Renderer

        crop = [Box(*np.reshape(content.crop, (2, 3)))] if content.crop else []
        background = None if content.background is None else parse_colour(content.background)
        with self._lock:
            frame = SequenceSlice(self._source.sequence, self._frames, crop=crop).at(self._require_shown(content.frame))
            self._backend = self._backend or open_backend(self._device)
            return Renderer(frame.splats, self._backend).image(camera, background)
