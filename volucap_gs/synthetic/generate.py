"""Writes a generated take, and ground-truth images of it from cameras that its rig lacks."""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.io.media.images import write_image
from volucap_gs.scene.camera import Camera
from volucap_gs.synthetic.cast import Cast, Surface
from volucap_gs.synthetic.colour import to_linear, to_srgb
from volucap_gs.synthetic.lighting import highlights
from volucap_gs.synthetic.options import DemoOptions, Scenario
from volucap_gs.synthetic.rig import build_rig, in_take_units, studio_cameras, truth_cameras, write_calibration
from volucap_gs.synthetic.studio import Studio
from volucap_gs.synthetic.triangles import draw_triangles

__all__ = ["DemoOptions", "Scenario", "build_rig", "write_take", "write_truth"]

BATCH_PIXELS = 140_000_000  # of the cameras in one batch; each pixel costs up to 16 bytes
MAX_THREADS = 16
# No chroma subsampling: it alone would limit a perfect model of the jumper to 34 dB.
JPEG_SETTINGS = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def write_take(folder: Path, options: DemoOptions, on_view: Callable[[], None] | None = None) -> None:
    """`on_view` is called on this thread after each camera's image of each frame."""
    folder.mkdir(parents=True, exist_ok=True)
    cast, studio, cameras = Cast(options), Studio(options.seed), studio_cameras(options)
    batch_size = _batch_size(options)
    pool = _thread_pool(options)
    try:
        for first in range(0, len(cameras), batch_size):
            batch = cameras[first : first + batch_size]
            plates = list(pool.map(partial(_write_plate, folder, studio), batch))
            for frame in range(1, options.frames + 1):
                for _ in pool.map(partial(_write_view, folder, frame, cast.at(frame)), batch, plates):
                    if on_view:
                        on_view()
            del plates  # before the next batch's are made
    finally:
        pool.shutdown(cancel_futures=True)
    # Last, so that a folder left by an interrupted run is not mistaken for a take.
    write_calibration(folder / "calibration.xml", build_rig(options), options.units_per_metre)


def write_truth(folder: Path, options: DemoOptions, frames: Iterable[int] | None = None) -> None:
    """`cameras.json` and `views/NAME/000001.png` (straight RGBA), for these frames or else all of them."""
    folder.mkdir(parents=True, exist_ok=True)
    cast, cameras = Cast(options), truth_cameras(options)
    with _thread_pool(options) as pool:
        for frame in range(1, options.frames + 1) if frames is None else frames:
            list(pool.map(partial(_write_true_view, folder, frame, cast.at(frame)), cameras))
    described = [
        {
            "name": camera.name,
            "width": camera.lens.width,
            "height": camera.lens.height,
            "K": camera.lens.matrix.tolist(),
            "world_to_camera": camera.cam_from_world.tolist(),
        }
        for camera in in_take_units(cameras, options)
    ]
    (folder / "cameras.json").write_text(json.dumps(described, indent=1), encoding="utf-8")


def _batch_size(options: DemoOptions) -> int:
    return max(1, BATCH_PIXELS // (options.long_side * options.short_side))


def _thread_pool(options: DemoOptions) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS, _batch_size(options)))


def _write(path: Path, image: NDArray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jpg":
        path.write_bytes(cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), JPEG_SETTINGS)[1].data)
    else:
        write_image(path, image)


def _write_plate(folder: Path, studio: Studio, camera: Camera) -> NDArray:
    plate = studio.plate(camera)
    _write(folder / "cleanplate" / f"{camera.name}.jpg", plate)
    return plate


def _write_view(folder: Path, frame: int, surface: Surface, camera: Camera, plate: NDArray) -> None:
    rgba = cut_out(surface, camera)
    _write(folder / "masks" / camera.name / f"{frame:06d}.png", mask_of(rgba))
    _write(folder / "frames" / camera.name / f"{frame:06d}.jpg", over_plate(rgba, plate))


def _write_true_view(folder: Path, frame: int, surface: Surface, camera: Camera) -> None:
    _write(folder / "views" / camera.name / f"{frame:06d}.png", cut_out(surface, camera))


def cut_out(surface: Surface, camera: Camera) -> NDArray:
    """[H, W, 4] uint8: sRGB, not premultiplied, and coverage. The camera is in metres."""
    pixels, depths = camera.project(surface.positions)
    shine = highlights(surface.positions, surface.normals, surface.gloss, camera.centre)
    vertices = np.column_stack([pixels, depths, surface.uvs, surface.light, shine])
    rgba = np.zeros((camera.lens.height, camera.lens.width, 4), np.uint8)
    draw_triangles(rgba, vertices, surface.triangles, *surface.textures)
    return rgba


def over_plate(rgba: NDArray, plate: NDArray) -> NDArray:
    coverage = cv2.extractChannel(rgba, 3)
    image = cv2.copyTo(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), coverage, plate.copy())
    edge = np.unravel_index(np.flatnonzero((coverage > 0) & (coverage < 255)), coverage.shape)
    alpha = coverage[edge][:, None] / 255
    image[edge] = to_srgb(alpha * to_linear(image[edge]) + (1 - alpha) * to_linear(plate[edge]))
    return image


def mask_of(rgba: NDArray) -> NDArray:
    """255 where the cast covers at least half of the pixel, else 0."""
    return cv2.threshold(cv2.extractChannel(rgba, 3), 127, 255, cv2.THRESH_BINARY)[1]
