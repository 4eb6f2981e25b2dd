import numpy as np
import pytest

from tests.io.rigs.rig_samples import (
    SIZE,
    TRUTHS,
    assert_true_rig,
    lens_entries,
    pose_entries,
    save_storage,
    saved,
    suffixed,
)
from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.calibration import calibration_files, find_calibration, read_calibration


def whole(truth):
    return lens_entries(truth) | pose_entries(truth)


def verbose(truth):
    keys = "CameraMatrix", "distortion_coefficients", "RotationVector", "translation-vector"
    return dict(zip(keys, (truth.matrix, truth.distortion, truth.rvec, truth.tvec), strict=True))


ONE_FILE = {
    "suffixed": suffixed(whole),
    "prefixed": {f"{truth.name}_{key}": value for truth in TRUTHS for key, value in whole(truth).items()},
    "tables": {"image_size": list(SIZE), **{truth.name: verbose(truth) for truth in TRUTHS}},
    "list": {"cameras": [{"name": truth.name, **whole(truth)} for truth in reversed(TRUTHS)]},
    "halves": {truth.name: {"intrinsics": lens_entries(truth), "extrinsics": pose_entries(truth)} for truth in TRUTHS},
}


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json"])
@pytest.mark.parametrize("layout", ONE_FILE)
def test_one_file_for_all_cameras(tmp_path, layout, suffix):
    rig = read_calibration(save_storage(tmp_path / f"rig{suffix}", ONE_FILE[layout]))
    assert_true_rig(rig)
    assert (rig.format, rig.warnings) == ("OpenCV", ())
    assert {(camera.lens.width, camera.lens.height) for camera in rig.cameras} == {SIZE}


@pytest.mark.parametrize("name", ["{}.xml", "{}_config.xml", "Calib-{}.yaml", "{}/config.xml", "calibration/{}.yml"])
def test_one_file_a_camera(tmp_path, name):
    files = [save_storage(tmp_path / name.format(truth.name), verbose(truth)) for truth in TRUTHS]
    path = find_calibration(tmp_path)
    rig = read_calibration(path)
    assert_true_rig(rig)
    assert calibration_files(path) == files
    assert not rig.cameras[0].lens.has_size
    assert rig.cameras[0].lens.sized(*SIZE).width == SIZE[0]


def test_lenses_and_poses_in_two_folders(tmp_path):
    for truth in TRUTHS:
        save_storage(tmp_path / f"intrinsic/intr_{truth.name}.xml", lens_entries(truth))
        save_storage(tmp_path / f"extrinsic/extr_{truth.name}.xml", pose_entries(truth))
    assert_true_rig(read_calibration(tmp_path))


def test_openposes_camera_matrix_is_the_pose(tmp_path):
    for truth in TRUTHS:
        entries = {
            "CameraMatrix": np.column_stack([truth.rotation, truth.tvec]),
            "CameraMatrixInitial": np.eye(4)[:3],
            "Intrinsics": truth.matrix,
            "Distortion": np.append(truth.distortion, [0, 0, 0]),
        }
        save_storage(tmp_path / f"{truth.name}.xml", entries)
    assert_true_rig(read_calibration(tmp_path))


@pytest.mark.parametrize("given", ["", "intri.yml", "Extri.YML"])
def test_easymocaps_pair_from_either_file_or_their_folder(tmp_path, given):
    save_storage(tmp_path / "intri.yml", suffixed(lens_entries) | {"K_spare": np.eye(3)})
    save_storage(tmp_path / "Extri.YML", suffixed(pose_entries))
    rig = read_calibration(tmp_path / given)
    assert_true_rig(rig)
    assert len(calibration_files(tmp_path / given)) == 2
    assert "with no pose (R and T): spare." in rig.warnings[0]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.partition("---\n")[2],
        lambda text: "# Studio Köln\n\n" + text.rstrip(),
        lambda text: text.replace("K_", "k_").replace("Rot_", "ROT_"),
    ],
)
def test_yaml_as_editors_save_it(tmp_path, resave):
    text = save_storage(tmp_path / "rig.yml", suffixed(whole)).read_text()
    assert_true_rig(read_calibration(saved(tmp_path / "Aufnahme ü/my rig.YML", resave(text))))


def test_broken_yaml_is_refused_by_its_line(tmp_path):
    with pytest.raises(UserError, match=r"rig.yml is not YAML.*line 3: Tabs"):
        read_calibration(saved(tmp_path / "rig.yml", "%YAML:1.0\nnames:\n\t- a\n"))


REFUSALS = {
    "lens model fisheye": {"fisheye_model": 1},
    "lens model equidistant": {"distortion_model": "equidistant"},
    "look like a fisheye's": {"dist": np.array([0.1, -0.2, 0.15, -0.04])},
    "thin-prism": {"dist": np.append(np.zeros(11), 0.01)},
    "3 numbers as its distortion": {"dist": np.zeros(3)},
    "vector and a rotation matrix that differ": {"Rot": np.eye(3)},
    "mirrors": {"Rot": -np.eye(3)},
    "camera matrix that is not": {"K": TRUTHS[0].matrix.T.copy()},
    "finite numbers": {"T": np.array([0, np.nan, 1])},
    "not a size in pixels": {"W": 640.5},
    "300 megapixels": {"W": 60000, "H": 60000},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_unusable_cameras_are_refused_by_name(tmp_path, message):
    with pytest.raises(UserError, match=f"left.yml.*{message}"):
        read_calibration(save_storage(tmp_path / "left.yml", whole(TRUTHS[0]) | REFUSALS[message]))


def test_doubtful_or_absent_distortion_is_warned_about(tmp_path):
    entries = suffixed(whole) | {"dist_cam1": np.array([-0.1, 0.02, 0.001, 0])}
    del entries["dist_cam2"]
    absent, four = read_calibration(save_storage(tmp_path / "rig.xml", entries)).warnings
    assert absent.endswith("none is applied: cam2.")
    assert four.endswith("not as a fisheye's: cam1.")


def test_lenses_alone_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"no pose \(R and T\): cam1"):
        read_calibration(save_storage(tmp_path / "intri.yml", suffixed(lens_entries)))


def test_a_camera_is_never_named_by_its_position(tmp_path):
    with pytest.raises(UserError, match="without a name"):
        read_calibration(save_storage(tmp_path / "rig.yml", {"cameras": [whole(truth) for truth in TRUTHS]}))


def test_two_files_for_one_camera_are_refused(tmp_path):
    for name, truth in zip(["cam1.xml", "cam1_config.xml"], TRUTHS, strict=False):
        save_storage(tmp_path / name, whole(truth))
    with pytest.raises(UserError, match="describe camera cam1 differently"):
        read_calibration(tmp_path)


@pytest.mark.parametrize("suffix", [".xml", ".yml"])
def test_a_file_cut_short_stops_the_reading(tmp_path, suffix):
    files = [save_storage(tmp_path / f"{truth.name}{suffix}", whole(truth)) for truth in TRUTHS]
    text = files[2].read_text()
    files[2].write_text(text[: text.index("705")])
    with pytest.raises(UserError, match=f"cam3{suffix} is not"):
        read_calibration(tmp_path)
