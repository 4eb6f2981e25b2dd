"""A rig from OpenCV files: one for all cameras, one a camera, or lenses and poses apart as EasyMocap has them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed, natural_order
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.rigs.opencv_fields import Fields, cameras_in, name_of_file
from volucap_gs.io.rigs.parsers import parse_opencv_storage
from volucap_gs.io.rigs.validation import (
    OPENCV_ORDER,
    ROTATION_TOLERANCE,
    BadValue,
    check_camera_count,
    finite_numbers,
    nearest_rotation,
    opencv_lens,
    refuse_wide_model,
    split_intrinsics,
    split_pose,
    whole_size,
)
from volucap_gs.scene.camera import Camera, Rig

MAX_PLAUSIBLE_TANGENTIAL = 0.02  # real lenses stay near a tenth of this


def cameras_of_file(path: Path) -> list[tuple[str, Fields]]:
    return list(cameras_in(parse_opencv_storage(path), name_of_file(path)))


def has_lens(fields: Fields) -> bool:
    return "camera matrix" in fields


def has_pose(fields: Fields) -> bool:
    return "pose" in fields or ("translation" in fields and ("rotation" in fields or "rotation matrix" in fields))


def read_opencv(path: Path, files: Sequence[Path]) -> Rig:
    """`path` is what the operator gave, for messages."""
    found = _merged(files)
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
    if bare := [name for name, fields in usable.items() if "distortion" not in fields]:
        warnings.append(f"{path.name}: no distortion was found, so none is applied: {listed(bare)}.")
    cameras = []
    for name in sorted(usable, key=natural_order):
        try:
            cameras.append(Camera(name, _lens(path, name, usable[name]), _cam_from_world(usable[name])))
        except BadValue as fault:
            raise UserError(f"In {path}, camera {name} {fault}: fix it, or export it again.") from None
    if four := [name for name, fields in usable.items() if _could_be_fisheye(fields)]:
        warnings.append(f"{path.name}: four coefficients are read as k1 k2 p1 p2, not as a fisheye's: {listed(four)}.")
    return Rig(tuple(cameras), tuple(warnings), "OpenCV")


def _merged(files: Sequence[Path]) -> dict[str, Fields]:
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
    """cv::fisheye stores its four terms under the same names, and nothing need say so."""
    terms = _distortion(fields)
    return len(terms) == 4 and bool(terms.any()) and "model" not in fields and "fisheye" not in fields


def _lens(path: Path, name: str, fields: Fields) -> Lens:
    is_fisheye = str(fields.get("fisheye")).lower() in ("1", "true")
    refuse_wide_model(path, name, "fisheye" if is_fisheye else str(fields.get("model", "")))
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
    return (0, 0) if (size <= 0).all() else whole_size(*size)  # EasyMocap writes -1 for unknown
