import shutil
import unicodedata
from pathlib import Path

import pytest

from tests.io.samples import camera, chunk, document, save_image, sensor, with_alpha
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import match_names
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.search import find_take
from volucap_gs.scene.take import ImageFiles


def make_take(folder, labels=("A", "B"), folders=None, frames=(1, 2, 3), image="{:06d}.jpg", mask="{:06d}.png"):
    """The camera labelled first has a focal length of 50, the next 51, and so on."""
    folder.mkdir(exist_ok=True)
    cameras = "".join(camera(label, sensor_id=index) for index, label in enumerate(labels))
    sensors = "".join(sensor(index, f"<f>{50 + index}</f>") for index in range(len(labels)))
    (folder / "calibration.xml").write_text(document(chunk(cameras, sensors)), encoding="utf-8")
    for name in folders or labels:
        for frame in frames:
            save_image(folder / "frames" / name / image.format(frame))
            if mask:
                save_image(folder / "masks" / name / mask.format(frame))
    return folder


@pytest.fixture
def folder(tmp_path):
    return make_take(tmp_path / "REC001")


def test_a_plain_take_ignores_junk(folder, monkeypatch):
    for junk in "frames/A/Thumbs.db", "frames/A/._000001.jpg", "frames/.DS_Store", "masks/B/desktop.ini":
        (folder / junk).write_bytes(b"junk")
    monkeypatch.chdir(folder)
    take = open_take(Path())
    assert (take.name, take.frames, take.masked, take.warnings) == ("REC001", [1, 2, 3], True, ())
    assert take.shots[2]["B"] == ImageFiles(folder / "frames/B/000002.jpg", folder / "masks/B/000002.png")


@pytest.mark.parametrize("mask", ["{}.PNG", "take7_cam2.{:04d}.JPG.png", "{:03d}_mask.png"])
def test_any_case_and_any_name_ending_in_a_number(tmp_path, mask):
    make_take(tmp_path, frames=(9, 10), image="take7_cam2.{:04d}.JPG", mask=mask)
    for old, new in ("frames", "Frames"), ("masks/A", "masks/a"), ("masks", "MASKS"), ("calibration.xml", "Rig.XML"):
        (tmp_path / old).rename(tmp_path / new)
    take = open_take(tmp_path)
    assert (take.frames, take.warnings, take.calibration.name) == ([9, 10], (), "Rig.XML")
    assert take.shots[10]["A"].mask == tmp_path / "MASKS/a" / mask.format(10)


def test_cameras_are_matched_by_name_and_take_their_folders(tmp_path):
    take = open_take(make_take(tmp_path, labels=("10.JPG", "2", "1"), folders=("01", "02", "10")))
    assert {each.name: each.lens.fx for each in take.rig.cameras} == {"10": 50, "02": 51, "01": 52}


@pytest.mark.parametrize(
    "expected",
    [
        {"cam.01": "cam.01", "cam.02": "CAM.02"},
        {"A.JPG": "A", "cam 01": "cam 01"},
        {"a": "a", "A": "A"},
        {"1": "1", "01": "01"},
        {"cam1": "CAM01", "cam10": "CAM10"},
        {"Kamera_ü": unicodedata.normalize("NFD", "Kamera_ü")},
        {"D:\\shoot\\A.tif": "A", "/shoot/B.jpg": "B"},
        {"frames/01/01.jpg": "01", "frames/02/01.jpg": "02"},
    ],
)
def test_label_spellings(expected):
    assert match_names(list(expected), sorted(expected.values(), reverse=True)) == expected


@pytest.mark.parametrize(
    ("labels", "folders"), [(["1"], ["01", "001"]), (["1", "01"], ["001"]), (["cam.01"], ["cam"]), (["1"], ["10"])]
)
def test_doubtful_labels_are_not_matched(labels, folders):
    assert match_names(labels, folders) == {}


def test_cameras_without_images_masks_or_calibration_are_named(tmp_path):
    make_take(tmp_path, labels=("A", "B", "C"), folders=("A", "B", "spare"))
    shutil.rmtree(tmp_path / "masks/B")
    take = open_take(tmp_path)
    assert [each.name for each in take.rig.cameras] == list(take.shots[1]) == ["A"]
    assert take.warnings == (
        "Left out, with no folder of images in frames/: C.",
        "Left out, with images but no usable camera in calibration.xml: spare.",
        "Left out of frames 1-3, with no mask: B.",
    )


def test_missing_views_are_omitted(tmp_path):
    make_take(tmp_path, labels=("A", "B", "C"), frames=(1, 2, 3, 6))
    for name in "frames/A/000001.jpg", "frames/B/000002.jpg", "frames/B/000003.jpg", "masks/C/000006.png":
        (tmp_path / name).unlink()
    save_image(tmp_path / "frames/A/000001 - Copy.jpg")
    take = open_take(tmp_path)
    assert {frame: "".join(shots) for frame, shots in take.shots.items()} == {1: "BC", 2: "AC", 3: "AC", 6: "AB"}
    assert take.warnings == (
        "Left out of frames/A, with no frame number at the end of the name: 000001 - Copy.jpg.",
        "No camera has an image for frames 4-5.",
        "Left out of frames 2-3, with no image: B.",
        "Left out of frame 6, with no mask: C.",
    )


def test_frames_with_alpha_count_as_masks(tmp_path):
    make_take(tmp_path, frames=[1], image="{}.png", mask=None)
    for pixels in None, with_alpha(255):
        save_image(tmp_path / "frames/B/1.png", pixels)
        assert not open_take(tmp_path).masked
    path = save_image(tmp_path / "frames/B/1.png", with_alpha(0))
    take = open_take(tmp_path)
    assert (take.masked, take.shots[1]["B"]) == (True, ImageFiles(path))


def rename_cameras(folder):
    for name in "AB":
        (folder / name).rename(folder / f"other_{name}")


FAULTS = {
    "cannot be listed": shutil.rmtree,
    "no calibration.xml": lambda take: (take / "calibration.xml").unlink(),
    "several calibrations .a.xml, b.xml": lambda take: shutil.copy(
        (take / "calibration.xml").rename(take / "a.xml"), take / "b.xml"
    ),
    "has no frames": lambda take: shutil.rmtree(take / "frames"),
    "No camera label.*A, B.*other_A": lambda take: rename_cameras(take / "frames"),
    "No mask in": lambda take: rename_cameras(take / "masks"),
    "both frame 2": lambda take: save_image(take / "frames/A/2.png"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_unusable_takes_are_refused(folder, message):
    FAULTS[message](folder)
    with pytest.raises(UserError, match=message):
        open_take(folder)


@pytest.fixture
def root(tmp_path):
    for name in "REC008_blue_coat", "REC0081", "REC009", "REC009_again", "REC010_a", "REC010 b", "day2/REC011_x":
        (tmp_path / "takes" / name / "frames").mkdir(parents=True)
    (tmp_path / "takes/REC008.truth").mkdir()
    (tmp_path / "takes/REC008.txt").touch()
    return tmp_path / "takes"


@pytest.mark.parametrize(
    ("typed", "found"), [("rec008", "REC008_blue_coat"), ("rec009/", "REC009"), ("day2/REC011", "day2/REC011_x")]
)
def test_a_name_finds_its_take(root, typed, found):
    assert find_take(typed, root) == root / found


def test_a_folder_needs_no_root(root):
    assert find_take(str(root / "REC009"), None) == find_take(str(root / "REC009"), root / "gone") == root / "REC009"


def test_a_local_folder_that_is_no_take_does_not_hide_one(root, tmp_path, monkeypatch):
    (tmp_path / "REC009").mkdir()
    monkeypatch.chdir(tmp_path)
    assert find_take("REC009", root) == root / "REC009"


def test_failed_searches_list_the_candidates(root):
    with pytest.raises(UserError, match=r"several takes.*REC010 b, REC010_a"):
        find_take("REC010", root)
    with pytest.raises(UserError, match=r"No take.*REC008_blue_coat"):
        find_take("REC00", root)
    for missing_root in None, root / "gone":
        with pytest.raises(UserError, match="--root"):
            find_take("REC009", missing_root)
