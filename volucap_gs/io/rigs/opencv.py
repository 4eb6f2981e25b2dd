"""OpenCV calibrations: one file for all cameras, one per camera, EasyMocap's two files, or Anipose's TOML.

OpenCV leaves the names of entries to each program, so many spellings are accepted.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed, natural_order
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.rigs.parsers import parse_opencv_storage
from volucap_gs.io.rigs.validation import (
    OPENCV_ORDER,
    ROTATION_TOLERANCE,
    BadValue,
    check_camera_count,
    finite_numbers,
    nearest_rotation,
    opencv_lens,
    pixel_size,
    require_perspective,
    split_intrinsics,
    split_pose,
)
from volucap_gs.scene.camera import Camera, Rig

MAX_PLAUSIBLE_TANGENTIAL = 0.02  # real lenses stay near a tenth of this
Fields = dict[str, Any]

# Spelled in any letter case, and with or without the underscores.
SPELLINGS = {
    "camera matrix": "K M mtx matrix camera_matrix camera_mat intrinsic intrinsics intrinsic_matrix",
    "distortion": "D dist distortion distortions dist_coeff dist_coeffs dist_coef dist_coefs distortion_coeffs "
    "distortion_coefficients",
    "rotation": "R rvec rotation rotation_vector",
    "rotation matrix": "Rot rmat rotation_matrix",
    "translation": "T tvec translation translation_vector",
    "pose": "RT extrinsic extrinsics extrinsic_matrix",
    "width": "W width image_width",
    "height": "H height image_height",
    "size": "size image_size img_size resolution",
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


def cameras_of_file(path: Path) -> list[tuple[str, Fields]]:
    """An unnamed camera is called cam1 in cam1_config.xml, intr_cam1.yml and cam1/config.xml."""
    default_name = _FILLER_WORDS.sub("", path.stem) or path.absolute().parent.name
    return list(_cameras_in(parse_opencv_storage(path), default_name))


def has_lens(fields: Fields) -> bool:
    return "camera matrix" in fields


def has_pose(fields: Fields) -> bool:
    return "pose" in fields or ("translation" in fields and ("rotation" in fields or "rotation matrix" in fields))


def read_opencv(path: Path, files: Sequence[Path]) -> Rig:
    """`path` is what the operator gave, for messages."""
    found = _merge_files(files)
    check_camera_count(path, len(found))
    usable = {name: fields for name, fields in found.items() if has_lens(fields) and has_pose(fields)}
    lacking = {
        "camera matrix (K)": [name for name, fields in found.items() if not has_lens(fields)],
        "pose (R and T)": [name for name, fields in found.items() if not has_pose(fields)],
    }
    notes = [f"with no {what}: {listed(names)}" for what, names in lacking.items() if names]
    if not usable:
        raise UserError(
            f"{path} has no camera with both a lens and a pose ({'; '.join(notes) or 'no K, R or T is there'}): "
            "give the folder that holds both, with entries named as in docs/calibration.md."
        )
    warnings = [f"{path.name}: left out, {note}." for note in notes]
    if no_distortion := [name for name, fields in usable.items() if "distortion" not in fields]:
        warnings.append(f"{path.name}: no distortion was found, so none is applied: {listed(no_distortion)}.")
    cameras = []
    for name in sorted(usable, key=natural_order):
        try:
            cameras.append(Camera(name, _lens(path, name, usable[name]), _cam_from_world(usable[name])))
        except BadValue as error:
            raise UserError(f"In {path}, camera {name} {error}: fix it, or export it again.") from None
    if unsure := [name for name, fields in usable.items() if _could_be_fisheye(fields)]:
        warnings.append(
            f"{path.name}: four coefficients are read as k1 k2 p1 p2, not as a fisheye's: {listed(unsure)}."
        )
    return Rig(tuple(cameras), tuple(warnings), "OpenCV")


def _cameras_in(table: dict[str, Any], default_name: str) -> Iterator[tuple[str, Fields]]:
    """A table is one camera, or holds many: as K_cam1 and R_cam1, or as a table or list entry each."""
    own = _own_fields(table)
    if _holds_geometry(own):
        # Caliscope numbers its cameras, and names their videos so.
        numbered = (f"{prefix}_{table[key]}" for key, prefix in (("cam_id", "cam"), ("port", "port")) if key in table)
        yield str(own.get("name", next(numbered, default_name))).strip(), own
        return
    named: dict[str, Fields] = {}
    for key, value in table.items():
        matches = (pattern.fullmatch(key.strip()) for pattern in _NAMED_KEYS)
        if not _is_table(value) and _field_of(key) is None and (match := next(filter(None, matches), None)):
            _add(named.setdefault(match["camera"], {}), str(_field_of(match["field"])), value)
        for inner in value if isinstance(value, list) else [value]:
            if _is_table(inner):
                found = _cameras_in(inner, key if inner is value else "")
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
    if field in _GEOMETRY and isinstance(value, int | float):  # EasyVolcap's time t_00, beside the translation T_00
        return
    # OpenPose's CameraMatrix is the pose.
    is_pose = field == "camera matrix" and isinstance(value, list) and len(value) == 12
    fields["pose" if is_pose else field] = value


def _is_table(value: Any) -> bool:
    """As opposed to a matrix, which OpenCV also stores as a table."""
    return isinstance(value, dict) and "data" not in map(str.lower, value)


def _holds_geometry(fields: Fields) -> bool:
    return any(isinstance(fields.get(field), list) for field in _GEOMETRY)


def _merge_files(files: Sequence[Path]) -> dict[str, Fields]:
    merged: dict[str, Fields] = {}
    sources: dict[str, Path] = {}
    for file in files:
        for name, fields in cameras_of_file(file):
            if not name:
                raise UserError(f"{file} lists a camera without a name: give each a `name` that is its folder's.")
            known, source = merged.setdefault(name, {}), sources.setdefault(name, file)
            if any(known.get(field, value) != value for field, value in fields.items()):
                raise UserError(f"{source} and {file.name} describe camera {name} differently: keep one of them.")
            known.update(fields)
    return merged


def _cam_from_world(fields: Fields) -> NDArray:
    if "pose" in fields:
        return rigid(*split_pose(finite_numbers("pose", fields["pose"], 12, 16)))
    stated = [finite_numbers(key, fields[key], 3, 9) for key in ("rotation", "rotation matrix") if key in fields]
    rotations = [
        Rotation.from_rotvec(each).as_matrix() if len(each) == 3 else nearest_rotation(each.reshape(3, 3))
        for each in stated
    ]
    if not np.abs(rotations[0] - rotations[-1]).max() <= ROTATION_TOLERANCE:
        raise BadValue("has a rotation vector and a rotation matrix that differ")
    return rigid(rotations[0], finite_numbers("translation", fields["translation"], 3))


def _distortion(fields: Fields) -> NDArray:
    return finite_numbers("distortion", fields.get("distortion", [0] * 5), 4, 5, 8, 12, 14)


def _could_be_fisheye(fields: Fields) -> bool:
    """cv::fisheye stores its four terms under the same names, and the file need not state the model."""
    terms = _distortion(fields)
    return len(terms) == 4 and bool(terms.any()) and "model" not in fields and "fisheye" not in fields


def _lens(path: Path, name: str, fields: Fields) -> Lens:
    is_fisheye = str(fields.get("fisheye")).lower() in ("1", "true")
    require_perspective(path, name, "fisheye" if is_fisheye else str(fields.get("model", "")))
    terms = _distortion(fields)
    if _could_be_fisheye(fields) and np.abs(terms[2:]).max() > MAX_PLAUSIBLE_TANGENTIAL:
        raise UserError(
            f"In {path}, the four coefficients of {name} look like a fisheye's, which is not supported: "
            "undistort its images first or, if they are k1 k2 p1 p2, add a fifth of 0."
        )
    if terms[len(OPENCV_ORDER) :].any():
        raise UserError(f"In {path}, {name} has thin-prism or tilt terms, which are not supported: calibrate without.")
    fx, fy, cx, cy, skew = split_intrinsics(finite_numbers("camera matrix", fields["camera matrix"], 9))
    # OpenCV counts from the first pixel's centre.
    return opencv_lens(_size(fields), (fx, fy, cx + 0.5, cy + 0.5, skew), dict(zip(OPENCV_ORDER, terms, strict=False)))


def _size(fields: Fields) -> tuple[int, int]:
    stated = [fields["width"], fields["height"]] if "width" in fields and "height" in fields else fields.get("size")
    size = finite_numbers("image size", stated or [0, 0], 2)
    return (0, 0) if (size <= 0).all() else pixel_size(*size)  # EasyMocap writes -1 for unknown
