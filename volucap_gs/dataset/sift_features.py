"""SIFT features on the subject, in cameras that COLMAP will accept."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import normalized
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.media.images import write_image
from volucap_gs.scene.camera import Camera

if TYPE_CHECKING:
    import pycolmap

LONG_SIDE = 2000  # more pixels cost time and add little to a starting cloud
DOUBLED_BELOW = 1000  # small images yield few features unless SIFT doubles them first
SMALLEST_SIDE = 16
MAX_FEATURES = 4096
MAX_THREADS = 8  # each holds a scale pyramid of a few hundred megabytes


@dataclass(frozen=True, eq=False)
class Features:
    camera: Camera
    direction: NDArray  # [3], from the camera to its features
    pixels: NDArray  # [N, 2] float32, in `camera`
    colours: NDArray  # [N, 3]
    descriptors: "pycolmap.FeatureDescriptors"


def detect_features(
    scratch: Path, cameras: Sequence[Camera], images: Sequence[NDArray], mattes: Sequence[NDArray]
) -> list[Features]:
    """For the views that have any. They go through files, the only way that pycolmap uses more than one core."""
    views = {
        f"{index}.png": (camera, colour, matte)
        for index, (camera, colour, matte) in enumerate(zip(cameras, images, mattes, strict=True))
        if min(matte.shape) >= SMALLEST_SIDE and matte.any()
    }
    if not views:
        return []
    for name, (camera, colour, matte) in views.items():
        # The background differs from view to view: blacked out, it stays out of the descriptors and their budget.
        grey = cv2.multiply(cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), matte, scale=1 / 255)
        lens = camera.lens.capped(LONG_SIDE)
        write_image(scratch / name, cv2.resize(grey, (lens.width, lens.height), interpolation=cv2.INTER_AREA))
    doubled = np.median([max(matte.shape) for _, _, matte in views.values()]) < DOUBLED_BELOW
    with load_pycolmap().Database.open(_extract(scratch, list(views), bool(doubled))) as database:
        ids = {image.name: image.image_id for image in database.read_all_images()}
        found = [
            _on_subject(*view, database.read_keypoints(ids[name]), database.read_descriptors(ids[name]))
            for name, view in views.items()
        ]
    return [features for features in found if features is not None]


def _extract(scratch: Path, names: list[str], doubled: bool) -> Path:
    pycolmap = load_pycolmap()
    options = pycolmap.FeatureExtractionOptions(num_threads=min(MAX_THREADS, os.cpu_count() or 1))
    options.sift.max_num_features = MAX_FEATURES
    options.sift.first_octave = -1 if doubled else 0
    database = scratch / "detected.db"
    pycolmap.extract_features(database, scratch, names, extraction_options=options, device=pycolmap.Device.cpu)
    return database


def _on_subject(
    camera: Camera, image: NDArray, matte: NDArray, keypoints: NDArray, descriptors: "pycolmap.FeatureDescriptors"
) -> Features | None:
    if not len(keypoints):
        return None
    lens = camera.lens.capped(LONG_SIDE)
    in_image = keypoints[:, :2] / (lens.width, lens.height) * matte.shape[::-1]
    columns, rows = np.clip(in_image, 0, np.subtract(matte.shape[::-1], 1)).astype(int).T
    kept = matte[rows, columns] >= 128
    if not kept.any():
        return None
    from_axis = keypoints[kept, :2] - (lens.cx, lens.cy)
    # COLMAP skips a camera whose principal point is outside its image, or whose focal length is over ten times its
    # size. A crop can be both, so it is widened around the principal point.
    reach = math.ceil(max(np.abs(from_axis).max(), lens.fx / 2)) + 1
    return Features(
        camera.with_lens(Lens(2 * reach, 2 * reach, lens.fx, lens.fy, reach, reach)),
        normalized(np.append(from_axis.mean(axis=0) / (lens.fx, lens.fy), 1)) @ camera.rotation,
        (from_axis + reach).astype(np.float32),
        image[rows[kept], columns[kept]],
        load_pycolmap().FeatureDescriptors(descriptors.type, descriptors.data[kept]),
    )
