"""Real files of the formats other than Metashape's, whose own are in test_reference_files.py."""

from pathlib import PurePosixPath

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from volucap_gs.calibration.export import export_calibration
from volucap_gs.calibration.summary import summarise
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.rigs.calibration import read_calibration
from volucap_gs.scene.camera import centres_of
from volucap_gs.scene.stage import NO_HINTS

pytestmark = pytest.mark.reference


@pytest.fixture
def files(reference):
    return reference / "calibrations"


@pytest.mark.parametrize(
    ("name", "kind", "count", "meeting", "tolerance", "metres", "up"),
    [
        ("opencv/easymocap", "OpenCV", 6, (0.443, -1.094, 0.849), 1e-3, 1, (0, 0, 1)),
        ("../takes/LAB/Calib.qca.txt", "Qualisys", 4, (-943, -22, 591), 1, 0.001, (0, 0, 1)),
        ("other/optitrack.mcal", "OptiTrack", 13, (-0.192, 1.092, -0.366), 1e-3, 1, (0, 1, 0)),
    ],
)
def test_axes_meet_in_front_of_the_cameras(files, name, kind, count, meeting, tolerance, metres, up):
    summary = summarise(files / name, None, NO_HINTS)
    assert (summary.rig.format, len(summary.rig.cameras), summary.warnings) == (kind, count, [])
    assert_allclose(summary.axes_meet, meeting, atol=tolerance)
    assert all(camera.project(summary.axes_meet[None])[1] > 0 for camera in summary.rig.cameras)
    assert (summary.world.stage.from_calibration.scale, tuple(summary.world.up)) == (metres, up)


def test_easymocaps_names(files):
    assert [camera.name for camera in read_calibration(files / "opencv/easymocap/extri.yml").cameras] == list("234567")


def test_one_xml_a_camera_in_millimetres_without_a_size(files):
    summary = summarise(files / "opencv/per_camera", None, NO_HINTS)
    assert [camera.name for camera in summary.rig.cameras] == ["cam1", "cam2", "cam3", "cam4"]
    assert summary.world.stage.from_calibration.scale == 0.001
    for camera in summary.rig.cameras:
        assert not camera.lens.has_size
        assert_allclose(camera.project(summary.axes_meet[None])[0][0], (644 / 2, 486 / 2), atol=100)


@pytest.mark.parametrize("kind", ["bin", "txt"])
def test_transforms_json_is_the_colmap_model_in_another_world(files, kind):
    model = read_calibration(files / "colmap" / kind).cameras
    by_name = {
        PurePosixPath(each.name).name: each for each in read_calibration(files / "colmap/transforms.json").cameras
    }
    twins = [by_name[camera.name] for camera in model]
    here, there = (centres_of(each) - centres_of(each).mean(0) for each in (model, twins))
    scale = np.linalg.norm(there) / np.linalg.norm(here)
    assert (len(model), scale) == (13, pytest.approx(0.048307, abs=1e-6))
    rotation = Rotation.from_matrix(twins[0].rotation.T @ model[0].rotation).as_matrix()
    moved = Similarity(scale, rotation, twins[0].centre - scale * rotation @ model[0].centre)
    for camera, twin in zip(model, twins, strict=True):
        assert_allclose(camera.moved(moved).cam_from_world, twin.cam_from_world, atol=1e-6)
        assert camera.lens == twin.lens


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other/vic3d.xml", "Metashape.*OpenCV.*COLMAP.*transforms.json.*rig mapping"),
        ("metashape/fisheye.xml", "equisolid_fisheye"),
        ("metashape/unaligned.xml", "0 of 120"),
        ("metashape/lens_only.xml", "no camera poses"),
    ],
)
def test_refusals(files, name, message):
    with pytest.raises(UserError, match=message):
        read_calibration(files / name)


@pytest.mark.parametrize("name", ["studio47.xml", "rail/markers.xml", "photoscan_fxfy.xml", "simuas/chunk_doc.xml"])
def test_an_export_projects_as_its_source_or_says_by_how_much_not(files, tmp_path, name):
    _, warnings = export_calibration(files / "metashape" / name, None, tmp_path, None, False, False)
    stated = [float(each.split("up to ")[1].split()[0]) for each in warnings if "up to" in each]
    model = load_pycolmap().Reconstruction(tmp_path)
    for number, camera in enumerate(read_calibration(files / "metashape" / name).cameras, 1):
        point = camera.centre + np.array([0.8, -0.5, 4]) @ camera.rotation
        miss = np.linalg.norm(model.images[number].project_point(point) - camera.project(point[None])[0][0])
        assert miss < max([1e-4, *stated])
