"""transforms.json, as instant-ngp, nerfstudio and Blender's NeRF scripts write it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import invert_rigid, rigid
from volucap_gs.io.media.images import image_size
from volucap_gs.io.rigs.parsers import parse_json
from volucap_gs.io.rigs.validation import (
    BadValue,
    check_camera_count,
    finite_numbers,
    opencv_lens,
    pixel_size,
    require_perspective,
    split_pose,
)
from volucap_gs.scene.camera import Camera, Rig

_RIGHT_UP_BACK = np.diag([1.0, -1.0, -1.0])


def is_transforms(document: Any) -> bool:
    frames = _normalize_keys(document).get("frames")
    return isinstance(frames, list) and any("transform_matrix" in _normalize_keys(frame) for frame in frames)


def read_transforms(path: Path) -> Rig:
    """In the file's own world: nerfstudio's `applied_transform` is not undone."""
    document = _normalize_keys(parse_json(path))
    check_camera_count(path, len(document["frames"]))
    cameras = []
    for number, frame in enumerate(document["frames"], 1):
        fields = document | _normalize_keys(frame)
        name = str(fields.get("file_path", "")).strip().replace("\\", "/").removeprefix("./")
        try:
            rotation, centre = split_pose(finite_numbers("transform_matrix", fields.get("transform_matrix"), 12, 16))
            cam_from_world = invert_rigid(rigid(rotation @ _RIGHT_UP_BACK, centre))
            cameras.append(Camera(name, _lens(path, name, fields), cam_from_world))
        except BadValue as error:
            raise UserError(f"In {path}, frame {number} ({name}) {error}: fix it, or export it again.") from None
    return Rig(tuple(cameras), format="transforms.json")


def _normalize_keys(table: Any) -> dict[str, Any]:
    pairs = table.items() if isinstance(table, dict) else ()
    return {key.strip().lower(): value for key, value in pairs}


def _lens(path: Path, name: str, fields: Mapping[str, Any]) -> Lens:
    def number(key: str, default: float = 0.0) -> float:
        return float(finite_numbers(key, fields.get(key, default), 1)[0])

    def focal(axis: str, side: int) -> float:
        if f"fl_{axis}" in fields:
            return number(f"fl_{axis}")
        angle = number(f"camera_angle_{axis}")
        return side / 2 / math.tan(angle / 2) if 0 < angle < math.pi else 0.0

    is_fisheye = str(fields.get("is_fisheye")).lower() in ("true", "1")
    model = "fisheye" if is_fisheye else str(fields.get("camera_model", ""))
    require_perspective(path, name, model)
    if number("k4") and model.upper() != "FULL_OPENCV":
        raise BadValue("has a k4 without the camera_model FULL_OPENCV, so it may be a fisheye, which is not supported")
    width, height = pixel_size(number("w"), number("h")) if "w" in fields or "h" in fields else _size_of(path, name)
    fx, fy = focal("x", width), focal("y", height)
    intrinsics = fx or fy, fy or fx, number("cx", width / 2), number("cy", height / 2)
    terms = {key: number(key) for key in ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")}
    return opencv_lens((width, height), intrinsics, terms)


def _size_of(path: Path, name: str) -> tuple[int, int]:
    """Blender's scripts leave the size to the image, and the suffix off its name."""
    for suffix in ("", ".png", ".jpg"):
        if (image := path.parent / f"{name}{suffix}").is_file():
            return image_size(image)
    raise BadValue("has no w and h, and its image is not there to measure")
