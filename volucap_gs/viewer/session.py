"""`view`: the take for the page to play, and full-quality images of what it shows."""

from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from flask import Response, abort, request, send_file
from numpy.typing import NDArray

from volucap_gs.avatar.sequence import StandingAvatar
from volucap_gs.core.names import safe_file_name
from volucap_gs.core.parsing import DEFAULT_BACKGROUND, parse_colour
from volucap_gs.edits.options import Edit
from volucap_gs.io.media.png_writer import png_bytes
from volucap_gs.io.skeletons.json_file import player_json
from volucap_gs.runs.events import Listener
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.sequence import motion_of
from volucap_gs.sequences.opening import coded_form
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.sequences.with_rig import SequenceWithRig, extent_of
from volucap_gs.viewer.editing import Editing
from volucap_gs.viewer.messages import Content, PhotographRequest, StillRequest
from volucap_gs.viewer.posing import Posing
from volucap_gs.viewer.rig import described_cameras, side_by_side
from volucap_gs.viewer.server import page_app, splats_response

if TYPE_CHECKING:
    from volucap_gs.render.backend import Backend


def _png(image: NDArray) -> Response:
    return Response(png_bytes(image), mimetype="image/png")


class Viewer:
    def __init__(
        self,
        source: SequenceWithRig,
        edit: Edit | None = None,
        background: str | None = None,
        device: str = "auto",
        listener: Listener = lambda _: None,
    ) -> None:
        self._source, self._device = source, device
        self._backend: Backend | None = None
        self._lock = Lock()  # a model and a back end each do one thing at a time
        colour = bytes(DEFAULT_BACKGROUND if background is None else parse_colour(background)).hex()
        self.app = page_app(source.sequence.facts.name, {"follows-link": "", "background": f"#{colour}"})
        self._editing = Editing(self.app, source.sequence, edit or Edit(), self._lock, listener)
        self._posing = (
            Posing(self.app, source.sequence, self._lock) if isinstance(source.sequence, StandingAvatar) else None
        )
        self._coded = coded_form(source.sequence)
        subject = extent_of(source.sequence, source.sequence.frames[:1], 1).centre if source.cameras else np.zeros(3)
        self._cameras = described_cameras(source, subject)
        if self._coded:
            self.app.add_url_rule("/take.vgs", "take", partial(send_file, self._coded.path.absolute()))
        self.app.get("/session")(self._session)
        self.app.get("/skeleton")(self._skeleton)
        self.app.get("/sound")(self._sound)
        self.app.get("/splats")(self._splats)
        self.app.post("/photograph")(self._photograph)
        self.app.post("/still")(self._still)

    def _session(self) -> dict:
        shown = self._editing.shown
        is_trimmed_only = (
            isinstance(shown, SequenceSlice) and shown.source is self._source.sequence and shown.keeps_splats
        )
        return {
            "name": shown.facts.name,
            "fileName": safe_file_name(shown.facts.name),
            "fps": shown.fps,
            "frames": list(shown.frames),
            "isContinuous": shown.is_continuous,
            "isCoded": bool(self._coded and is_trimmed_only),
            "soundStart": shown.sound and shown.sound.first_frame,
            "hasSkeleton": shown.has_skeleton,
            "cameras": self._cameras,
            "whyNoCameras": self._source.why_no_cameras,
            "pose": self._posing and self._posing.degrees,
            "edit": self._editing.described(),
        }

    def _skeleton(self) -> Response:
        with self._lock:
            return Response(player_json(motion_of(self._editing.shown)), mimetype="application/json")

    def _sound(self) -> Response:
        sound = self._editing.shown.sound
        return send_file(sound.path.absolute()) if sound else abort(404)

    def _splats(self) -> Response:
        with self._lock:
            return splats_response(self._editing.shown.at(request.args.get("frame", -1.0, float)).splats)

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

        crop = [Box.between(content.crop)] if content.crop else []
        background = None if content.background is None else parse_colour(content.background)
        with self._lock:
            shown = self._editing.shown
            frame = SequenceSlice(shown, shown.frames, crop=crop).at(content.frame)
            self._backend = self._backend or open_backend(self._device)
            return Renderer(frame.splats, self._backend).image(camera, background)
