"""Posing an avatar by hand."""

from threading import Lock

from flask import Flask, Response, request

from volucap_gs.avatar.sequence import StandingAvatar
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.json_file import skeleton_json
from volucap_gs.scene.humanoid import NAMES
from volucap_gs.scene.sequence import motion_of
from volucap_gs.viewer.messages import PoseMessage


class Posing:
    def __init__(self, app: Flask, avatar: StandingAvatar, lock: Lock) -> None:
        self._avatar, self._lock, self.degrees = avatar, lock, dict.fromkeys(NAMES, (0.0, 0.0, 0.0))
        app.put("/pose")(self._set_pose)
        app.get("/pose.json")(self._pose_file)

    def _set_pose(self) -> dict:
        asked = PoseMessage.model_validate(request.json).degrees
        if asked.keys() - self.degrees.keys():
            raise UserError("The avatar has no such joint.")
        with self._lock:
            self.degrees |= asked
            self._avatar.turn_joints(list(self.degrees.values()))
        return {}

    def _pose_file(self) -> Response:
        text = skeleton_json(motion_of(self._avatar), self._avatar.facts, Axes.Y_UP, {})
        return Response(text, mimetype="application/json")
