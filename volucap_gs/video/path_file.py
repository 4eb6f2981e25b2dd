"""Camera paths as TOML, saved by the viewer or written by hand."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from volucap_gs.config.settings import FILE_VERSION, Number, StrictModel, read_toml, validate_values, with_plain_keys
from volucap_gs.core.errors import UserError
from volucap_gs.scene.camera_path import CameraPath, Keyframe
from volucap_gs.scene.viewpoint import DEFAULT_FOV, Viewpoint

MAX_SECONDS = 3600


def _require_three(value: Any) -> Any:
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError("write three numbers with decimal points, like [0, 1.2, 3.5]")
    return value


_Metres = Annotated[Number, Field(ge=-1e6, le=1e6)]
_Point = Annotated[list[_Metres], BeforeValidator(_require_three)]


class _KeyTable(StrictModel):
    seconds: Number | None = Field(None, ge=0, le=MAX_SECONDS)
    position: _Point | None = None
    look_at: _Point | None = None
    fov: Number | None = Field(None, gt=0, lt=180)
    frame: Number | None = None


def _parse_key(table: dict[str, Any], where: str, before: Keyframe | None) -> Keyframe:
    """Viewpoint fields that the key omits are inherited from the key before."""
    given = validate_values(_KeyTable, with_plain_keys(table, where), where)
    fields = (vars(before.viewpoint) if before else {"fov": DEFAULT_FOV}) | given.model_dump(exclude_none=True)
    if missing := [name for name in ("seconds", "position", "look_at") if name not in fields]:
        raise UserError(f"{where} lacks {' and '.join(missing)}: add a line for it, as in docs/viewing.md.")
    viewpoint = Viewpoint(np.array(fields["position"]), np.array(fields["look_at"]), fields["fov"])
    if np.array_equal(viewpoint.position, viewpoint.look_at):
        raise UserError(f"{where} looks at its own position: move one of the two.")
    return Keyframe(fields["seconds"], viewpoint, given.frame)


def read_path(path: Path) -> CameraPath:
    if not path.is_file():
        raise UserError(f"--path {path} is not a file: save one from the viewer, or type it as in docs/viewing.md.")
    values = read_toml(path, "camera path")
    tables = values.pop("key", None)
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UserError(f"{path} has no keys: start each with a line [[key]].")
    if values:
        raise UserError(f"{path} has {', '.join(values)} outside its keys: start each key with a line [[key]].")
    keys: list[Keyframe] = []
    for number, table in enumerate(tables, 1):
        keys.append(_parse_key(table, f"{path}, key {number}", keys[-1] if keys else None))
    for number, (earlier, later) in enumerate(pairwise(keys), 2):
        if later.seconds <= earlier.seconds:
            raise UserError(f"{path}, key {number} is not later than the key before: raise its seconds.")
        if (later.frame is None) != (earlier.frame is None):
            raise UserError(f"{path}: only one of keys {number - 1} and {number} has a frame. Set it on all or none.")
    return CameraPath(keys)


def path_text(keys: Sequence[Keyframe]) -> str:
    lines = ["# A camera path for `volucap-gs render --path`. Metres, Y up; fov is in degrees from top to bottom."]
    lines.append(f"version = {FILE_VERSION}")
    for seconds, viewpoint, frame in keys:
        position, target = ((point.round(4) + 0.0).tolist() for point in (viewpoint.position, viewpoint.look_at))
        lines += ["", "[[key]]", f"seconds = {round(seconds, 4)}", f"position = {position}", f"look_at = {target}"]
        lines.append(f"fov = {round(viewpoint.fov, 2)}")
        if frame is not None:
            lines.append(f"frame = {round(frame, 4)}")
    return "\n".join(lines) + "\n"
