"""The edits that the viewer shows, changes and saves."""

from threading import Lock

import numpy as np
from flask import Flask, Response, request

from volucap_gs.core.errors import UserError
from volucap_gs.edits.edit_file import edit_text, edit_values, resolve_edit
from volucap_gs.edits.editor import Editor
from volucap_gs.edits.objects.picking import point_along_ray
from volucap_gs.edits.options import Edit, Pick
from volucap_gs.runs.events import Event, Listener, Planned, Warned
from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.viewer.messages import EditMessage, PickRequest
from volucap_gs.viewer.placed import Placed

_FILES = "lut", "take", "skeleton"  # only the command line names files, since the page may be on another computer
_STAGING = "place", "hold_in_place", "turn", "move", "loop", "reverse", "start", "take"


class Editing:
    """Boxes, picks and the rig are on the take's own stage, so they are hidden while it is moved or retimed."""

    def __init__(self, app: Flask, source: SplatSequence, edit: Edit, lock: Lock, listener: Listener) -> None:
        self._lock, self._listener, self._notes = lock, listener, dict[str, None]()
        self._editor, self._placed = Editor(source, self._note), Placed(app)
        if len(edit.crop) == 1:
            self._placed.crop, edit = Box.between(edit.crop[0]), edit.model_copy(update={"crop": ()})
        self._show(edit, is_as_shot=False)
        self._listener = lambda _: None  # from here on, the page is told
        app.put("/edit")(self._set_edit)
        app.get("/edit.toml")(lambda: Response(edit_text(self._with_crop(self._edit)), mimetype="text/plain"))
        app.post("/pick")(self._pick)

    def _note(self, event: Event) -> None:
        match event:
            case Planned(lines):
                self._notes |= dict.fromkeys(f"{heading}: {text}" for heading, text in lines.items())
            case Warned(text):
                self._notes[text] = None
        self._listener(event)

    def _with_crop(self, edit: Edit) -> Edit:
        return resolve_edit(edit, {"crop": self._placed.crop and np.concatenate(self._placed.crop).tolist()})

    def _show(self, edit: Edit, is_as_shot: bool) -> None:
        """Nothing changes if the edit is refused."""
        as_shot = edit.model_copy(update={name: Edit.model_fields[name].default for name in _STAGING})
        self._notes, is_staged = {}, as_shot != edit and not is_as_shot
        shown = self._editor.apply(self._with_crop(edit) if is_staged else as_shot)
        shown.at(shown.frames[0])  # objects are followed now, so that the page waits for its button and not for a frame
        self.shown, self._edit, self._can_stage, self._is_staged = shown, edit, as_shot != edit, is_staged

    def described(self) -> dict:
        values = edit_values(self._edit)
        files = [self._edit.lut, *(take.source for take in self._edit.take)]
        notes = [*(f"Uses {path.name}" for path in files if path), *self._notes]
        typed = {name: value for name, value in values.items() if name not in _FILES}
        return {"values": typed, "notes": notes, "canStage": self._can_stage, "isStaged": self._is_staged}

    def _set_edit(self) -> dict:
        asked = EditMessage.model_validate(request.json)
        if asked.values.keys() & set(_FILES):
            raise UserError("A LUT, a skeleton or another take is given on the command line.")
        with self._lock:
            edit = resolve_edit(None, asked.values).model_copy(
                update={name: getattr(self._edit, name) for name in _FILES}
            )
            self._show(edit, asked.is_as_shot)
            return self.described()

    def _pick(self) -> dict:
        asked = PickRequest.model_validate(request.json)
        with self._lock:
            found = self.shown.at(asked.frame)
        if self._placed.crop:
            found = found.rows(self._placed.crop.holds(found.splats.means))
        if (point := point_along_ray(found.splats, np.array(asked.origin), np.array(asked.direction))) is None:
            raise UserError("Nothing is there: click on the object.")
        return {"pick": str(Pick(asked.frame, tuple(point.round(3).tolist())))}
