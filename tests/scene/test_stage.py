from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity, invert_rigid, look_at, rigid
from volucap_gs.io.rigs.metashape import read_metashape
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.holdout import choose_holdout, stereo_groups
from volucap_gs.scene.stage import (
    StageHints,
    find_focus,
    find_stage,
    find_up,
    hints_for,
    likely_convention_error,
    parse_up,
)
from volucap_gs.synthetic.generate import DemoOptions, build_rig

CAMERAS = build_rig(DemoOptions()).cameras
UP = np.array([0.0, 0.0, 1.0])
ROTATION = Rotation.from_rotvec([0.7, 0.2, -2.0]).as_matrix()


def stage_of(cameras, **hints):
    return find_stage(cameras, find_focus(cameras), StageHints(**hints))


def rolled(camera, degrees):
    roll = rigid(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), np.zeros(3))
    return replace(camera, cam_from_world=roll @ camera.cam_from_world)


def degrees_between(a, b):
    return np.degrees(np.arccos(np.clip(a @ b, -1, 1)))


@pytest.mark.parametrize(
    ("axes", "head"), [(Axes.Y_DOWN, (0, -1.7, 0)), (Axes.Y_UP, (0, 1.7, 0)), (Axes.Z_UP, (0, 0, 1.7))]
)
def test_a_levelled_calibration_keeps_its_floor_and_stands_upright(axes, head):
    stage = stage_of(CAMERAS)
    export = stage.export_from_stage(axes) @ stage.from_calibration
    assert export.apply(1.7 * UP) == pytest.approx(head, abs=0.1)
    assert np.linalg.det(export.rotation) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1, 100, 1000])
def test_any_world_comes_out_upright_and_in_metres(scale):
    world = Similarity(scale, ROTATION, np.array([5e6, -3e4, 4e6]))
    stage = stage_of([camera.moved(world) for camera in CAMERAS])
    from_metres = stage.from_calibration @ world
    assert from_metres.scale == pytest.approx(1)
    assert degrees_between(from_metres.rotation @ UP, np.array([0, 1, 0])) < 3
    assert np.linalg.norm(stage.focus) < 2


def test_up_is_found_when_cameras_are_rolled_both_ways():
    cameras = [rolled(camera, 90 if index % 2 else -90) for index, camera in enumerate(CAMERAS)]
    assert (
        degrees_between(find_up([camera.moved(Similarity(rotation=ROTATION)) for camera in cameras]), ROTATION @ UP) < 3
    )


def test_exif_tells_which_end_is_up():
    upside_down = [replace(rolled(camera, 180), exif_orientation=3) for camera in CAMERAS]
    assert degrees_between(find_up(upside_down), UP) < 3


@pytest.mark.parametrize(
    ("text", "up"),
    [
        ("x", (1, 0, 0)),
        (" +Z", (0, 0, 1)),
        ("\N{EN DASH}y", (0, -1, 0)),
        ("0,3,4", (0, 0.6, 0.8)),
        ("(0 -3 4)", (0, -0.6, 0.8)),
    ],
)
def test_up_as_people_type_it(text, up):
    assert parse_up(text) == pytest.approx(up)


@pytest.mark.parametrize("text", ["", "w", "xy", "0,0,0", "1,0", "nan,0,1", "0,5 0,5 0,7"])
def test_what_is_no_direction_is_refused(text):
    with pytest.raises(UserError, match="not a direction"):
        parse_up(text)


def test_given_up_scale_and_floor_are_obeyed():
    from_metres = Similarity(1 / 0.0254, ROTATION, np.array([40.0, -7, 300]))
    up = ROTATION @ UP
    hints = {"up": ",".join(map(str, up)), "metres_per_unit": 0.0254, "floor": from_metres.translation @ up}
    stage = stage_of([camera.moved(from_metres) for camera in CAMERAS], **hints)
    assert (stage.from_calibration @ from_metres).apply([0 * UP, 1.7 * UP])[:, 1] == pytest.approx([0, 1.7])
    assert stage.has_floor


def test_a_zero_at_the_subjects_middle_is_no_floor():
    stage = stage_of([camera.moved(Similarity(translation=-0.9 * UP)) for camera in CAMERAS])
    assert not stage.has_floor
    assert stage.focus == pytest.approx([0, 0, 0])


def test_an_impossible_unit_is_refused_with_the_likely_one():
    with pytest.raises(UserError, match=r"--metres-per-unit.*\(0.001 gives 3"):
        stage_of([camera.moved(Similarity(scale=1000)) for camera in CAMERAS], metres_per_unit=1)


def test_options_override_the_calibration():
    rig = Rig(CAMERAS, metres_per_unit=0.001, up="y", floor=5)
    assert hints_for(rig, StageHints()) == StageHints("y", 0.001, 5)
    assert hints_for(rig, StageHints(metres_per_unit=0.01, floor=0)) == StageHints("y", 0.01, 0)
    assert hints_for(rig, StageHints(up="z")) == StageHints("z", 0.001, None)


def test_one_camera_far_off_moves_nothing():
    stray = replace(CAMERAS[0], cam_from_world=look_at(np.array([900.0, 40, 30]), np.array([0.0, 300, 0]), UP))
    assert find_focus([*CAMERAS, stray]) == pytest.approx(find_focus(CAMERAS), abs=0.02)
    assert stage_of([*CAMERAS, stray]).radius == pytest.approx(stage_of(CAMERAS).radius, rel=0.02)


@pytest.mark.parametrize(("error", "word"), [(invert_rigid, "inverted"), (np.diag([1, -1, -1, 1]).__matmul__, "-z")])
def test_a_wrong_convention_is_named(error, word):
    cameras = [replace(camera, cam_from_world=error(camera.cam_from_world)) for camera in CAMERAS]
    assert likely_convention_error(CAMERAS) is None
    assert word in likely_convention_error(cameras)


@pytest.mark.parametrize(("asked", "given"), [(0, 0), (1, 2), (4, 4), (5, 6)])
def test_holdout_takes_whole_pairs(asked, given):
    numbers = [int(name[3:]) for name in choose_holdout(CAMERAS, find_focus(CAMERAS), asked)]
    assert len(numbers) == given
    assert numbers[1::2] == [number + 1 for number in numbers[::2] if number % 2]


def test_an_even_ring_has_no_pairs():
    eyes = [np.array([3 * np.cos(angle), 3 * np.sin(angle), 0]) for angle in np.arange(30) * np.pi / 15]
    ring = [replace(CAMERAS[0], cam_from_world=look_at(eye, np.zeros(3), UP)) for eye in eyes]
    assert len(stereo_groups(ring, np.zeros(3))) == 30


@pytest.mark.reference
@pytest.mark.parametrize("take", ["REC008", "REC014"])
def test_reference_rigs_are_21_upright_pairs(reference, take):
    cameras = read_metashape(reference / "takes" / take / "calibration.xml").cameras
    assert stereo_groups(cameras, find_focus(cameras)) == [[first, first + 1] for first in range(0, 42, 2)]
    assert stage_of(cameras).from_calibration.rotation @ UP == pytest.approx([0, 1, 0])


@pytest.mark.reference
def test_a_real_rig_meets_where_it_should(reference):
    cameras = read_metashape(reference / "calibrations/metashape/studio47.xml").cameras
    assert find_focus(cameras) == pytest.approx([0.1915, -0.33, -2.5602], abs=0.15)
