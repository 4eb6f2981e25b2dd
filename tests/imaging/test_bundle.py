"""The joint solve, on the normal equations that cameras with known errors would give."""

import numpy as np
import pytest

from volucap_gs.imaging import bundle
from volucap_gs.imaging.correction import Correction

PATCHES = 60


@pytest.fixture(scope="module")
def solve(small_frame):
    views, rng = small_frame.views, np.random.default_rng(0)
    patches = np.arange(PATCHES).repeat(10)
    points = rng.permutation(small_frame.points.positions)[patches].astype(float)

    def solved(rotations, bend=lambda points: 0, noise=0.02):
        """The splats lie `bend` away from the truth, and each pixel's offset is off by `noise` pixels."""
        grams, believed = [], points + bend(points)
        for view, rotation in zip(views, rotations, strict=True):
            true_camera = Correction(np.ones(3), rotation).applied(view).camera
            offsets = true_camera.project(points)[0] - view.camera.project(believed)[0]
            gradients = rng.normal(size=(len(points), 3, 2))
            errors = (gradients @ rng.normal(offsets, noise)[..., None])[..., 0]
            grams.append(bundle.normal_equations(view.camera, believed, gradients, errors, patches, PATCHES))
        return bundle.joint_rotations(np.array(grams), np.zeros_like(rotations)), bundle.independent_rotations(
            np.array(grams)
        )

    return solved


@pytest.fixture
def no_rotations(small_frame):
    return np.zeros((len(small_frame.views), 3))


def test_rotations_are_found_although_the_splats_have_bent(solve, no_rotations):
    rotations = np.random.default_rng(1).normal(no_rotations, 3e-3)
    joint, lone = solve(rotations, lambda points: 0.008 * np.sin(points[:, [1, 1, 1]]))
    assert (joint - rotations)[:, :2].std() < 0.35 * rotations.std()
    assert (joint - rotations).std() < (lone - rotations).std()


def test_a_correct_rig_does_not_follow_splats_that_have_drifted(solve, no_rotations):
    joint, lone = solve(no_rotations, lambda points: np.array([0.004, 0.002, 0]))
    assert np.abs(joint).max() < 0.05 * np.abs(lone).max()


def test_one_knocked_camera_gets_the_whole_correction(solve, no_rotations):
    no_rotations[3] = 0.005, -0.004, 0
    joint, _ = solve(no_rotations)
    assert joint == pytest.approx(no_rotations, abs=2e-4)


def test_with_no_data_the_rotations_stay():
    rotations = np.full((4, 3), 1e-3)
    assert (bundle.joint_rotations(np.zeros((4, 5, bundle.COLUMNS, bundle.COLUMNS)), rotations) == rotations).all()
