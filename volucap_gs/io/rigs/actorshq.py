"""ActorsHQ's `calibration.csv`: camera-to-world poses, and intrinsics as fractions of the image's size."""

import csv
from pathlib import Path

from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.rigs.parsers import read_text
from volucap_gs.io.rigs.validation import BadValue, check_camera_count, finite_numbers, opencv_lens, pixel_size
from volucap_gs.scene.camera import Camera, Rig

_NUMBERS = "w", "h", "rx", "ry", "rz", "tx", "ty", "tz", "fx", "fy", "px", "py"


def _rows(path: Path) -> list[dict[str, str]] | None:
    """None if no line is its header. A spreadsheet may have changed the separator, and added a title."""
    lines = read_text(path).splitlines()
    for index, line in enumerate(lines):
        for delimiter in ",;\t":
            headings = [each.strip().strip('"').lower() for each in line.split(delimiter)]
            if {"name", *_NUMBERS} <= set(headings):
                try:
                    rows = list(csv.reader(lines[index + 1 :], delimiter=delimiter))
                except csv.Error as error:
                    raise UserError(f"{path} is not valid CSV ({error}): export it again.") from None
                return [dict(zip(headings, map(str.strip, row), strict=False)) for row in rows if "".join(row).strip()]
    return None


def is_actorshq(path: Path) -> bool:
    return _rows(path) is not None


def _camera(row: dict[str, str]) -> Camera:
    width, height, *pose, fx, fy, px, py = (finite_numbers(name, row.get(name), 1)[0] for name in _NUMBERS)
    lens = opencv_lens(pixel_size(width, height), (fx * width, fy * height, px * width, py * height), {})
    if max(map(abs, pose[:3])) > 1000:
        raise BadValue("has a rotation that is not in radians")
    rotation = Rotation.from_rotvec(pose[:3]).as_matrix().T
    return Camera(row.get("name", ""), lens, rigid(rotation, -rotation @ pose[3:]))


def read_actorshq(path: Path) -> Rig:
    rows, cameras = _rows(path) or [], []
    check_camera_count(path, len(rows))
    for row in rows:
        try:
            cameras.append(_camera(row))
        except BadValue as error:
            raise UserError(f"In {path}, camera {row.get('name', '')} {error}: fix it, or export it again.") from None
    if not cameras:
        raise UserError(f"{path} has a header but no cameras: export it again.")
    return Rig(tuple(cameras), format="ActorsHQ")
