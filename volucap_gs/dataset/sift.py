"""Starting points from SIFT features, triangulated with the known cameras."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from volucap_gs.dataset.sift_features import Features, detect_features
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.colmap.writer import build_model
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.points import Points

if TYPE_CHECKING:
    import pycolmap

NEIGHBOURS = 5
WIDEST_PAIR_DEGREES = 60  # SIFT matches next to nothing across more

NO_POINTS = Points(np.zeros((0, 3)), np.zeros((0, 3), np.uint8))


def triangulate_features(cameras: Sequence[Camera], images: Sequence[NDArray], mattes: Sequence[NDArray]) -> Points:
    """Coloured points in the cameras' world, perhaps none. Cameras are pinholes, and stay as they are."""
    with TemporaryDirectory(prefix="volucap-sift-", ignore_cleanup_errors=True) as scratch:
        views = detect_features(Path(scratch), cameras, images, mattes)
        pairs = plausible_pairs(np.array([view.direction for view in views]).reshape(-1, 3))
        if not pairs:
            return NO_POINTS
        # The linear triangulation loses its precision far from the origin.
        local_from_world = Similarity(translation=-centres_of([view.camera for view in views]).mean(axis=0))
        local = [replace(view.camera.moved(local_from_world), name=str(index)) for index, view in enumerate(views)]
        model = build_model(local, {camera.name: camera.name for camera in local}, NO_POINTS)
        database = Path(scratch) / "matched.db"
        _write_database(database, model, views)
        _match(database, pairs)
        return _coloured(_triangulate(database, model), views).moved(local_from_world.inverse())


def plausible_pairs(directions: NDArray) -> list[tuple[int, int]]:
    """Each view with the few that look most nearly the same way."""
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


def _coloured(model: "pycolmap.Reconstruction", views: list[Features]) -> Points:
    points = [point for _, point in sorted(model.points3D.items())]
    if not points:
        return NO_POINTS
    colours = [
        np.mean([views[seen.image_id - 1].colours[seen.point2D_idx] for seen in point.track.elements], axis=0)
        for point in points
    ]
    return Points(np.array([point.xyz for point in points]), np.rint(colours).astype(np.uint8))
