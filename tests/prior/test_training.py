from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.avatars import bones_of, tube_avatar, tube_body, views_of
from tests.support.priors import texel_body, tube_subject, untrained_prior
from tests.support.stand_in import stand_in_gpu
from volucap_gs.avatar.training import trainer as training
from volucap_gs.avatar.training.trainer import AvatarTrainer
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.pipeline.avatars.with_prior import UsedPrior
from volucap_gs.pipeline.priors import checkpoint
from volucap_gs.prior.adaptation import AdaptedPrior
from volucap_gs.prior.network import avatar_from, gather_maps, pictures_of, untrained_weights
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.training import train_prior
from volucap_gs.train.callbacks import Every
from volucap_gs.train.from_scratch import TrainOptions


def test_the_maps_hold_the_colours_that_were_seen_and_where_the_mask_reaches_farther(cpu, tmp_path):
    subject = tube_subject(tmp_path / "a", cpu, thighs=1.5, poses=1, angles=[0], bend=0)
    maps, points = (
        gather_maps(untrained_weights(cpu.device), subject.body, pictures_of(subject.footage)),
        subject.body.positions.numpy(),
    )
    is_trunk, facing = (abs(points[:, 0]) < 0.1) & (abs(points[:, 1] - 1.2) < 0.1), subject.body.normals[:, 2].numpy()
    front, back, confidence = is_trunk & (facing > 0.8), is_trunk & (facing < -0.8), maps.texture[:, 15].numpy()
    assert confidence[front].min() > 0.8 and not confidence[back].max() > 0.01
    columns, rows = (view := subject.footage.view(0, 0)).camera.project(points[front])[0].astype(int).T
    assert np.corrcoef(maps.candidates[front, 0, 1], view.colour[rows, columns, 1])[0, 1] > 0.9
    is_thigh, is_shin = (abs(points[:, 1] - height) < 0.05 for height in (0.7, 0.25))
    excess = 0.02 * maps.geometry[:, 7].numpy()
    assert np.median(excess[is_thigh]) - np.median(excess[is_shin]) == pytest.approx(0.035, abs=0.02)


def test_training_on_one_person_helps_another(cpu, tmp_path):
    known, new = (tube_subject(tmp_path / name, cpu, thighs) for name, thighs in (("a", 1.6), ("b", 1.5)))
    weights = TrainedWeights(untrained_prior().start, 6e-3, cpu)
    views = views_of(tube_avatar(cpu, thighs=1.5).posed(bones := bones_of(0.1, 7)), cpu, [30, 200], 110)

    def score():
        return mean_psnr(avatar_from(weights, new.body, pictures_of(new.footage)[:3]).posed(bones), views, cpu)

    before = score()
    train_prior(weights, [known], range(50), 0, cpu, [])
    assert score() > before + 0.5


def test_it_resumes_to_the_same_weights(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 3)
    subjects = [tube_subject(tmp_path / "a", cpu, poses=1)]

    def trained(folder, *callbacks):
        weights = TrainedWeights(untrained_prior().start, 3e-3, cpu)
        saving = checkpoint.NetworkCheckpoint(tmp_path / folder, [], weights, 5)
        train_prior(weights, subjects, steps := saving.resume(), 0, cpu, [saving, *callbacks])
        return steps, weights.arrays()["head.weight"]

    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained("stopped", Every(4, stop))
    (steps, resumed), (_, unbroken) = trained("stopped"), trained("unbroken")
    assert steps == range(3, 5) and unbroken.any()
    assert_allclose(resumed, unbroken, atol=1e-5)


def test_adaptation_fits_the_pictures(cpu, tmp_path):
    subject = tube_subject(tmp_path / "a", cpu, thighs=1.4, poses=1)
    body, footage = subject.body, subject.footage
    model = AdaptedPrior(untrained_prior().start, body, footage, cpu)
    before = mean_psnr(model.avatar().posed(footage.frames[0].bones), footage.views(0), cpu)
    model.train(np.random.default_rng(0))
    assert mean_psnr(model.avatar().posed(footage.frames[0].bones), footage.views(0), cpu) > before + 0.5


def built(footage, folder, backend, splats=2500):
    prior = UsedPrior(folder, untrained_prior(), "both")
    start = prior.learned_start(footage, False, backend, 0, print)
    trainer = AvatarTrainer(tube_body(), footage, TrainOptions(6, splats, sh_degree=0), backend, 0, learned_start=start)
    for _ in training.STAGES:
        trainer.train_stage([], lambda: None)
    return trainer


@pytest.fixture
def no_rounds(monkeypatch):
    monkeypatch.setattr(
        training, "STAGES", [replace(each, pose_rounds={}, occlusion_rounds=()) for each in training.STAGES]
    )


def test_a_learned_start_keeps_to_the_most_splats(cpu, tmp_path, no_rounds):
    subject = tube_subject(tmp_path / "a", cpu, poses=1)
    avatar = built(subject.footage, tmp_path, cpu, splats=1500).model.avatar()
    assert len(subject.body.grid) > 2500 and 1400 < len(avatar.splats.means) <= 1500
    assert mean_psnr(avatar.posed(subject.footage.frames[0].bones), subject.footage.views(0), cpu) > 17


def test_a_large_budget_leaves_no_holes_where_only_the_prior_has_splats(cpu, tmp_path, no_rounds):
    subject = tube_subject(tmp_path / "a", cpu, poses=1, angles=[0])
    few, many = (built(subject.footage, tmp_path, cpu, splats).model.avatar() for splats in (4000, 40000))
    covers = [views_of(each.posed(bones_of()), cpu, [180], 600)[0].matte.sum() for each in (few, many)]
    assert covers[1] > 0.95 * covers[0]


def test_it_trains_and_starts_a_build_on_the_stand_in_as_on_the_cpu(cpu, tmp_path, monkeypatch, no_rounds):
    def result(backend, subject):
        weights = TrainedWeights(untrained_prior().start, 3e-3, backend)
        train_prior(weights, [replace(subject, body=texel_body(backend))], range(2), 0, backend, [])
        means = built(subject.footage, tmp_path, backend).model.avatar().posed(bones_of()).to_splats().means
        return [*weights.arrays()["head.bias"], *means.mean(0)]

    first, second = (tube_subject(tmp_path / name, cpu, poses=1) for name in "ab")
    expected = result(cpu, first)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        found = result(gpu, second)
    assert_allclose(found, expected, atol=2e-3)
