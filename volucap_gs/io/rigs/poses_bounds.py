"""LLFF's `poses_bounds.npy`. It names no cameras: its rows follow the footage beside it in sorted order."""

import tokenize
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import children, children_named, folded, is_image
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.media.video import is_video
from volucap_gs.io.rigs.validation import (
    BadValue,
    check_camera_count,
    check_file_size,
    finite_numbers,
    nearest_rotation,
    opencv_lens,
    pixel_size,
)
from volucap_gs.io.takes.layouts import FOOTAGE_FOLDERS, OTHER_FOLDERS, is_mask_name
from volucap_gs.scene.camera import Camera, Rig, ours_from_axes

_ROW = 17  # a 3x5 matrix, then the near and far bounds


def _camera_names(path: Path, count: int) -> list[str]:
    for folder in filter(Path.is_dir, (*children_named(path.parent, FOOTAGE_FOLDERS), path.parent)):
        entries = sorted(children(folder))  # by code point, as the programs that write it sort
        files = [each for each in entries if not is_mask_name(each, ())]
        folders = [each.name for each in entries if each.is_dir() and folded(each.name) not in OTHER_FOLDERS]
        for names in (
            [each.stem for each in files if is_video(each)],
            folders,
            [each.stem for each in files if is_image(each)],
        ):
            if len(names) == count:
                return names
    raise UserError(
        f"{path} has {count} cameras but names none, and no {count} videos, camera folders or images lie beside it: "
        "put it with all of its footage."
    )


def _camera(name: str, row: NDArray) -> Camera:
    matrix = finite_numbers("pose", row, _ROW)[:15].reshape(3, 5)
    height, width, focal = matrix[:, 4]
    lens = opencv_lens(pixel_size(width, height), (focal, focal, width / 2, height / 2), {})
    rotation = nearest_rotation(ours_from_axes(("down", "right", "back")) @ matrix[:, :3].T)
    return Camera(name, lens, rigid(rotation, -rotation @ matrix[:, 3]))


def read_poses_bounds(path: Path) -> Rig:
    try:
        check_file_size(path)
        rows = np.array(np.load(path, mmap_mode="r"), float)  # mapped, so that a wrong header allocates nothing
    except (OSError, ValueError, TypeError, EOFError, OverflowError, SyntaxError, tokenize.TokenError):
        raise UserError(f"{path} is damaged, or is not a NumPy array of numbers: export it again.") from None
    if rows.ndim != 2 or rows.shape[1] != _ROW or not len(rows):
        raise UserError(f"{path} has the shape {rows.shape}, not {_ROW} numbers for each camera: export it again.")
    check_camera_count(path, len(rows))
    cameras = []
    for name, row in zip(_camera_names(path, len(rows)), rows, strict=True):
        try:
            cameras.append(_camera(name, row))
        except BadValue as error:
            raise UserError(f"In {path}, camera {name} {error}: fix it, or export it again.") from None
    return Rig(tuple(cameras), format="LLFF")
