from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.support.avatars import bones_of, footage_of, tube_avatar, tube_body, views_of
from tests.support.stand_in import stand_in_gpu
from volucap_gs.avatar.pose_fit import COARSE
from volucap_gs.avatar.training import trainer as training
from volucap_gs.avatar.training.sampler import DetailSampler
from volucap_gs.avatar.training.trainer import AvatarTrainer
from volucap_gs.body.armature import transformed
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.train.from_scratch import TrainOptions
from volucap_gs.train.view_sampler import ShuffledViews

POSES = [bones_of(0.1, seed, degrees=120 * seed) for seed in range(3)]
VIEWS = {"angles": range(0, 360, 90), "side": 110}


class LitFromOneSide:
    def __init__(self, cpu):
        self.avatar = tube_avatar(cpu)

    def posed(self, bones):
        splats, body = self.avatar.posed(bones), tube_body()
        normals = np.einsum("nab,nb->na", bones[body.weights.argmax(1), :, :3], body.normals)
        light = self.avatar.binding.interpolate(torch.tensor(0.8 + 0.3 * normals[:, :1], dtype=torch.float32))
        return splats._replace(sh_dc=(splats.sh_dc + 1.77) * light[:, None] - 1.77)


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    stages = [replace(each, pose_rounds={0.3: (COARSE,)}, occlusion_rounds=(0.6,)) for each in training.STAGES]
    monkeypatch.setattr(training, "STAGES", stages)


def trainer_for(footage, backend, steps):
    return AvatarTrainer(tube_body(), footage, TrainOptions(steps, 2500, sh_degree=0), backend, 0)


def test_each_stage_improves_a_pose_that_was_not_trained_on(cpu, tmp_path):
    truth, new = LitFromOneSide(cpu), bones_of(0.1, 5, degrees=60)
    trainer = trainer_for(footage_of(truth, POSES, tmp_path, cpu, **VIEWS), cpu, 200)
    views, scores = views_of(truth.posed(new), cpu, [20, 200], 110), []
    for _ in training.STAGES:
        scores.append(mean_psnr(trainer.model.avatar().posed(new), views, cpu))
        trainer.train_stage([], lambda: None)
    avatar = trainer.model.avatar()
    start, coarse, full = *scores, mean_psnr(avatar.posed(new), views, cpu)
    assert coarse > start + 0.5 and full > coarse + 1
    assert 0 < (avatar.nodes.weights.detach().sum(1) - avatar.nodes.weights.detach().amax(1)).max() < 0.3


def test_a_checkpoint_resumes_to_the_same_avatar_and_the_unseen_side_stays(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 12)
    truth, states = tube_avatar(cpu), []
    unbroken, resumed = (
        trainer_for(footage_of(truth, [bones_of()], tmp_path / name, cpu, angles=[0], side=110), cpu, 20)
        for name in "ab"
    )
    first = unbroken.model.avatar().splats.to_splats()
    for _ in training.STAGES:
        unbroken.train_stage([], lambda: states.append(unbroken.state()))
    resumed.restore(states[0])
    assert (resumed.stage, resumed.step) == (1, 12)
    resumed.train_stage([], lambda: None)
    one, other = (each.model.avatar().posed(POSES[1]).to_splats() for each in (unbroken, resumed))
    assert_allclose(other.means, one.means, atol=1e-6)
    assert_allclose(other.sh, one.sh, atol=1e-5)
    behind, last = first.means[first.means[:, 2] < -0.1], unbroken.model.avatar().splats.to_splats().means
    assert len(behind) > 30 and {*map(tuple, behind)} <= {*map(tuple, last)}


def test_it_trains_and_poses_on_the_stand_in_as_on_the_cpu(cpu, tmp_path, monkeypatch):
    def trained(backend, footage):
        trainer = trainer_for(footage, backend, 6)
        for _ in training.STAGES:
            trainer.train_stage([], lambda: None)
        trainer.restore(trainer.state())
        return trainer.model.avatar().posed(POSES[2]).to_splats().means

    first, second = (footage_of(tube_avatar(cpu), POSES[:1], tmp_path / name, cpu, **VIEWS) for name in "ab")
    expected = trained(cpu, first)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        found = trained(gpu, second)
    assert_allclose(found.mean(0), expected.mean(0), atol=1e-3)


def test_every_fourth_view_is_a_crop_of_the_head_or_a_hand(cpu, tmp_path):
    footage, armature = footage_of(tube_avatar(cpu), POSES[:1], tmp_path, cpu, angles=[0]), tube_body().armature
    whole = ShuffledViews(footage.views(0), TargetCache(cpu), np.random.default_rng(0))
    sampler, joints = DetailSampler(whole, armature, footage.frames), transformed(POSES[0], armature.joints)
    targets = [sampler.next(1) for _ in range(8)]
    assert [each.pixels.shape[1] < 30 for each in targets] == [False, False, False, True] * 2
    for crop, name in (targets[3], "head"), (targets[7], "left_middle_1"):
        (pixel,), _ = crop.camera.host.project(joints[[INDEX[name]]])
        assert_allclose(pixel, np.array(crop.pixels.shape[:0:-1]) / 2, atol=1.5)
        assert crop.pixels[3, int(pixel[1]), int(pixel[0])] > 200
