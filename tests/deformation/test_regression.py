"""The field, fitted to the known motion of a walking trunk and a swinging arm."""

import numpy as np
import pytest

from tests.support.moving_splats import moving_frames
from volucap_gs.deformation.field import Field
from volucap_gs.deformation.regression import RegressionOptions, regress, smoothed
from volucap_gs.deformation.training import MOTION
from volucap_gs.deformation.trajectories import Trajectories
from volucap_gs.deformation.window import Window, pack_window
from volucap_gs.geometry import quaternions
from volucap_gs.scene.box import Box

TRUTH = {frame.number: frame.splats for frame in moving_frames(3000, 9, turnover=0, drift=0)}
TRAINED, CANONICAL, SIZE = [1, 3, 5, 7, 9], TRUTH[5], 0.75
IS_BRIEF = CANONICAL.means[:, 1] < 0.15  # there from frame 5 only


@pytest.fixture(scope="module")
def window(cpu):
    translations = np.stack([TRUTH[n].means - CANONICAL.means for n in TRAINED], 1)
    rotations = np.stack(
        [quaternions.multiply(TRUTH[n].quats_wxyz, CANONICAL.quats_wxyz * [1, -1, -1, -1]) for n in TRAINED]
    )
    rotations = np.swapaxes(rotations * np.sign(rotations[..., :1]), 0, 1)
    trajectories = Trajectories(CANONICAL.means, translations, rotations, ~IS_BRIEF[:, None] | (np.array(TRAINED) >= 5))
    box, rng = Box(CANONICAL.means.min(0), CANONICAL.means.max(0)), np.random.default_rng(0)
    fitted, idle = (Field(box, TRAINED, SIZE, MOTION.finer(0.5), cpu, rng) for _ in range(2))
    regress(fitted, trajectories, TRAINED, SIZE, 800, cpu, rng, lambda weight: None, RegressionOptions())
    return Window.unpacked(pack_window(TRAINED, TRAINED, CANONICAL, fitted.arrays(), idle.arrays()))


def errors(means, frame):
    return np.linalg.norm(means - TRUTH[frame].means, axis=1)[~IS_BRIEF]


@pytest.mark.parametrize("frame", TRAINED)
def test_it_follows_tracked_motion(window, frame):
    splats = window.at(frame)
    assert np.quantile(errors(splats.means, frame), 0.9) < 0.003
    likeness = np.abs((splats.quats_wxyz * TRUTH[frame].quats_wxyz).sum(1)).clip(max=1)
    assert np.median(np.degrees(2 * np.arccos(likeness))) < 2


@pytest.mark.parametrize("frame", [2, 4, 6, 8])
def test_between_frames_it_follows_the_arc_and_not_the_chord(window, frame):
    chord = (TRUTH[frame - 1].means + TRUTH[frame + 1].means) / 2
    ours, straight = (np.quantile(errors(means, frame), 0.9) for means in (window.at(frame).means, chord))
    assert ours < 0.5 * straight


def test_what_is_not_there_yet_is_transparent(window):
    before, after = (window.at(frame).opacity_logits - CANONICAL.opacity_logits for frame in (3, 5))
    assert np.median(before[IS_BRIEF]) < -10
    assert np.median(np.abs(before[~IS_BRIEF])) < 0.2
    # The spline overshoots a step of 12 logits a little. At 0.75, a splat of opacity 0.95 still keeps 0.9.
    assert np.median(np.abs(after[IS_BRIEF])) < 0.75


def test_steadying_removes_noise_and_keeps_a_sudden_stop():
    frames = np.array([1, 2, 3, 5, 6, 7, 8, 9, 10])
    arc, noise = 0.002 * frames[None, :, None] ** 2, np.random.default_rng(0).normal(0, 2e-4, (200, 9, 3))
    assert np.diff(smoothed(arc + noise, frames, 1e-3) - arc, axis=1).std() < 0.7 * np.diff(noise, axis=1).std()
    stop = 0.1 * frames.clip(max=6)[None, :, None]
    assert np.abs(smoothed(stop, frames, 1e-3) - stop).max() < 1.001e-3
