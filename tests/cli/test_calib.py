"""The commands, called in this process."""

import json
import re
import shutil

import numpy as np
import pytest
from lxml import etree
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.io.rigs.rig_samples import TRUTHS, qualisys, saved
from tests.io.samples import camera, chunk
from tests.support.commands import volucap
from tests.support.takes import contents, copy_of
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.takes.folder import open_take


def calib(*arguments):
    return volucap("calib", *arguments)


def check(take, out, *arguments):
    printed, error = calib("check", take, "--out", out, *arguments)
    report = json.loads((out / "calibration-check.json").read_text(encoding="utf-8"))
    assert report["passed"] == (not error)
    assert all(problem in printed for problem in report["problems"])
    return report, {name: each for name, each in report["cameras"].items() if each["verdict"] != "fine"}


def reposed(take, path, change):
    """The take's calibration, with `change` made to each camera's label and camera-to-chunk matrix."""
    tree = etree.parse(take / "calibration.xml")
    for element in tree.iterfind(".//camera/transform"):
        matrix = change(element.getparent().get("label"), np.array(element.text.split(), float).reshape(4, 4))
        element.text = " ".join(map(repr, matrix.ravel().tolist()))
    tree.write(path)
    return path


def turning(name, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return lambda label, matrix: matrix @ turn if label == name else matrix


def test_show_says_what_was_stated_found_and_given(tmp_path):
    path = saved(tmp_path / "Kalibrierung ü.qca.txt", qualisys())
    printed, _ = calib("show", path, "--floor", "-50")
    assert re.search(r"cam1 +640x480 +701.0 +325.8, 232.0", printed)
    for line in (
        "Qualisys",
        "(0.0000, 0.0000, 1000.0000)",
        "+z, stated",
        "0.001 m, stated",
        "at -50, as given",
        "1.05 m above",
    ):
        assert line in printed
    assert "mounted as if up were (0.00, 0.00, 1.00)" in calib("show", path, "--up", "-Y")[0]


def test_show_as_json(tmp_path):
    shown = json.loads(calib("show", saved(tmp_path / "a.qca.txt", qualisys()), "--json")[0])
    first = shown["cameras"][0]
    assert (first["name"], first["width"], first["radial"]) == ("cam1", 640, [-0.2, 0.1, 0.04])
    assert first["centre"] == pytest.approx(1000 * TRUTHS[0].centre)
    assert (shown["world"]["up"], shown["world"]["floor"], len(shown["warnings"])) == ([0, 0, 1], 0, 1)


def test_names_are_printed_as_text(tmp_path):
    printed, _ = calib("show", saved(tmp_path / "rig.xml", chunk(camera("[red]A:smile:&#x9b;"))))
    assert "[red]A:smile:?" in printed
    assert "no stage is found" in printed


def test_export_writes_a_model_that_show_reads(tmp_path):
    assert "4 cameras" in calib("export", saved(tmp_path / "a.qca.txt", qualisys()), "--out", tmp_path / "model")[0]
    assert json.loads(calib("show", tmp_path / "model", "--json")[0])["axes_meet"] == pytest.approx(
        [0, 0, 1000], abs=1e-6
    )


def test_a_true_calibration_passes_and_leaves_images(small_take, tmp_path):
    before = contents(small_take)
    report, faulty = check(small_take, tmp_path, "--frames", "2-3")
    assert (report["passed"], report["frames"], faulty) == (True, [2, 3], {})
    assert len(list((tmp_path / "overlays").iterdir())) == 16
    with Image.open(tmp_path / "overlays/CAM01.jpg") as image:
        assert image.size == (120, 160)
    assert contents(small_take) == before


def test_a_rotated_camera_fails_the_check_with_only_a_plate(small_take, tmp_path):
    path = reposed(small_take, tmp_path / "turned.xml", turning("CAM03", (0, 2, 0)))
    report, faulty = check(small_take, tmp_path, "--calibration", path, "--frames", "2", "--masks", "plate")
    assert list(faulty) == ["CAM03"]
    assert "CAM03 has rotated" in report["problems"][0]


def test_a_convention_error_is_named_where_take_would_refuse_to_start(small_take, tmp_path):
    path = reposed(small_take, tmp_path / "opengl.xml", lambda _, matrix: matrix * [1, -1, -1, 1])
    report, faulty = check(small_take, tmp_path, "--calibration", path, "--frames", "1")
    assert (report["passed"], faulty) == (False, {})
    assert "OpenGL" in report["slip"]


@pytest.mark.parametrize(("degrees", "words"), [(0.6, "The cameras agree only loosely"), (8, "Nothing fits")])
def test_a_rig_that_is_wrong_all_over_fails(small_take, tmp_path, degrees, words):
    random = np.random.default_rng(0)

    def shaken(name, matrix):
        return turning(name, random.normal(0, degrees, 3))(name, matrix)

    path = reposed(small_take, tmp_path / "other.xml", shaken)
    report, _ = check(small_take, tmp_path, "--calibration", path, "--frames", "1")
    assert report["problems"][0].startswith(words)
    assert (tmp_path / "sheet.jpg").is_file()


def test_the_check_refuses_what_it_cannot_do_safely(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    saved(tmp_path / "mine/sheet.jpg", "mine")
    assert "mix with the input" in calib("check", take, "--out", take / "check")[1]
    calib("check", take, "--out", tmp_path / "mine")
    assert (tmp_path / "mine/set-aside/sheet.jpg").read_text() == "mine"
    assert "--masks sam" in calib("check", take, "--masks", "none", "--out", tmp_path / "out")[1]
    for mask in take.glob("masks/*/000001.png"):
        Image.new("L", (120, 160)).save(mask)
    assert "performer on the stage" in calib("check", take, "--frames", "1", "--out", tmp_path / "out")[1]
    assert not (tmp_path / "out").exists()


def test_takes_that_lack_different_cameras_share_one_stage(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    for name in "CAM01", "CAM02", "CAM07":
        shutil.rmtree(take / "frames" / name)
    whole, short = (Dataset.of(open_take(each)) for each in (small_take, take))
    assert (len(whole.cameras), len(short.cameras)) == (16, 13)
    assert (short.cameras[-1].cam_from_world == whole.cameras[-1].cam_from_world).all()


@pytest.mark.reference
@pytest.mark.parametrize("name", ["REC008", "REC009", "REC014", "TEMPLE"])
def test_the_reference_takes_name_nobody(reference, tmp_path, name):
    report, faulty = check(reference / "takes" / name, tmp_path, "--frames", "1")
    assert (report["passed"], faulty) == (True, {})


@pytest.mark.reference
@pytest.mark.parametrize(("name", "degrees"), [("CAM13", (0, 0.5, 0)), ("CAM23", (0.5, 0, 0)), ("CAM30", (0, 0, 0.5))])
def test_half_a_degree_in_rec008_is_named_alone(reference, tmp_path, name, degrees):
    take = reference / "takes/REC008"
    _, faulty = check(take, tmp_path, "--calibration", reposed(take, tmp_path / "turned.xml", turning(name, degrees)))
    assert list(faulty) == [name]
    assert faulty[name]["degrees"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.reference
def test_a_swapped_stereo_pair_in_rec008_is_named(reference, tmp_path):
    take, other = reference / "takes/REC008", {"CAM01": "CAM02", "CAM02": "CAM01"}
    text = re.sub("CAM0[12]", lambda name: other[name[0]], (take / "calibration.xml").read_text(encoding="utf-8"))
    _, faulty = check(take, tmp_path, "--calibration", saved(tmp_path / "swapped.xml", text), "--frames", "1")
    assert {name: each["fits"] for name, each in faulty.items()} == other
