"""Which entries of OpenCV files belong to which camera. OpenCV leaves the names to each program."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

# Spelled in any letter case, and with or without the underscores.
SPELLINGS = {
    "camera matrix": "K M mtx camera_matrix camera_mat intrinsic intrinsics intrinsic_matrix",
    "distortion": "D dist distortion dist_coeff dist_coeffs dist_coef dist_coefs distortion_coeffs "
    "distortion_coefficients",
    "rotation": "R rvec rotation rotation_vector",
    "rotation matrix": "Rot rmat rotation_matrix",
    "translation": "T tvec translation translation_vector",
    "pose": "RT extrinsic extrinsics extrinsic_matrix",
    "width": "W width image_width",
    "height": "H height image_height",
    "size": "size image_size resolution",
    "model": "model camera_model distortion_model",
    "fisheye": "fisheye is_fisheye fisheye_model",
    "name": "name camera_name serial",
}
_FIELD_OF = {word.lower().replace("_", ""): field for field, words in SPELLINGS.items() for word in words.split()}
_LONGEST_FIRST = sorted((word for words in SPELLINGS.values() for word in words.split()), key=len, reverse=True)
_ANY = "|".join(word.replace("_", "[_-]?") for word in _LONGEST_FIRST)
_NAMED_KEYS = [
    re.compile(rf"(?P<field>{_ANY})[_-](?P<camera>.+)", re.IGNORECASE),
    re.compile(rf"(?P<camera>.+?)[_-](?P<field>{_ANY})", re.IGNORECASE),
]
_FILLER = r"config|calib(?:ration)?|(?:in|ex)tr(?:i|insics?)?|param(?:eter)?s"
_FILLER_WORDS = re.compile(rf"^(?:{_FILLER})(?:[ _.-]+|$)|[ _.-]+(?:{_FILLER})$", re.IGNORECASE)
_GEOMETRY = {"camera matrix", "rotation", "rotation matrix", "translation", "pose"}


def name_of_file(path: Path) -> str:
    """cam1, for cam1_config.xml, intr_cam1.yml and cam1/config.xml."""
    return _FILLER_WORDS.sub("", path.stem) or path.absolute().parent.name


def cameras_in(table: dict[str, Any], own_name: str) -> Iterator[tuple[str, Fields]]:
    """A table is one camera, or holds many: as K_cam1 and R_cam1, or as a table or list entry each."""
    own = _own_fields(table)
    if _holds_geometry(own):
        yield str(own.get("name", own_name)).strip(), own
        return
    named: dict[str, Fields] = {}
    for key, value in table.items():
        matches = (pattern.fullmatch(key.strip()) for pattern in _NAMED_KEYS)
        if not _is_table(value) and _field_of(key) is None and (match := next(filter(None, matches), None)):
            _add(named.setdefault(match["camera"], {}), str(_field_of(match["field"])), value)
        for inner in value if isinstance(value, list) else [value]:
            if _is_table(inner):
                found = cameras_in(inner, key if inner is value else "")
                yield from ((name, own | fields) for name, fields in found)
    yield from ((name, own | fields) for name, fields in named.items() if _holds_geometry(fields))


def _field_of(key: str) -> str | None:
    return _FIELD_OF.get(re.sub(r"[\s_-]", "", key.lower()))


def _own_fields(table: dict[str, Any]) -> Fields:
    fields: Fields = {}
    for key, value in table.items():
        if field := _field_of(key):
            for inner_field, inner in _own_fields(value).items() if _is_table(value) else [(field, value)]:
                _add(fields, inner_field, inner)
    return fields


def _add(fields: Fields, field: str, value: Any) -> None:
    if isinstance(value, dict):
        value = next(inner for key, inner in value.items() if key.lower() == "data")
    # OpenPose's CameraMatrix is the pose.
    is_pose = field == "camera matrix" and isinstance(value, list) and len(value) == 12
    fields["pose" if is_pose else field] = value


def _is_table(value: Any) -> bool:
    """As opposed to a matrix, which OpenCV also stores as a table."""
    return isinstance(value, dict) and "data" not in map(str.lower, value)


def _holds_geometry(fields: Fields) -> bool:
    return any(isinstance(fields.get(field), list) for field in _GEOMETRY)
