"""The joint solve, on the evidence that cameras with known errors would give."""

import numpy as np
import pytest

from volucap_gs.imaging import bundle
from volucap_gs.imaging.correction import Correction

PATCHES = 60


@pytest.fixture(scope="module")
def solve(small_frame):
    views, rng = small_frame.views, np.random.default_rng(0)
    patches = np.arange(PATCHES).repeat(10)
    places = rng.permutation(small_frame.points.positions)[patches].astype(float)

    def solved(turns, bend=lambda places: 0, noise=0.02):
        """The splats lie `bend` away from the truth, and each pixel's offset is off by `noise` pixels."""
        grams, believed = [], places + bend(places)
        for view, turn in zip(views, turns, strict=True):
            true_camera = Correction(np.ones(3), turn).applied(view).camera
            offsets = true_camera.project(places)[0] - view.camera.project(believed)[0]
            slopes = rng.normal(size=(len(places), 3, 2))
            errors = (slopes @ rng.normal(offsets, noise)[..., None])[..., 0]
            grams.append(bundle.evidence(view.camera, believed, slopes, errors, patches, PATCHES))
        return bundle.joint_turns(np.array(grams), np.zeros_like(turns)), bundle.lone_turns(np.array(grams))

    return solved


@pytest.fixture
def no_turns(small_frame):
    return np.zeros((len(small_frame.views), 3))


def test_turns_are_found_although_the_splats_have_bent(solve, no_turns):
    turns = np.random.default_rng(1).normal(no_turns, 3e-3)
    joint, lone = solve(turns, lambda places: 0.008 * np.sin(places[:, [1, 1, 1]]))
    assert (joint - turns)[:, :2].std() < 0.35 * turns.std()
    assert (joint - turns).std() < (lone - turns).std()


def test_a_sound_rig_does_not_follow_splats_that_have_drifted(solve, no_turns):
    joint, lone = solve(no_turns, lambda places: np.array([0.004, 0.002, 0]))
    assert np.abs(joint).max() < 0.05 * np.abs(lone).max()


def test_one_knocked_camera_takes_all_the_blame(solve, no_turns):
    no_turns[3] = 0.005, -0.004, 0
    joint, _ = solve(no_turns)
    assert joint == pytest.approx(no_turns, abs=2e-4)


def test_with_no_evidence_the_turns_stay():
    turns = np.full((4, 3), 1e-3)
    assert (bundle.joint_turns(np.zeros((4, 5, bundle.COLUMNS, bundle.COLUMNS)), turns) == turns).all()
