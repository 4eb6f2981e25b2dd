import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.io.rigs.rig_samples import POINTS, TRUTHS, assert_true_rig, optitrack, qualisys, saved, words
from volucap_gs.core.errors import UserError
from volucap_gs.io.rigs.calibration import calibration_files, find_calibration, read_calibration

POSE = {"direction": "world-to-camera", "camera_axes": "right-down-forward", "rotation": "r", "position": "p"}
LENS = {
    "matrix": "k",
    "pixel_origin": "first-pixel",
    "width": 640,
    "height": "480",
    "distortion": "d",
    "distortion_order": "k1 k2 p1 p2 k3",
}


def mapping_text(pose=None, lens=None, **more):
    tables = {"cameras": {"each": "//cam", "name": "@id"}, "pose": POSE | (pose or {}), "lens": LENS | (lens or {})}
    lines = ["version = 1"]
    for name, table in (tables | more).items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None)]
    return "\n".join(lines)


def xml_text(fields=lambda truth: {}):
    def camera(truth):
        values = {"r": truth.rotation, "p": truth.centre, "k": truth.matrix, "d": truth.distortion} | fields(truth)
        return (
            f'<cam id="{truth.name}">{"".join(f"<{tag}>{words(each)}</{tag}>" for tag, each in values.items())}</cam>\n'
        )

    return f"<rig>\n{''.join(map(camera, TRUTHS))}</rig>"


@pytest.fixture
def read(tmp_path):
    def read(mapping, xml=None):
        return read_calibration(
            saved(tmp_path / "rig.xml", xml or xml_text()), str(saved(tmp_path / "ours.toml", mapping))
        )

    return read


def about(axis, radians):
    return Rotation.from_rotvec(radians * np.eye(3)["xyz".index(axis)]).as_matrix()


def zyx_angles(rotation):
    angles = np.arctan2(rotation[1, 0], rotation[0, 0]), -np.arcsin(rotation[2, 0]), np.arctan2(*rotation[2, 1:])
    assert about("z", angles[0]) @ about("y", angles[1]) @ about("x", angles[2]) == pytest.approx(rotation)
    return np.array(angles)


def xyzw(truth):
    angle = np.linalg.norm(truth.rvec)
    return np.append(truth.rvec / angle * np.sin(angle / 2), np.cos(angle / 2))


def world_from_cam(truth):
    return np.vstack([np.column_stack([truth.rotation.T, truth.centre]), [0, 0, 0, 1]])


WHOLE = {"matrix": "r", "rotation": None, "position": None}
POSES = {
    "translation": ({"position": None, "translation": "p"}, lambda truth: {"p": truth.tvec}),
    "columns": ({"matrix_order": "columns"}, lambda truth: {"r": truth.rotation.T}),
    "rodrigues": ({"rotation_form": "rodrigues"}, lambda truth: {"r": truth.rvec}),
    "xyzw": ({"rotation_form": "quaternion-xyzw"}, lambda truth: {"r": xyzw(truth)}),
    "wxyz": ({"rotation_form": "Quaternion WXYZ"}, lambda truth: {"r": np.roll(xyzw(truth), 1)}),
    "degrees": (
        {"rotation_form": "euler-degrees", "euler_order": "ZYX"},
        lambda truth: {"r": np.degrees(zyx_angles(truth.rotation))},
    ),
    "radians to world": (
        {"rotation_form": "euler-radians", "euler_order": "zyx", "direction": "camera-to-world"},
        lambda truth: {"r": zyx_angles(truth.rotation.T)},
    ),
    "3x4": (WHOLE, lambda truth: {"r": np.column_stack([truth.rotation, truth.tvec])}),
    "OpenGL 4x4": (
        WHOLE | {"direction": "camera-to-world", "matrix_order": "columns", "camera_axes": "right-up-back"},
        lambda truth: {"r": (world_from_cam(truth) * [1, -1, -1, 1]).T},
    ),
    "ROS": ({"camera_axes": "forward, left, up"}, lambda truth: {"r": truth.rotation[[2, 0, 1]] * [[1], [-1], [-1]]}),
}


@pytest.mark.parametrize("form", POSES)
def test_every_form_of_pose(read, form):
    pose, fields = POSES[form]
    assert_true_rig(read(mapping_text(pose), xml_text(fields)))


def test_a_left_handed_world_is_mirrored_across_a_level_axis(read):
    def as_unity(truth):
        return {"r": (truth.rotation * [[1], [-1], [1]])[:, [0, 2, 1]], "p": truth.centre[[0, 2, 1]]}

    rig = read(mapping_text({"camera_axes": "right-up-forward"}, world={"up": "y"}), xml_text(as_unity))
    assert_true_rig(rig, POINTS[:, [0, 2, 1]] * [-1, 1, 1])
    assert (rig.up, np.linalg.det(rig.cameras[0].rotation)) == ("y", pytest.approx(1))
    assert "its x is negated" in rig.warnings[0]


@pytest.mark.parametrize(("origin", "cx", "cy"), [("corner", 325.75, 232), ("picture-center", 5.75, -8)])
def test_pixel_origins_arithmetic_and_coefficient_order(read, origin, cx, cy):
    lens = {"matrix": None, "fx": "mm div /rig/@pitch", "fy": 705, "cx": cx, "cy": cy, "pixel_origin": origin}
    xml = xml_text(lambda truth: {"mm": truth.matrix[0, 0] * 0.004, "d": truth.distortion[[0, 1, 4, 3, 2]]})
    mapping = mapping_text(lens=lens | {"distortion_order": ["K1", "K2", "K3", "P2", "P1"]})
    assert_true_rig(read(mapping, xml.replace("<rig>", '<rig pitch="4e-3" xmlns="urn:studio">')))


def test_a_lens_kept_elsewhere_and_numbers_with_commas(read):
    lenses = "".join(f'<lens of="{truth.name}">[{words(truth.matrix, ", ")}]</lens>' for truth in TRUTHS)
    xml = xml_text(lambda truth: {"k": 0}).replace("</rig>", f"{lenses}</rig>")
    assert_true_rig(read(mapping_text(lens={"matrix": "//lens[@of = $camera/@id]"}), xml))


@pytest.mark.parametrize(("units", "metres"), [("MM", 0.001), ("in", 0.0254), (0.025, 0.025)])
def test_the_world_is_declared_but_not_changed(read, units, metres):
    rig = read(mapping_text(world={"units": units, "up": "+Z", "floor": -2}))
    assert_true_rig(rig)
    assert (rig.format, rig.metres_per_unit, rig.up, rig.floor) == ("ours", metres, "+Z", -2)


def test_a_mapping_as_notepad_saves_it(read):
    text = mapping_text().replace("[pose]", "# Köln\n[Pose]").replace("camera_axes", "Camera-Axes")
    assert_true_rig(read("\ufeff" + text.replace("\n", "\r\n")))


@pytest.mark.parametrize("mapping", [None, "Qualisys"])
def test_qualisys(tmp_path, mapping):
    saved(tmp_path / "Calib 1.QCA.txt", qualisys())
    rig = read_calibration(find_calibration(tmp_path), mapping)
    assert_true_rig(rig, 1000 * POINTS)
    assert (rig.format, rig.metres_per_unit, rig.cameras[0].lens.width) == ("Qualisys", 0.001, 640)
    assert rig.warnings[0].endswith("not calibrated: spare.")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8"])
def test_optitrack(tmp_path, encoding):
    saved(tmp_path / "wand.mcal", optitrack(), encoding)
    rig = read_calibration(find_calibration(tmp_path))
    assert_true_rig(rig)
    assert (rig.format, rig.up) == ("OptiTrack", "y")


def test_a_mapping_finds_its_file_and_counts_among_the_inputs(tmp_path):
    path, mapping = saved(tmp_path / "b.xml", xml_text()), saved(tmp_path / "ours.toml", mapping_text())
    saved(tmp_path / "a.xml", "<notes/>")
    assert find_calibration(tmp_path, str(mapping)) == path
    assert calibration_files(path, str(mapping)) == [path, mapping]


def test_the_documented_example_works(read):
    page = (Path(__file__).parents[3] / "docs/rig-mappings.md").read_text(encoding="utf-8")
    xml, mapping = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("xml", "toml"))
    front, side = read(mapping, xml).cameras
    assert (front.name, front.lens.fx, front.lens.tangential) == ("CAM01", pytest.approx(6250), (0.0004, -0.0002))
    for camera in front, side:
        (middle, above), depths = camera.project(np.array([[0, 0, 1200.0], [0, 0, 1700]]))
        assert (middle, depths[0]) == (pytest.approx([2262.5, 3001], abs=0.01), pytest.approx(3000))
        assert above[1] < middle[1] - 1000


BAD_MAPPINGS = {
    "not valid TOML": "version = 1\n[pose\n",
    "not a version 1": mapping_text().replace("version = 1", "version = 2"),
    "start it with `version = 1`": mapping_text().replace("version = 1", ""),
    r"no such key as \[pose\] directon: use direction": mapping_text().replace("direction", "directon"),
    "no such key as lense: use lens": mapping_text().replace("[lens]", "[lense]"),
    r"\[lens\] pixel_origin is missing": mapping_text(lens={"pixel_origin": None}),
    "'world-to-camera' or 'camera-to-world'": mapping_text({"direction": "inverse"}),
    "where x, y and z point": mapping_text({"camera_axes": "right-left-up"}),
    "one of position and translation": mapping_text({"translation": "p"}),
    "euler_order and": mapping_text({"rotation_form": "euler-degrees"}),
    "three axes": mapping_text({"rotation_form": "euler-degrees", "euler_order": "xxy"}),
    "not an XPath": mapping_text({"rotation": "r["}),
    "either matrix, or fx": mapping_text(lens={"fx": "f"}),
    "width and height go together": mapping_text(lens={"width": None}),
    "each coefficient once": mapping_text(lens={"distortion_order": "k1 k1"}),
    "choose m, dm": mapping_text(world={"units": "furlongs"}),
    "an axis such as": mapping_text(world={"up": "north"}),
    "twice": mapping_text({"Rotation": "r"}),
}


@pytest.mark.parametrize("message", BAD_MAPPINGS)
def test_a_bad_mapping_is_explained(read, message):
    with pytest.raises(UserError, match=f"ours.toml.*{message}"):
        read(BAD_MAPPINGS[message])


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (mapping_text(cameras={"each": "//camera", "name": "@id"}), "no camera at `//camera`.*root is <rig>"),
        (mapping_text(cameras={"each": "//cam", "name": "@label"}), "line 2, a camera has no name at `@label`"),
        (mapping_text(cameras={"each": "//cam", "name": "@id", "skip_if": "k"}), "0 of 4"),
        (mapping_text({"position": "pos"}), "camera cam1 has no number at `pos`, for position"),
        (mapping_text(lens={"width": "size div 2"}), "no number at `size div 2`"),
        (mapping_text({"position": "d"}), "5 numbers as its position .-0.2 0.1.* instead of 3"),
        (mapping_text({"position": "unknown(p)"}), "cannot be searched"),
        (mapping_text({"rotation": "k"}), "not rigid"),
        (mapping_text({"rotation": ["p", 1], "rotation_form": "quaternion-xyzw"}), "length is not 1"),
        (mapping_text(lens={"model": "'Fisheye'"}), "cam1 the lens model Fisheye"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mapping_that_does_not_fit_its_file_says_where(read, mapping, message):
    with pytest.raises(UserError, match=message):
        read(mapping)


def test_an_unknown_mapping_lists_the_built_in_ones(tmp_path):
    with pytest.raises(UserError, match="choose optitrack, qualisys or a TOML file"):
        read_calibration(saved(tmp_path / "rig.xml", xml_text()), "vicon")
