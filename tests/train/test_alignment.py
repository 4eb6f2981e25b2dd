from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from volucap_gs.imaging.correction import Correction
from volucap_gs.train.alignment import _world_drift
from volucap_gs.train.strategy import WithChores


@pytest.mark.parametrize("reach", [0.4, 5.0], ids=["a person", "a whole studio"])
def test_little_of_random_turns_is_taken_for_a_move_of_the_world(small_frame, reach):
    rng, cameras = np.random.default_rng(0), [view.camera for view in small_frame.views]
    turns, points = rng.normal(0, 1e-3, (len(cameras), 3)), rng.uniform(-reach, reach, (200, 3)) + np.array([0, 1, 0])
    assert _world_drift(cameras, turns, points).std() < 0.5 * turns.std()


def test_turns_that_all_follow_one_shift_of_the_subject_are_drift(small_frame):
    cameras, points = [view.camera for view in small_frame.views], small_frame.points.positions[::25]
    looks = np.array([camera.rotation @ (points.mean(0) - camera.centre) for camera in cameras])
    shifts = np.array([camera.rotation @ (0.004, 0.002, 0) for camera in cameras])
    turns = np.cross(looks, shifts) / np.square(looks).sum(1, keepdims=True)
    assert (turns - _world_drift(cameras, turns, points))[:, :2].std() < 0.1 * turns.std()


def test_a_gain_leaves_burnt_out_pixels_white(small_frame):
    view = replace(small_frame.views[0], colour=np.array([[[255] * 3, [110] * 3]], np.uint8))
    corrected = Correction(np.array([1.1, 1, 1]), np.zeros(3)).applied(view)
    assert corrected.colour.tolist() == [[[255, 255, 255], [100, 110, 110]]]


def test_a_chore_sees_the_splats_before_the_strategy_resets_them():
    order = []
    strategy = SimpleNamespace(after_step=lambda *arguments: order.append("strategy"))
    WithChores(strategy, [(7, lambda: order.append("chore")), (8, order.clear)]).after_step(7, [], 1)
    assert order == ["chore", "strategy"]
