import json

import numpy as np
import pytest

from tests.io.rigs.rig_samples import assert_true_rig, saved, transforms
from tests.io.samples import save_image
from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.calibration import read_calibration


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_frames_own_lens_wins_over_the_shared_one(tmp_path, encoding):
    assert_true_rig(read_calibration(saved(tmp_path / "Transforms_train.JSON", transforms(), encoding)))


def test_blenders_form_takes_its_size_from_the_image(tmp_path):
    frame = {"file_path": ".\\train\\r_0", "transform_matrix": np.eye(4).tolist()}
    path = saved(tmp_path / "transforms.json", json.dumps({"camera_angle_x": np.pi / 2, "frames": [frame]}))
    with pytest.raises(UserError, match="no w and h"):
        read_calibration(path)
    save_image(tmp_path / "train/r_0.png")
    (camera,) = read_calibration(path).cameras
    assert camera.name == "train/r_0"
    assert camera.project(np.array([[1.0, 0.5, -1]]))[0][0] == pytest.approx([40, 5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (transforms(is_fisheye=True), "lens model fisheye"),
        (transforms(camera_model="OPENCV_FISHEYE"), "lens model OPENCV_FISHEYE"),
        (transforms(camera_model="EQUIRECTANGULAR"), "lens model EQUIRECTANGULAR"),
        (transforms(k4=0.01), "may be a fisheye"),
        (transforms(cx="325,75"), "'325,75' as its cx"),
        (transforms(cx=None), "None as its cx"),
        (transforms(fl_y=-1), "focal length"),
        (transforms().replace("cam2", "cam1"), r"one name \(cam1\)"),
        (transforms().replace('"cy"', '"cx"'), "sets cx twice"),
        (transforms()[:-20], "not valid JSON.*line"),
    ],
    ids=lambda value: "" if len(value) > 50 else value,
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(UserError, match=f"transforms.json.*{message}"):
        read_calibration(saved(tmp_path / "transforms.json", text))
