"""Writes COLMAP models, converting each `Lens` to one of COLMAP's camera models."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import folded
from volucap_gs.geometry.lens import Lens
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.rigs.validation import OPENCV_ORDER, opencv_lens
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points

if TYPE_CHECKING:
    from pycolmap import Reconstruction

_POINT_RECORD = np.dtype(
    [("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track", "<u8")]
)
_GRID = 25


def image_name(camera_name: str, suffix: str) -> str:
    """A file name that Windows accepts and that images.txt does not cut at a space. `suffix` has its dot."""
    return re.sub(r'^\.|[\s<>:"/\\|?*]', "_", camera_name) + suffix


def image_names(camera_names: Sequence[str], suffix: str) -> dict[str, str]:
    """Each camera's `image_name`, with a number added where two would collide on a case-insensitive disk."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    # Names that need no change are assigned first, so `cam_1` never loses its own to `cam 1`.
    for camera in sorted(camera_names, key=lambda name: (image_name(name, "") != name, name)):
        name, copy = image_name(camera, suffix), 1
        while folded(name) in taken:
            copy += 1
            name = image_name(f"{camera}_{copy}", suffix)
        names[camera] = name
        taken.add(folded(name))
    return {camera: names[camera] for camera in camera_names}


def build_model(cameras: Sequence[Camera], image_names: Mapping[str, str], points: Points) -> "Reconstruction":
    """Camera, rig, frame and image ids count from 1 in the order given. Points have no tracks."""
    pycolmap = load_pycolmap()
    model = pycolmap.Reconstruction()
    for number, camera in enumerate(cameras, 1):
        lens = camera.lens
        kind, params = _colmap_lens(lens)
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(camera_id=number, model=kind, width=lens.width, height=lens.height, params=params)
        )
        image = pycolmap.Image(name=image_names[camera.name], camera_id=number, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(camera.cam_from_world[:3]))
    no_track = pycolmap.Track()
    positions, colours = np.asarray(points.positions, np.float64), np.asarray(points.colours, np.uint8)
    for position, colour in zip(positions, colours, strict=True):
        model.add_point3D(position, no_track, colour)
    return model


def write_model(
    folder: Path, cameras: Sequence[Camera], image_names: Mapping[str, str], points: Points, text: bool = False
) -> None:
    """`folder` exists and is empty: stale files of another model would override these."""
    model = build_model(cameras, image_names, points if text else Points(points.positions[:0], points.colours[:0]))
    try:
        (model.write_text if text else model.write_binary)(folder)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"The COLMAP model cannot be written to {folder}: check its space and permissions.") from error
    if not text:
        _write_binary_points(folder / "points3D.bin", points)


def _write_binary_points(path: Path, points: Points) -> None:
    """The bytes that pycolmap would write. It adds points one by one, which delays training by seconds."""
    records = np.zeros(len(points), _POINT_RECORD)
    records["id"], records["error"] = np.arange(1, len(points) + 1), -1
    records["position"], records["colour"] = points.positions, points.colours
    with path.open("wb") as file:
        file.write(len(points).to_bytes(8, "little"))
        file.write(records.view(np.uint8).data)


def terms_colmap_lacks(lens: Lens) -> list[str]:
    lacking = {"skew (b2)": [lens.skew], "k4": lens.radial[3:], "p3 and p4": lens.tangential_gain}
    return [name for name, terms in lacking.items() if any(terms)]


def _colmap_lens(lens: Lens) -> tuple[str, list[float]]:
    """The simplest model that holds the lens exactly, and its parameters."""
    if lacking := terms_colmap_lacks(lens):
        raise ValueError(f"COLMAP has no {', '.join(lacking)}")
    params = _full_params(lens)
    if any(params[8:]):
        return "FULL_OPENCV", params
    return ("OPENCV", params[:8]) if any(params[4:]) else ("PINHOLE", params[:4])


def nearest_colmap_lens(lens: Lens) -> tuple[Lens, float]:
    """The least-squares fit that COLMAP can represent, and its maximum error in pixels over the image."""
    if not terms_colmap_lacks(lens):
        return lens, 0.0
    pixels = np.stack(np.meshgrid(np.linspace(0, lens.width, _GRID), np.linspace(0, lens.height, _GRID)), -1)
    rays = lens.unproject(pixels)
    is_valid = np.isfinite(rays).all(-1)

    # The denominator's terms are held fixed: fitting them can put a pole inside the image.
    def with_params(params: NDArray) -> Lens:
        terms = dict(zip(OPENCV_ORDER, params[4:], strict=False))
        fitted = opencv_lens((lens.width, lens.height), params[:4].tolist(), terms)
        return replace(fitted, radial_divisor=lens.radial_divisor)

    def residuals(params: NDArray) -> NDArray:
        return (with_params(params).project(rays[is_valid]) - pixels[is_valid]).ravel()

    fit = least_squares(residuals, _full_params(lens)[:9], x_scale="jac")
    return with_params(fit.x), float(np.linalg.norm(fit.fun.reshape(-1, 2), axis=1).max(initial=0))


def _full_params(lens: Lens) -> list[float]:
    k1, k2, k3 = (*lens.radial, 0.0, 0.0, 0.0)[:3]
    k4, k5, k6 = (*lens.radial_divisor, 0.0, 0.0, 0.0)[:3]
    return [lens.fx, lens.fy, lens.cx, lens.cy, k1, k2, *lens.tangential, k3, k4, k5, k6]
