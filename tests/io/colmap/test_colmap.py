import struct
import sys

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.io.samples import save_image, with_alpha
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.lens import Lens
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.colmap.writer import image_names, write_model
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.take import ImageFiles

QUARTER_TURN = np.array([[0.0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
HALF_ROOT = 0.5**0.5
CAMERA = Camera("A", Lens(40, 30, 50, 51, 20, 15), QUARTER_TURN)
POINTS = Points(np.array([[5e6 + 0.001, 2, 3]]), np.array([[10, 20, 30]], np.uint8))


def make_folder(folder, names=("a.jpg", "b.jpg"), lens="PINHOLE 40 30 50 51 20 15", sparse="sparse/0", points=""):
    model = folder / sparse
    model.mkdir(parents=True)
    lines = [f"{number} 0.7071 0 0 0.7071 1 2 3 1 {name}\n\n" for number, name in enumerate(names, 1)]
    (model / "images.txt").write_text("# Image list\n" + "".join(lines), encoding="utf-8")
    (model / "cameras.txt").write_text(f"1 {lens}\n")
    (model / "points3D.txt").write_text(points)
    for name in names:
        save_image(folder / "images" / name.replace("\\", "/"))
    return folder


def make_own_folder(folder, text=False):
    (folder / "sparse/0").mkdir(parents=True)
    write_model(folder / "sparse/0", [CAMERA], {"A": "A.jpg"}, POINTS, text)
    save_image(folder / "images/A.jpg")
    return folder


def test_image_names_are_safe_and_unique():
    assert image_names(["cam 1", "cam_1", "CAM_1", "left/a:b", "ü.01"], ".jpg") == {
        "cam 1": "cam_1_3.jpg",
        "cam_1": "cam_1_2.jpg",
        "CAM_1": "CAM_1.jpg",
        "left/a:b": "left_a_b.jpg",
        "ü.01": "ü.01.jpg",
    }


def test_binary_files_have_the_layout_that_3dgs_readers_unpack(tmp_path):
    write_model(tmp_path, [CAMERA], {"A": "A.jpg"}, POINTS)
    assert struct.unpack("<QiiQQ4d", (tmp_path / "cameras.bin").read_bytes()) == (1, 1, 1, 40, 30, 50, 51, 20, 15)
    image = struct.unpack("<Qi7di6sQ", (tmp_path / "images.bin").read_bytes())
    assert image[:9] == pytest.approx((1, 1, HALF_ROOT, 0, 0, HALF_ROOT, 1, 2, 3))
    assert image[9:] == (1, b"A.jpg\0", 0)
    point = struct.unpack("<QQ3d3BdQ", (tmp_path / "points3D.bin").read_bytes())
    assert (*point[2:8], point[9]) == (5e6 + 0.001, 2, 3, 10, 20, 30, 0)


@pytest.mark.parametrize("text", [False, True])
def test_a_prepared_folder_opens_as_its_take_and_frame(tmp_path, text, capfd):
    folder = make_own_folder(tmp_path / "Aufnahme ü/4k_mcmc/colmap/000012", text)
    take = open_colmap(folder)
    assert (folder / "sparse/0/cameras.txt").exists() == text
    assert (take.name, take.frames, take.rig.cameras[0].lens) == ("Aufnahme ü", [12], CAMERA.lens)
    assert_allclose(take.rig.cameras[0].cam_from_world, QUARTER_TURN, atol=1e-12)
    assert take.points.positions.tolist() == POINTS.positions.tolist()
    assert take.points.colours.tolist() == [[10, 20, 30]]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("path", "name", "frame"), [("garden", "garden", 1), ("walk/7", "walk", 7), ("walk/colmap/7", "walk", 7)]
)
def test_other_folders_names_and_frames(tmp_path, path, name, frame):
    take = open_colmap(make_folder(tmp_path / path, sparse="sparse"))
    assert (take.name, take.frames, take.masked, take.points) == (name, [frame], False, None)
    assert_allclose(take.rig.cameras[0].cam_from_world, QUARTER_TURN, atol=1e-12)


@pytest.mark.parametrize(
    ("lens", "fy", "distortion"),
    [
        ("SIMPLE_PINHOLE 40 30 50 19 16", 50, [0, 0, 0, 0]),
        ("PINHOLE 40 30 50 51 19 16", 51, [0, 0, 0, 0]),
        ("SIMPLE_RADIAL 40 30 50 19 16 .1", 50, [0.1, 0, 0, 0]),
        ("RADIAL 40 30 50 19 16 .1 .2", 50, [0.1, 0.2, 0, 0]),
        ("OPENCV 40 30 50 51 19 16 .1 .2 .03 .04", 51, [0.1, 0.2, 0.03, 0.04]),
        ("FULL_OPENCV 40 30 50 51 19 16 .1 .2 .03 .04 .5 .6 .7 .8", 51, [0.1, 0.2, 0.03, 0.04, 0.5, 0.6, 0.7, 0.8]),
    ],
)
def test_lenses_project_as_opencv_does(tmp_path, lens, fy, distortion):
    found = open_colmap(make_folder(tmp_path, lens=lens)).rig.cameras[0].lens
    matrix, zero = np.array([[50.0, 0, 19], [0, fy, 16], [0, 0, 1]]), np.zeros(3)
    expected = cv2.projectPoints(np.array([[0.3, -0.2, 1]]), zero, zero, matrix, np.array(distortion, float))[0]
    assert_allclose(found.project(np.array([0.3, -0.2])), expected.ravel(), atol=1e-9)


def test_names_with_spaces_and_subfolders_and_missing_images(tmp_path):
    make_folder(tmp_path, ["cam 10.jpg", "cam 2.jpg", "left\\ü.jpg", "gone.jpg"])
    (tmp_path / "images/gone.jpg").unlink()
    take = open_colmap(tmp_path)
    assert [camera.name for camera in take.rig.cameras] == list(take.shots[1]) == ["cam 2", "cam 10", "left/ü"]
    assert take.shots[1]["left/ü"] == ImageFiles(tmp_path / "images/left/ü.jpg")
    assert take.warnings == ("Left out, in the model but not in images/: gone.jpg.",)


def test_images_that_differ_only_by_suffix_stay_apart(tmp_path):
    assert list(open_colmap(make_folder(tmp_path, ["a.jpg", "a.png"])).shots[1]) == ["a.jpg", "a.png"]


def test_masks_under_either_name(tmp_path):
    make_folder(tmp_path, ["a.jpg", "sub/b.JPG", "c.jpg"])
    save_image(tmp_path / "masks/stranger.png")
    with pytest.raises(UserError, match="No mask in"):
        open_colmap(tmp_path)
    masks = [save_image(tmp_path / "masks" / name) for name in ("a.jpg.png", "sub/b.PNG")]
    take = open_colmap(tmp_path)
    assert take.masked
    assert [shot.mask for shot in take.shots[1].values()] == masks
    assert take.warnings == ("Left out, with no mask: c.jpg.",)


@pytest.mark.parametrize(("alpha", "masked"), [(0, True), (255, False)])
def test_alpha_counts_unless_it_is_opaque(tmp_path, alpha, masked):
    make_folder(tmp_path, ["a.png"])
    save_image(tmp_path / "images/a.png", with_alpha(alpha))
    assert open_colmap(tmp_path).masked == masked


def test_a_binary_model_of_a_multi_camera_rig(tmp_path):
    model = make_folder(tmp_path) / "sparse/0"
    (model / "cameras.txt").write_text("1 PINHOLE 40 30 50 51 20 15\n2 RADIAL 40 30 50 20 15 0 0\n")
    (model / "images.txt").write_text("1 1 0 0 0 0 0 5 1 a.jpg\n\n2 1 0 0 0 1 0 5 2 b.jpg\n\n")
    (model / "rigs.txt").write_text("1 2 CAMERA 1 CAMERA 2 1 1 0 0 0 1 0 0\n")
    (model / "frames.txt").write_text("1 1 1 0 0 0 0 0 5 2 CAMERA 1 1 CAMERA 2 2\n")
    load_pycolmap().Reconstruction(model).write_binary(model)
    assert_allclose([camera.centre for camera in open_colmap(tmp_path).rig.cameras], [[0, 0, -5], [-1, 0, -5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lens": "OPENCV_FISHEYE 40 30 50 50 20 15 0 0 0 0"}, "camera model OPENCV_FISHEYE"),
        ({"lens": "PINHOLE 40 30 50"}, "damaged"),
        ({"lens": "PINHOLE 40 30 0 0 20 15"}, "damaged"),
        ({"points": "1 2 three\n"}, "damaged"),
        ({"names": []}, "no posed images"),
        ({"names": ["a.jpg", "a.jpg"]}, "a.jpg twice"),
        ({"sparse": "elsewhere"}, "no COLMAP model"),
    ],
)
def test_unusable_models_are_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        open_colmap(make_folder(tmp_path, **options))


@pytest.mark.parametrize("name", ["cameras", "images", "points3D", "rigs", "frames"])
def test_a_binary_file_cut_anywhere_is_named(tmp_path, name):
    path = make_own_folder(tmp_path) / f"sparse/0/{name}.bin"
    whole = path.read_bytes()
    for data in [whole[:length] for length in range(len(whole))] + [b"not a model at all " * 20]:
        path.write_bytes(data)
        with pytest.raises(UserError, match=f"{name}.bin is damaged"):
            open_colmap(tmp_path)


def test_a_failed_write_is_a_clear_error(tmp_path):
    with pytest.raises(UserError, match="cannot be written"):
        write_model(tmp_path / "gone", [CAMERA], {"A": "A.jpg"}, POINTS)


def test_a_missing_pycolmap_gives_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(UserError, match="pip install pycolmap"):
        load_pycolmap()
