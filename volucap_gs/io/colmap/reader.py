"""Reading a COLMAP model's cameras and points."""

import tempfile
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed, natural_order
from volucap_gs.core.names import child_named, children
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.colmap.binary import first_broken_file
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.rigs.validation import MAX_MODEL_FILE_MB, check_camera_count, check_file_size, opencv_lens
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points

if TYPE_CHECKING:
    import pycolmap

MODEL_FILES = ("cameras", "images", "points3D")
RIG_FILES = ("rigs", "frames")
LENS_TERMS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
}


def is_model_file(path: Path) -> bool:
    return path.suffix.lower() in (".bin", ".txt") and path.stem.lower() in map(str.lower, (*MODEL_FILES, *RIG_FILES))


def model_suffix(folder: Path) -> str | None:
    """The suffix of the complete model in `folder`, if any. Binary wins, as in COLMAP."""
    present = {child.name.lower() for child in children(folder)} if folder.is_dir() else set()
    complete = (s for s in (".bin", ".txt") if all(f"{name}{s}".lower() in present for name in MODEL_FILES))
    return next(complete, None)


def sparse_model(folder: Path) -> Path | None:
    sparse = child_named(folder, "sparse")
    return next(filter(model_suffix, (sparse / "0", sparse)), None) if sparse else None


def model_files(folder: Path) -> dict[str, Path]:
    """The files that the model is read from, by COLMAP's spelling of their names."""
    names = [f"{name}{model_suffix(folder)}" for name in (*MODEL_FILES, *RIG_FILES)]
    return {name: path for name in names if (path := child_named(folder, name))}


def read_model(folder: Path) -> tuple[list[Camera], Points | None]:
    """Cameras, named by their image's path inside images/, and the points if there are any."""
    model, full_names = load_pycolmap().Reconstruction(), {}
    try:
        files = model_files(folder)
        for path in files.values():
            check_file_size(path, MAX_MODEL_FILE_MB)
        if "images.txt" in files:
            with tempfile.TemporaryDirectory() as scratch:
                for name, path in files.items():
                    _copy_normalized(path, Path(scratch, name))
                full_names = _full_image_names(folder, Path(scratch, "images.txt"))
                check_camera_count(folder, len(full_names))
                model.read_text(scratch)
        elif broken := first_broken_file(folder):
            raise UserError(f"{broken} is damaged or cut short: copy or export the COLMAP model again.")
        else:
            model.read_binary(folder)
        check_camera_count(folder, model.num_images())
        cameras = [
            _camera(folder, full_names.get(number, image.name), image)
            for number, image in model.images.items()
            if image.has_pose
        ]
    except (ValueError, LookupError, RuntimeError, MemoryError, OSError) as error:
        raise UserError(f"The COLMAP model in {folder} is damaged or cut short: copy or export it again.") from error
    if not cameras:
        raise UserError(f"The COLMAP model in {folder} has no posed images: reconstruct or export it again.")
    return sorted(cameras, key=lambda camera: natural_order(camera.name)), _points(model)


def _copy_normalized(source: Path, target: Path) -> None:
    """COLMAP fails on a byte-order mark, and drops a last image whose empty second line an editor trimmed."""
    try:
        with source.open(encoding="utf-8-sig") as lines, target.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(f"{line.strip()}\n" for line in chain(lines, [""]))
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8 text: save it again as UTF-8.") from None


def _full_image_names(folder: Path, images_txt: Path) -> dict[int, str]:
    """Image names by id. COLMAP writes names with spaces, but truncates them at the first space when reading."""
    names = {}
    lines = iter(images_txt.read_text(encoding="utf-8").split("\n"))
    for line in lines:
        if line.strip() and not line.lstrip().startswith("#"):
            fields = line.strip().split(maxsplit=9)
            names[int(fields[0])] = fields[9]
            if len(next(lines, "").split()) % 3:  # its observations, which may be an empty line
                raise UserError(
                    f"In {folder / 'images.txt'}, {fields[9]} lacks its second line: add an empty one after each image."
                )
    return names


def _camera(folder: Path, name: str, image: "pycolmap.Image") -> Camera:
    pose = image.cam_from_world()
    if not (np.isfinite([*pose.rotation.quat, *pose.translation]).all() and pose.rotation.quat.any()):
        raise ValueError(f"the pose of {name} is not finite")
    rotation = Rotation.from_quat(pose.rotation.quat).as_matrix()  # also removes a text file's rounding
    return Camera(name.replace("\\", "/"), _lens(folder, image.camera), rigid(rotation, pose.translation))


def _lens(folder: Path, camera: "pycolmap.Camera") -> Lens:
    if camera.model.name not in LENS_TERMS:
        raise UserError(
            f"The COLMAP model in {folder} uses the camera model {camera.model.name}, not one of {listed(LENS_TERMS)}: "
            "run `colmap image_undistorter` on it first."
        )
    terms = dict(zip(LENS_TERMS[camera.model.name].split(), camera.params.tolist(), strict=True))
    fx, fy = (terms["f"], terms["f"]) if "f" in terms else (terms["fx"], terms["fy"])
    if not np.isfinite(camera.params).all() or min(fx, fy, camera.width, camera.height) <= 0:
        raise ValueError(f"camera {camera.camera_id} has impossible numbers")
    return opencv_lens((camera.width, camera.height), (fx, fy, terms["cx"], terms["cy"]), terms)


def _points(model: "pycolmap.Reconstruction") -> Points | None:
    # By id, since the model's own order changes with the platform and the format.
    points = [point for _, point in sorted(model.points3D.items())]
    positions = np.array([point.xyz for point in points], np.float64).reshape(-1, 3)
    colours = np.array([point.color for point in points], np.uint8).reshape(-1, 3)
    finite = np.isfinite(positions).all(axis=1)
    return Points(positions[finite], colours[finite]) if finite.any() else None
