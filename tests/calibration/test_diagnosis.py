"""On a figure of balls, whose masks are worked out exactly."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.imperfect import roughened
from volucap_gs.calibration.convention_search import find_convention_error
from volucap_gs.calibration.diagnosis import diagnose
from volucap_gs.calibration.epipolar_tangency import silhouette_views
from volucap_gs.calibration.overlay import MASK_COLOUR, SHAPE_COLOUR, overlay
from volucap_gs.calibration.verdict import camera_faults, rig_misfit, rig_warnings
from volucap_gs.geometry.transforms import Similarity, invert_rigid, normalized, rigid
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.synthetic.rig import build_rig

CAMERAS = list(build_rig(DemoOptions(long_side=320, cameras=20)).cameras)
BALLS = np.array(
    [
        [0.05, 0.0, 1.65, 0.12],
        [0.0, 0.0, 1.3, 0.22],
        [0.0, 0.05, 0.95, 0.2],
        [0.45, 0.1, 1.45, 0.08],
        [-0.3, -0.3, 1.0, 0.08],
        [0.1, 0.1, 0.55, 0.12],
        [0.2, 0.15, 0.1, 0.1],
        [-0.2, -0.1, 0.1, 0.1],
    ]
)


def matte_of(camera, balls=BALLS):
    lens = camera.lens
    flat = lens.unproject(np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), -1) + 0.5)
    rays = normalized(np.dstack([flat, np.ones(flat.shape[:2])])) @ camera.rotation
    offsets = balls[:, :3] - camera.centre
    outside = np.arccos(rays @ normalized(offsets).T) - np.arcsin(balls[:, 3] / np.linalg.norm(offsets, axis=1))
    return (255 * np.clip(0.5 - outside.min(-1) * lens.fx, 0, 1)).round().astype(np.uint8)


@pytest.fixture(scope="module")
def mattes():
    return {camera.name: [matte_of(camera)] for camera in CAMERAS}


def faults(cameras, mattes):
    findings = diagnose(silhouette_views(cameras, mattes), mattes).findings
    return {name: finding for name, finding in findings.items() if finding.verdict != "fine"}


def rotated(name, degrees, cameras=CAMERAS):
    rotation = rigid(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.zeros(3))
    return [
        replace(each, cam_from_world=rotation @ each.cam_from_world) if each.name == name else each for each in cameras
    ]


@pytest.mark.parametrize("world", [Similarity(), Similarity(1000, translation=np.array([5e9, -3e7, 4e9]))])
def test_a_true_rig_has_no_faulty_camera_in_any_units(mattes, world):
    cameras = [camera.moved(world) for camera in CAMERAS]
    assert faults(cameras, mattes) == {}
    assert find_convention_error(list(silhouette_views(cameras, mattes).values())) is None


@pytest.mark.parametrize(
    ("name", "degrees"), [("CAM03", (0.5, 0, 0)), ("CAM07", (0, 0.5, 0)), ("CAM12", (0, 0, 1.5)), ("CAM11", (0, 6, 0))]
)
def test_a_rotated_camera_is_named_alone(mattes, name, degrees):
    ((found, finding),) = faults(rotated(name, degrees), mattes).items()
    assert (found, finding.verdict) == (name, "bumped")
    assert finding.degrees == pytest.approx(max(degrees), rel=0.3)


def test_one_of_four_cameras_is_named(mattes):
    assert list(faults(rotated("CAM06", (1, 0, 0), CAMERAS[::5]), mattes)) == ["CAM06"]


def test_swapped_cameras_are_told_whose_images_they_hold(mattes):
    holds = {"CAM01": "CAM02", "CAM02": "CAM01", "CAM07": "CAM15", "CAM15": "CAM10", "CAM10": "CAM07"}
    found = faults(CAMERAS, mattes | {name: mattes[other] for name, other in holds.items()})
    assert {name: finding.fits for name, finding in found.items()} == holds


def test_bad_masks_are_not_taken_for_bumps(mattes):
    zoomed = CAMERAS[4].with_lens(replace(CAMERAS[4].lens, fx=1.1 * CAMERAS[4].lens.fx, fy=1.1 * CAMERAS[4].lens.fy))
    (matte,) = mattes["CAM01"]
    specked = mattes["CAM03"][0].copy()
    specked[5:8, 5:8] = specked[10:30, 100:130] = 255
    changed = {
        "CAM01": [~matte],
        "CAM02": [0 * matte],
        "CAM03": [specked],
        "CAM04": [None],
        "CAM05": [matte_of(zoomed)],
    }
    verdicts = {name: finding.verdict for name, finding in faults(CAMERAS, mattes | changed).items()}
    assert verdicts == {"CAM01": "unchecked", "CAM02": "unchecked", "CAM04": "unchecked", "CAM05": "disagrees"}


def assess(cameras, mattes):
    diagnosis = diagnose(silhouette_views(cameras, mattes), mattes)
    faulty = [name for fault in camera_faults(diagnosis.findings) for name in fault.cameras]
    return rig_misfit(diagnosis, Path("rig.xml")), faulty, " ".join(rig_warnings(diagnosis))


def test_a_second_performer_close_to_some_cameras_is_not_a_fault():
    towards = CAMERAS[0].centre * [0.55, 0.55, 0]
    both = np.vstack([BALLS, BALLS + np.append(towards, 0)])
    assert faults(CAMERAS, {camera.name: [matte_of(camera, both)] for camera in CAMERAS}) == {}


@pytest.mark.parametrize("seed", range(3))
def test_rough_masks_pass_but_do_not_hide_a_wrong_calibration(mattes, seed):
    rng = np.random.default_rng(seed)
    rough = {name: [roughened(matte, int(rng.integers(-1, 3)), rng)] for name, (matte,) in mattes.items()}
    assert assess(CAMERAS, rough)[:2] == (None, [])
    assert assess(rotated("CAM07", (0, 1, 0)), rough)[:2] == (None, ["CAM07"])
    shaken = [rotated(each.name, rng.normal(0, 0.8, 3), [each])[0] for each in CAMERAS]
    assert "another day's" in assess(shaken, rough)[0]


def test_masks_that_are_rough_all_round_get_one_sentence(mattes):
    rng = np.random.default_rng(0)
    rough = {name: [roughened(matte, 2 * (name[-1] in "2468") - 1, rng)] for name, (matte,) in mattes.items()}
    assert re.fullmatch(r"The calibration fits, but the masks are rough: [^.]*\.", assess(CAMERAS, rough)[2])


def test_one_dilated_mask_is_rough_and_its_camera_is_kept(mattes):
    fat = mattes | {"CAM09": [cv2.dilate(mattes["CAM09"][0], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))]}
    assert assess(CAMERAS, fat) == (
        None,
        [],
        "Used, with masks that are too large, too small or wrong in places: CAM09.",
    )


def test_a_rotation_that_training_corrects_is_only_a_note(mattes):
    misfit, faulty, notes = assess(rotated("CAM03", (0, 0.2, 0)), mattes)
    assert (misfit, faulty, notes[:28]) == (None, [], "CAM03 has rotated by about 0")


def test_bumped_cameras_share_one_sentence_until_they_are_too_many(mattes):
    cameras, names = CAMERAS, ["CAM02", "CAM05", "CAM09", "CAM12", "CAM16", "CAM19"]
    for count, name in enumerate(names, 1):
        cameras = rotated(name, (1.5, (-1) ** count, 0), cameras)
        if count == 3:
            (fault,) = camera_faults(faults(cameras, mattes))
            assert str(fault).startswith("CAM02, CAM05, CAM09 have rotated by about 1.")
    assert assess(cameras, mattes)[0].startswith("6 of the 20 cameras do not fit")


def posed(change):
    return lambda camera: replace(camera, cam_from_world=change(camera))


OPENGL = np.diag([1.0, -1, -1, 1])
CONVENTION_ERRORS = {
    "^every pose is inverted$": posed(lambda each: invert_rigid(each.cam_from_world)),
    "inverted, and .*OpenGL": posed(lambda each: invert_rigid(OPENGL @ each.cam_from_world)),
    "^every rotation is transposed$": posed(lambda each: rigid(each.rotation.T, -each.rotation.T @ each.centre)),
    "translation is the camera's position$": posed(lambda each: rigid(each.rotation, each.centre)),
    r"multiply them by (9\d\.|10\d)": lambda each: each.with_lens(
        replace(each.lens, fx=each.lens.fx / 100, fy=each.lens.fy / 100)
    ),
    "2 times as large": lambda each: each.with_lens(replace(each.lens.resized(480, 640), width=240, height=320)),
    "off by one": lambda each: replace(CAMERAS[CAMERAS.index(each) - 1], name=each.name),
}


@pytest.mark.parametrize("words", CONVENTION_ERRORS)
def test_the_convention_error_that_makes_a_rig_fit_is_found(mattes, words):
    views = list(silhouette_views(list(map(CONVENTION_ERRORS[words], CAMERAS)), mattes).values())
    found = find_convention_error(views)
    assert re.search(words, found.text)
    for fixed, true in zip(found.cameras, CAMERAS, strict=True):
        assert fixed.project(BALLS[:, :3])[0] == pytest.approx(true.project(BALLS[:, :3])[0], abs=4)


def test_a_small_rig_that_nearly_fits_is_not_given_a_convention_error(mattes):
    cameras = [each.with_lens(replace(each.lens, radial=tuple(-term for term in each.lens.radial))) for each in CAMERAS]
    assert (
        "distortion has the wrong sign" in find_convention_error(list(silhouette_views(cameras, mattes).values())).text
    )
    assert find_convention_error(list(silhouette_views(cameras[::5], mattes).values())) is None


def test_a_swap_in_a_small_rig_is_found_as_a_convention_error(mattes):
    swapped = mattes | {"CAM01": mattes["CAM06"], "CAM06": mattes["CAM01"]}
    assert (
        find_convention_error(list(silhouette_views(CAMERAS[::5], swapped).values())).text
        == "CAM01 and CAM06 are swapped"
    )


def test_the_overlay_shows_a_rotated_cameras_mask_beside_the_shape(mattes):
    cameras = rotated("CAM01", (0, 3, 0))
    shape = diagnose(silhouette_views(cameras, mattes), mattes).consensus.surface(0)
    drawn = overlay(np.zeros((320, 240, 3), np.uint8), mattes["CAM01"][0], cameras[0], shape, None)
    mask_left, shape_left = (np.nonzero((drawn == each).all(-1))[1].min() for each in (MASK_COLOUR, SHAPE_COLOUR))
    assert shape_left - mask_left == pytest.approx(np.radians(3) * cameras[0].lens.fx, abs=3)
