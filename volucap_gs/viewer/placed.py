"""The crop box and the camera path that the user has placed. The server holds them, so that a reload loses nothing."""

import numpy as np
from flask import Flask, Response, request

from volucap_gs.scene.box import Box, parse_box
from volucap_gs.scene.camera_path import CameraPath
from volucap_gs.video.path_file import path_text
from volucap_gs.viewer.messages import CropText, Key, Keys

_SAMPLES_PER_KEY = 24


class Placed:
    def __init__(self, app: Flask) -> None:
        self.crop: Box | None = None
        self._keys: list[Key] = []
        app.get("/placed")(self._described)
        app.put("/crop")(self._set_crop)
        app.put("/keys")(self._set_keys)
        app.get("/path")(self._path_file)

    def _described(self) -> dict:
        points = []
        if len(self._keys) > 1:
            path = CameraPath([key.loaded() for key in self._keys])
            times = np.linspace(0, path.seconds, _SAMPLES_PER_KEY * len(self._keys))
            points = [path.at(seconds).position.tolist() for seconds in times]
        keys = [key.model_dump(by_alias=True) for key in self._keys]
        return {"crop": self.crop and np.concatenate(self.crop).tolist(), "keys": keys, "path": points}

    def _set_crop(self) -> dict:
        text = CropText.model_validate(request.json).text
        self.crop = None if text is None else parse_box("--crop", text.strip().removeprefix("--crop").strip("= \"'"))
        return self._described()

    def _set_keys(self) -> dict:
        by_time = {key.seconds: key for key in Keys.model_validate(request.json).keys}
        self._keys = [by_time[seconds] for seconds in sorted(by_time)]
        return self._described()

    def _path_file(self) -> Response:
        keys = [key.loaded() for key in self._keys]
        timed = keys if request.args.get("time") == "keyed" else [key._replace(frame=None) for key in keys]
        return Response(path_text(timed), mimetype="text/plain")
