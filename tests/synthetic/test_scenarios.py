import numpy as np
import pytest
from scipy.spatial import KDTree

from volucap_gs.geometry.transforms import transform_points
from volucap_gs.synthetic.cast import Cast
from volucap_gs.synthetic.generate import cut_out
from volucap_gs.synthetic.options import FPS, DemoOptions
from volucap_gs.synthetic.rig import truth_cameras
from volucap_gs.synthetic.scenarios import poses_of
from volucap_gs.synthetic.skeleton import LEFT_ARM, LEFT_LEG, RIGHT_ARM, RIGHT_LEG, Bone


def poses(scenario, frames, actor=0):
    return np.array([poses_of(DemoOptions(scenario=scenario), frame)[actor] for frame in frames])


def path_of(poses, bone, point):
    return poses[:, bone, :3, :3] @ point + poses[:, bone, :3, 3]


def headings(poses):
    return np.degrees(np.unwrap(np.arctan2(poses[:, Bone.ROOT, 1, 0], poses[:, Bone.ROOT, 0, 0])))


def drawn_points(surface):
    return surface.positions[np.unique(surface.triangles[:, :3])]


@pytest.fixture(scope="module")
def solo():
    return poses("solo", range(1, 251))


@pytest.fixture(scope="module")
def cast():
    return Cast(DemoOptions())


def test_the_figure_stands_on_the_floor_and_stays_on_the_stage(cast):
    assert cast.at(1).positions[:, 2].max() == pytest.approx(1.75, abs=0.06)
    for frame in (1, 7, 60, 125, 1234, 100_000):
        positions = cast.at(frame).positions
        assert positions[:, 2].min() == pytest.approx(0, abs=0.01)
        assert np.hypot(*positions[:, :2].T).max() < 1


def test_it_turns_right_round_and_never_repeats(solo):
    assert headings(solo)[125] - headings(solo)[0] == pytest.approx(360, abs=10)
    flat = solo.reshape(len(solo), -1)
    assert KDTree(flat).query(flat, 2)[0][:, 1].min() > 0.05


@pytest.mark.parametrize("first", [0, 112, 230])
def test_the_waving_hand_peaks_at_three_metres_a_second(solo, first):
    palm = path_of(solo[first : first + 16], Bone.RIGHT_HAND, RIGHT_ARM.joints[2] - (0, 0, 0.08))
    assert FPS * np.linalg.norm(np.diff(palm, axis=0), axis=1).max() == pytest.approx(3, abs=0.4)


def test_the_other_hand_touches_the_hip_and_leaves_it(cast, solo):
    def gap(frame):
        positions = cast.at(frame).positions
        trunk = transform_points(np.linalg.inv(solo[frame - 1, Bone.ROOT]), positions)
        hem = positions[(np.abs(trunk[:, 2] - 0.98) < 0.05) & (np.hypot(trunk[:, 0], trunk[:, 1]) < 0.174)]
        palm_skin = transform_points(solo[frame - 1, Bone.LEFT_HAND], LEFT_ARM.joints[2] + (0.015, 0, -0.07))
        return np.linalg.norm(hem - palm_skin, axis=1).min()

    assert gap(1) < 0.012
    assert gap(30) > 0.15
    assert gap(63) < 0.012


def test_joints_hold_together_and_one_foot_is_always_planted(solo):
    for limb in (LEFT_ARM, RIGHT_ARM, LEFT_LEG, RIGHT_LEG):
        for upper, lower, joint in ((limb.upper, limb.lower, limb.joints[1]), (limb.lower, limb.tip, limb.joints[2])):
            np.testing.assert_allclose(path_of(solo, upper, joint), path_of(solo, lower, joint), atol=1e-9)
    steps = [
        np.linalg.norm(np.diff(path_of(solo, leg.tip, leg.joints[2]), axis=0), axis=1) for leg in (LEFT_LEG, RIGHT_LEG)
    ]
    assert np.min(steps, 0).max() < 0.001
    assert np.max(steps, 1).min() > 0.02


def test_the_duo_come_close_and_part_in_different_clothes():
    lead, partner = (path_of(poses("duo", [1, 6, 23], actor), Bone.ROOT, np.zeros(3)) for actor in (0, 1))
    np.testing.assert_allclose(np.linalg.norm(lead - partner, axis=1), [0.58, 0.46, 1.06], atol=0.05)
    options = DemoOptions(long_side=200, scenario="duo")
    camera = truth_cameras(options)[0]
    rgba = cut_out(Cast(options).at(1), camera)
    waists = camera.project(np.array([lead[0], partner[0]]) + np.array([0, 0, 1.12]))[0].astype(int)
    lead_colour, partner_colour = (rgba[y - 6 : y + 6, x - 6 : x + 6].mean((0, 1)) for x, y in waists)
    assert lead_colour[0] > lead_colour[1] + 30
    assert partner_colour[1] > partner_colour[0]


def test_the_ball_is_there_in_frames_three_to_five(cast):
    with_ball = Cast(DemoOptions(scenario="prop"))
    body_count = len(drawn_points(cast.at(1)))
    extras = {frame: drawn_points(with_ball.at(frame))[body_count:] for frame in range(1, 8)}
    assert [frame for frame, points in extras.items() if len(points)] == [3, 4, 5]
    np.testing.assert_allclose(np.ptp(extras[3], axis=0), 0.22, atol=0.01)
    assert KDTree(drawn_points(cast.at(3))).query(extras[3])[0].min() > 0.05


def test_the_figure_leaves_and_comes_back_elsewhere():
    options = DemoOptions(long_side=48, scenario="exit")
    cast, camera = Cast(options), truth_cameras(options)[0]
    assert [frame for frame in range(1, 8) if not cut_out(cast.at(frame), camera).any()] == [3, 4]
    before, after = path_of(poses("exit", [2, 5]), Bone.ROOT, np.zeros(3))
    assert np.linalg.norm(after - before) > 0.45


def test_the_spin_is_fifteen_degrees_a_frame():
    np.testing.assert_allclose(np.diff(headings(poses("spin", range(1, 30)))), 15, atol=0.1)
