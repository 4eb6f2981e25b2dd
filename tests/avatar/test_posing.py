from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.support.avatars import bones_of, tube_avatar, tube_body, views_of
from tests.support.skeletons import standing
from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.likeness import has_same_look, has_same_proportions
from volucap_gs.avatar.pose_fit import PoseFit
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.shading import shading_features
from volucap_gs.body.armature import Posture, transformed
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.humanoid import INDEX, NAMES


@pytest.fixture(scope="module")
def avatar(cpu):
    return tube_avatar(cpu)


def covariances(splats):
    axes = Rotation.from_quat(splats.quats_wxyz, scalar_first=True).as_matrix() * np.exp(splats.log_scales)[:, None]
    return axes @ axes.mT


def test_a_bent_elbow_carries_the_forearm_and_nothing_else(avatar):
    quats, elbow = standing(1).quats_wxyz, avatar.armature.joints[INDEX["left_elbow"]]
    quats[INDEX["left_elbow"]] = (turn := Rotation.from_euler("y", -100, True)).as_quat(scalar_first=True)
    before = avatar.splats.to_splats()
    after = avatar.posed(avatar.armature.bones(replace(standing(1), quats_wxyz=quats))).to_splats()
    is_moved, is_still = before.means[:, 0] > elbow[0] + 0.05, before.means[:, 0] < elbow[0] - 0.05
    expected = before.rows(is_moved).moved(Similarity(1, turn.as_matrix(), elbow - turn.apply(elbow)))
    assert_allclose(after.means[is_moved], expected.means, atol=1e-3)
    assert_allclose(covariances(after.rows(is_moved)), covariances(expected), atol=2e-6)
    assert_allclose(after.means[is_still], before.means[is_still], atol=1e-3)


def test_a_pose_survives_becoming_bones(avatar):
    pose = standing(1, x=0.4, degrees=170, bend=0.5)
    assert_allclose(
        transformed(bones := avatar.armature.bones(pose), avatar.armature.joints), pose.positions, atol=1e-9
    )
    assert_allclose(avatar.armature.pose(bones).positions, pose.positions, atol=1e-9)


def test_corrections_start_as_no_change_and_their_shapes_turn_with_the_body(avatar, cpu):
    bones, trained = bones_of(0.3), tube_avatar(cpu, corrections=0.5)
    for coarse, full in zip(avatar.posed(bones), tube_avatar(cpu, corrections=0).posed(bones), strict=True):
        assert_allclose(full, coarse, atol=1e-5)
    front, back = (trained.posed(bones_of(0.3, degrees=each)).means for each in (0, 180))
    assert (front - avatar.posed(bones).means).norm(dim=1).mean() > 0.002
    assert_allclose(back * torch.tensor([-1, 1, -1]), front, atol=1e-4)


def test_a_strange_pose_is_clipped_to_two_deviations_of_the_training_poses():
    def elbow_at(degrees, axis="y"):
        rotations = np.tile(np.eye(3), (len(NAMES), 1, 1))
        rotations[[0, INDEX["left_elbow"]]] = Rotation.from_euler(axis, degrees, True).as_matrix()
        return rotations

    space = PoseSpace.of(np.array([elbow_at(each) for each in np.linspace(-20, 20, 9)]))
    inside, beyond, far = (space.features(elbow_at(each)) for each in (13, 40, 90))
    assert abs(inside[INDEX["left_elbow"], 0]) == pytest.approx(1, abs=0.05)
    assert abs(far[INDEX["left_elbow"], 0]) == pytest.approx(2)
    assert_allclose(far, beyond, atol=1e-6)
    assert not far[0].any() and abs(space.features(elbow_at(90, "x"))).max() < 0.5


def test_a_point_that_faces_a_limb_is_more_occluded_than_one_that_faces_away():
    beside_thigh = torch.tensor([[0.25, 0.7, 0.0]] * 2)
    towards, away = shading_features(beside_thigh, torch.tensor([[-1.0, 0, 0], [1.0, 0, 0]]), standing(1))
    assert towards[3] > 1 > 10 * away[3] and towards[4] < -0.5


def test_the_interpolation_has_the_gradient_of_a_dense_product():
    rng = torch.Generator().manual_seed(0)
    binding = Binding(torch.randint(9, (30, 3), generator=rng), torch.rand(30, 3, generator=rng))
    values, probe = torch.rand(11, 4, generator=rng).requires_grad_(), torch.rand(30, 4, generator=rng)
    dense = torch.zeros(30, 11).scatter_add_(1, binding.nodes, binding.weights)
    assert_allclose(torch.autograd.grad(binding.interpolate(values), values, probe)[0], dense.T @ probe, atol=1e-5)


def test_a_pose_that_is_centimetres_off_is_fitted_to_millimetres(avatar, cpu):
    truth, rng = standing(1, bend=0.15), np.random.default_rng(1)
    noise = Rotation.from_rotvec(rng.normal(0, 0.045, (len(NAMES), 3)))
    quats = (Rotation.from_quat(truth.quats_wxyz, scalar_first=True) * noise).as_quat(scalar_first=True)
    rough, true_splats = avatar.armature.bones(replace(truth, quats_wxyz=quats)), avatar.posed(bones_of(0.15))
    fitted = PoseFit(avatar, cpu).from_skeleton(Posture(rough), views_of(true_splats, cpu)).bones
    before, after = ((avatar.posed(each).means - true_splats.means).norm(dim=1).mean() for each in (rough, fitted))
    assert before > 0.02 and after < 0.003


def test_another_outfit_or_build_is_told_from_the_avatars_own(avatar, cpu):
    splats, rest = avatar.posed(bones_of()), tube_body().armature.rest
    assert has_same_look(splats, views_of(splats, cpu, [0, 90]), cpu)
    assert not has_same_look(splats, views_of(splats._replace(sh_dc=splats.sh_dc.flip(2)), cpu, [0, 90]), cpu)
    assert has_same_proportions(rest, 1.01 * rest) and not has_same_proportions(rest, 1.1 * rest)
