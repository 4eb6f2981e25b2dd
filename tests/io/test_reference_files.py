"""Files exported by the real tools, against answers worked out independently."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from lxml import etree
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from tests.io.samples import save_image
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.sift import triangulate_features
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.media.images import read_colour
from volucap_gs.io.media.mattes import read_matte
from volucap_gs.io.rigs.metashape import read_metashape
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.search import find_take

pytestmark = pytest.mark.reference


@pytest.fixture
def metashape(reference):
    return reference / "calibrations/metashape"


def by_name(rig):
    return {camera.name: camera for camera in rig.cameras}


def nearest_point(cameras, directions):
    across = np.array([np.eye(3) - np.outer(d, d) / (d @ d) for d in directions])
    return np.linalg.solve(across.sum(0), sum(a @ c.centre for a, c in zip(across, cameras, strict=True)))


def marker_errors(cameras, pixels):
    rays = [np.append(c.lens.unproject(p), 1) @ c.rotation for c, p in zip(cameras, pixels, strict=True)]
    start = nearest_point(cameras, rays)

    def errors(shift):
        return (np.vstack([camera.project((start + shift)[None])[0] for camera in cameras]) - pixels).ravel()

    return least_squares(errors, np.full(3, 0.1), diff_step=1e-2).fun.reshape(-1, 2)


def test_simuas_projections(metashape):
    rig = read_metashape(metashape / "simuas/chunk_doc.xml")
    assert (len(rig.cameras), len(rig.warnings)) == (48, 1)
    rows = list(csv.DictReader((metashape / "simuas/expected_projections.csv").read_text().splitlines()))
    assert len(rows) == 163
    for row in rows:
        pixels, _ = by_name(rig)[row["camera"]].project(np.array([[float(row[axis]) for axis in "XYZ"]]))
        assert_allclose(pixels[0], [float(row["u"]), float(row["v"])], atol=0.001, rtol=0)


def test_rail_markers_reproject_far_from_the_origin(metashape):
    cameras = by_name(read_metashape(metashape / "rail/markers.xml"))
    tree = etree.parse(metashape / "rail/markers.xml")
    by_id = {element.get("id"): cameras[element.get("label")] for element in tree.iter("camera")}
    errors = []
    for marker in tree.findall(".//frame/markers/marker"):
        pixels = np.array([[float(seen.get("x")), float(seen.get("y"))] for seen in marker])
        if len(marker) > 1:
            errors.extend(marker_errors([by_id[seen.get("camera_id")] for seen in marker], pixels))
    assert np.sqrt(np.square(errors).sum(1).mean()) == pytest.approx(0.59, abs=0.02)
    assert np.linalg.norm(by_id["0"].centre) == pytest.approx(6.37e6, rel=0.01)


def test_studio_axes_meet(metashape):
    cameras = read_metashape(metashape / "studio47.xml").cameras
    assert {camera.name for camera in cameras} == {str(number) for number in range(1, 48)}
    assert_allclose(nearest_point(cameras, [c.rotation[2] for c in cameras]), [0.1915, -0.33, -2.5602], atol=1e-4)


def test_slaves_look_down_and_up_as_labelled(metashape):
    cameras = by_name(read_metashape(metashape / "master_slave.xml"))
    assert len(cameras) == 1030
    down = cameras["out_0000008_A"].rotation[1]
    assert cameras["out_0000008_A_D"].rotation[2] @ down == pytest.approx(0.5, abs=0.001)
    assert cameras["out_0000008_A_U"].rotation[2] @ down == pytest.approx(-0.5, abs=0.001)


def test_photoscan_lens(metashape):
    lens = read_metashape(metashape / "photoscan_fxfy.xml").cameras[0].lens
    found = lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy
    assert found == pytest.approx((1920, 1090, 1500.44, 1519.83, 944.93, 557.21), abs=0.01)


def test_a_grouped_camera_gets_its_components_transform(metashape):
    (camera,) = read_metashape(metashape / "group.xml").cameras
    assert camera.name.endswith("/00/000001-01_00001.JPG")
    assert np.linalg.norm(camera.centre - [-2499366, -4256837, 4029218]) < 2000


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fisheye.xml", "equisolid_fisheye"),
        ("unaligned.xml", "0 of 120"),
        ("lens_only.xml", "no camera poses"),
        ("../other/vic3d.xml", "not Metashape"),
    ],
)
def test_refusals(metashape, name, message):
    with pytest.raises(UserError, match=message):
        read_metashape(metashape / name)


@pytest.mark.parametrize("kind", ["bin", "txt"])
def test_colmap_observations_reproject(reference, tmp_path, kind):
    source = reference / "calibrations/colmap" / kind
    (tmp_path / "sparse").mkdir()
    for path in source.iterdir():
        shutil.copyfile(path, tmp_path / "sparse" / path.name)
    model = load_pycolmap().Reconstruction(source)
    for image in model.images.values():
        save_image(tmp_path / "images" / image.name)
    take = open_colmap(tmp_path)
    assert (len(take.rig.cameras), len(take.points)) == (13, model.num_points3D())

    def error(position, seen):
        image = model.images[seen.image_id]
        pixels, _ = by_name(take.rig)[image.name.removesuffix(".jpg")].project(position[None])
        return np.linalg.norm(pixels[0] - image.points2D[seen.point2D_idx].xy)

    tracks = [point.track.elements for _, point in sorted(model.points3D.items())]
    errors = [error(p, seen) for p, track in zip(take.points.positions, tracks, strict=True) for seen in track]
    assert np.mean(errors) == pytest.approx(1.369, abs=0.001)


def test_rec008_equals_its_true_rig(reference):
    take = open_take(find_take("rec008", reference / "takes"))
    truths = json.loads((reference / "takes/REC008.truth/rig.json").read_text())
    assert (take.frames, take.warnings) == (list(range(1, 13)), ())
    assert len(truths) == len(take.shots[12]) == 42
    ray, zero = np.array([[0.25, -0.3, 1]]), np.zeros(3)
    for truth in truths:
        camera = by_name(take.rig)[truth["name"]]
        assert_allclose(camera.cam_from_world, truth["world_to_camera"], atol=1e-9)
        pixels = cv2.projectPoints(ray, zero, zero, np.array(truth["K"]), np.array(truth["distortion"]))[0]
        assert_allclose(camera.lens.project(ray[0, :2]), pixels.ravel(), atol=1e-6)


def test_sift_points_lie_on_the_temple(reference):
    take = open_take(reference / "takes/TEMPLE")
    cameras = take.rig.cameras[::3]
    shots = [take.shots[1][camera.name] for camera in cameras]
    points = triangulate_features(cameras, [read_colour(s.image) for s in shots], [read_matte(s) for s in shots])
    assert len(points) > 500
    # The box that the 16 cm object fills.
    inside = (points.positions > (-0.0251, -0.04, -0.0939)) & (points.positions < (0.0806, 0.1236, -0.0154))
    assert inside.all(axis=1).mean() > 0.97
