import json
import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import transform_points
from volucap_gs.io.media.images import read_colour
from volucap_gs.io.takes.folder import open_take
from volucap_gs.synthetic import generate
from volucap_gs.synthetic.generate import DemoOptions, write_take, write_truth
from volucap_gs.synthetic.scenarios import poses_of
from volucap_gs.synthetic.skeleton import LEFT_LEG, RIGHT_ARM, Bone

OPTIONS = DemoOptions(long_side=200, frames=2, cameras=10, units_per_metre=1000)
TINY = DemoOptions(long_side=48, frames=2, cameras=4)


def read_png(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def points_inside_the_body(frame):
    pose = poses_of(OPTIONS, frame)[0]
    at_rest = [
        (Bone.HEAD, (0, 0, 1.64)),
        (Bone.CHEST, (0, 0, 1.3)),
        (Bone.RIGHT_FOREARM, RIGHT_ARM.joints[2] + (0, 0, 0.04)),
        (Bone.LEFT_SHIN, LEFT_LEG.joints[2] + (0, 0, 0.04)),
    ]
    return OPTIONS.units_per_metre * np.array([transform_points(pose[bone], np.array(at)) for bone, at in at_rest])


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "new" / "Aufnahme ü"
    write_take(folder, OPTIONS)
    return open_take(folder)


def test_the_folder_opens_as_a_complete_take(take):
    assert take.frames == [1, 2]
    assert not take.warnings
    assert sorted(take.shots[2]) == [f"CAM{number:02d}" for number in range(1, 11)]
    assert read_colour(take.folder / "frames/CAM10/000002.jpg").shape == (200, 150, 3)
    assert np.unique(read_png(take.folder / "masks/CAM10/000002.png")).tolist() == [0, 255]


@pytest.mark.parametrize("frame", [1, 2])
def test_the_body_projects_into_every_mask(take, frame):
    checked = 0
    for camera in take.rig.cameras:
        mask = read_png(take.shots[frame][camera.name].mask)
        assert 0.04 < np.mean(mask > 0) < 0.4
        for column, row in np.floor(camera.project(points_inside_the_body(frame))[0]).astype(int):
            if 0 <= column < 150 and 0 <= row < 200:
                assert mask[row, column] == 255
                checked += 1
    assert checked >= 34


def test_the_background_is_the_plate(take):
    for name, shot in take.shots[1].items():
        plate, image = read_colour(take.folder / "cleanplate" / f"{name}.jpg"), read_colour(shot.image)
        mask = read_png(shot.mask)
        beyond_jpeg_blocks = cv2.dilate(mask, np.ones((25, 25), np.uint8)) == 0
        np.testing.assert_array_equal(image[beyond_jpeg_blocks], plate[beyond_jpeg_blocks])
        assert cv2.absdiff(image, plate)[mask > 0].mean() > 25
        assert plate.std() > 15


def test_truth_is_in_the_takes_units_and_shows_a_red_jumper(tmp_path, take):
    write_truth(tmp_path, OPTIONS, frames=[2])
    cameras = json.loads((tmp_path / "cameras.json").read_text())
    assert sorted(contents(tmp_path)) == ["cameras.json", *(f"views/EVAL{n}/000002.png" for n in range(1, 7))]
    for camera in cameras:
        bgra = read_png(tmp_path / "views" / camera["name"] / "000002.png")
        assert bgra.shape == (camera["height"], camera["width"], 4) == (200, 150, 4)
        cam_from_world = np.array(camera["world_to_camera"])
        pixels = transform_points(cam_from_world, points_inside_the_body(2)) @ np.array(camera["K"]).T
        columns, rows = (pixels[:, :2] / pixels[:, 2:]).astype(int).T
        assert (bgra[rows, columns, 3] == 255).all()
        blue, _, red = np.median(bgra[rows[1] + 8 : rows[1] + 18, columns[1] - 3 : columns[1] + 3, :3], (0, 1))
        assert red > blue + 50
        eye = np.linalg.inv(cam_from_world)[:3, 3]
        assert min(np.linalg.norm(eye - other.centre) for other in take.rig.cameras) > 200


def test_the_same_options_give_the_same_bytes_however_the_work_is_split(tmp_path, monkeypatch):
    write_take(tmp_path / "together", TINY)
    monkeypatch.setattr(generate, "BATCH_PIXELS", 3 * 48 * 36)
    write_take(tmp_path / "in threes", TINY)
    write_take(tmp_path / "reseeded", replace(TINY, seed=1))
    together, reseeded = contents(tmp_path / "together"), contents(tmp_path / "reseeded")
    assert len(together) == 1 + 4 + 2 * 2 * 4
    assert together == contents(tmp_path / "in threes")
    assert all(together[name] != reseeded[name] for name in together)


def test_progress_comes_once_an_image_on_the_calling_thread(tmp_path):
    callers = []
    write_take(tmp_path, TINY, lambda: callers.append(threading.current_thread()))
    assert callers == [threading.current_thread()] * 8


def test_an_interrupted_run_stops_and_leaves_no_calibration(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_take(tmp_path, TINY, interrupt)
    assert not (tmp_path / "calibration.xml").exists()
    assert not list(tmp_path.rglob("000002.*"))


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"long_side": 8}, "16 to 8192"),
        ({"frames": 0}, "1 or more"),
        ({"cameras": 7}, "even number"),
        ({"seed": -1}, "0 or more"),
        ({"units_per_metre": float("nan")}, "above 0"),
        ({"scenario": "trio"}, "solo, duo"),
    ],
)
def test_impossible_options_name_the_remedy(setting, remedy):
    with pytest.raises(UserError, match=remedy):
        DemoOptions(**setting)
