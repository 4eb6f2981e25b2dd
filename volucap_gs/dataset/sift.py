"""Initial points from SIFT features on the subject, triangulated by COLMAP with the known cameras."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.colmap.writer import build_model
from volucap_gs.io.media.images import write_image
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.points import Points

if TYPE_CHECKING:
    import pycolmap

NEIGHBOURS = 5
WIDEST_PAIR_DEGREES = 60  # SIFT finds almost no matches across a wider angle
LONG_SIDE = 2000  # more pixels cost time and add little to an initial point cloud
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
    """For the views that have any. Images go through files, the only way that pycolmap uses more than one core."""
    views = {
        f"{index}.png": (camera, colour, matte)
        for index, (camera, colour, matte) in enumerate(zip(cameras, images, mattes, strict=True))
        if min(matte.shape) >= SMALLEST_SIDE and matte.any()
    }
    if not views:
        return []
    for name, (camera, colour, matte) in views.items():
        # The background differs from view to view. Blacked out, it uses no features and affects no descriptors.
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


def triangulate_features(cameras: Sequence[Camera], images: Sequence[NDArray], mattes: Sequence[NDArray]) -> Points:
    """Coloured points in the cameras' world, perhaps none. Cameras are pinholes, and are not refined."""
    with TemporaryDirectory(prefix="volucap-sift-", ignore_cleanup_errors=True) as scratch:
        views = detect_features(Path(scratch), cameras, images, mattes)
        pairs = plausible_pairs(np.array([view.direction for view in views]).reshape(-1, 3))
        if not pairs:
            return Points.none()
        # The linear triangulation loses its precision far from the origin.
        local_from_world = Similarity(translation=-centres_of([view.camera for view in views]).mean(axis=0))
        local = [replace(view.camera.moved(local_from_world), name=str(index)) for index, view in enumerate(views)]
        model = build_model(local, {camera.name: camera.name for camera in local}, Points.none())
        database = Path(scratch) / "matched.db"
        _write_database(database, model, views)
        _match(database, pairs)
        return _coloured_points(_triangulate(database, model), views).moved(local_from_world.inverse())


def plausible_pairs(directions: NDArray) -> list[tuple[int, int]]:
    """Pairs each view with the few whose viewing directions are nearest to its own."""
    alignment = directions @ directions.T
    np.fill_diagonal(alignment, -1)
    pairs = {
        (min(view, int(other)), max(view, int(other)))
        for view, row in enumerate(alignment)
        for other in np.argsort(-row)[:NEIGHBOURS]
        if row[other] > math.cos(math.radians(WIDEST_PAIR_DEGREES))
    }
    return sorted(pairs)


def _write_database(path: Path, model: "pycolmap.Reconstruction", views: list[Features]) -> None:
    with load_pycolmap().Database.open(path) as database:
        for number, view in enumerate(views, 1):
            model.cameras[number].has_prior_focal_length = True
            database.write_camera(model.cameras[number], use_camera_id=True)
            database.write_rig(model.rigs[number], use_rig_id=True)
            database.write_frame(model.frames[number], use_frame_id=True)
            database.write_image(model.images[number], use_image_id=True)
            database.write_keypoints(number, view.pixels)
            database.write_descriptors(number, view.descriptors)


def _match(database: Path, pairs: list[tuple[int, int]]) -> None:
    pycolmap = load_pycolmap()
    pair_list = database.with_name("pairs.txt")
    pair_list.write_text("".join(f"{first} {second}\n" for first, second in pairs), encoding="ascii")
    verification = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
    verification.ransac.random_seed = 0
    pycolmap.match_image_pairs(
        database,
        pairing_options=pycolmap.ImportedPairingOptions(match_list_path=pair_list),
        verification_options=verification,
        device=pycolmap.Device.cpu,
    )


def _triangulate(database: Path, model: "pycolmap.Reconstruction") -> "pycolmap.Reconstruction":
    pycolmap = load_pycolmap()
    options = pycolmap.IncrementalPipelineOptions(extract_colors=False, random_seed=0)
    options.triangulation.ignore_two_view_tracks = False  # on a rig of stereo pairs, most tracks are these
    scratch = database.parent
    return pycolmap.triangulate_points(model, database, scratch, scratch, options=options, refine_intrinsics=False)


def _coloured_points(model: "pycolmap.Reconstruction", views: list[Features]) -> Points:
    points = [point for _, point in sorted(model.points3D.items())]
    if not points:
        return Points.none()
    colours = [
        np.mean([views[seen.image_id - 1].colours[seen.point2D_idx] for seen in point.track.elements], axis=0)
        for point in points
    ]
    return Points(np.array([point.xyz for point in points]), np.rint(colours).astype(np.uint8))
