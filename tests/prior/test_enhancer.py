from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.avatars import bones_of, footage_of, tube_avatar, tube_body, views_of
from tests.support.priors import untrained_prior
from tests.support.skeletons import standing
from volucap_gs.avatar.training.mixed_footage import MixedFootage
from volucap_gs.metrics.scoring import view_psnr
from volucap_gs.prior.enhancer import training
from volucap_gs.prior.enhancer.network import Enhancer
from volucap_gs.prior.enhancer.new_views import enhanced_footage
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.unet import on_device
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.train.view_cache import ViewCache


@pytest.fixture
def enhancer(cpu):
    prior = untrained_prior()
    return Enhancer(TrainedWeights(prior.enhancer, 1e-2, cpu), on_device(prior.backbone, cpu.device))


def test_it_starts_as_no_change_and_learns_to_undo_a_fault(cpu, tmp_path, enhancer, monkeypatch):
    monkeypatch.setattr(training, "_SIDE", 64)
    *known, new = views_of(tube_avatar(cpu).posed(bones_of(0.1)), cpu, [0, 60, 170, 200], 110)
    triplets, faded = ViewCache(tmp_path), replace(new, colour=new.colour // 2)
    for index, view in enumerate(known):
        triplets.add(index, [replace(view, colour=view.colour // 2), known[0], view])
    assert view_psnr(enhancer.enhanced(faded, known[0]), faded) > 45
    training.train_enhancer(enhancer.weights, enhancer.backbone, triplets, len(known), range(40), 0, [])
    assert view_psnr(enhancer.enhanced(faded, known[0]), new) > view_psnr(faded, new) + 2


def test_enhanced_views_keep_the_avatars_own_face(cpu, tmp_path, enhancer):
    enhancer.weights["head.bias"].data[0] = 2  # it makes everything red
    real = footage_of(avatar := tube_avatar(cpu, 1500), [bones_of()], tmp_path / "real", cpu, angles=[0])
    made = enhanced_footage(avatar, real, enhancer, 60, tmp_path / "made", cpu, np.random.default_rng(0))
    view, joints = made.view(0, 0), standing(1).positions[[INDEX["head"], INDEX["chest"]]]
    columns, rows = view.camera.project(joints + np.array([0, 0.02, 0.05]))[0].astype(int).T
    assert_allclose(view.colour[rows, columns, 0] / 255, [0.15, 0.65], atol=0.1)


def test_enhanced_views_go_round_the_avatar_and_are_mixed_with_real_ones(cpu, tmp_path, enhancer):
    avatar = tube_avatar(cpu, 1500)
    real = footage_of(avatar, [bones_of(0.2, seed, x=seed) for seed in range(2)], tmp_path / "real", cpu, angles=[0])
    made = enhanced_footage(avatar, real, enhancer, 40, tmp_path / "made", cpu, np.random.default_rng(0))
    cameras = [(view.camera, frame) for frame in made.frames for view in frame.small]
    pelvises = np.array([tube_body().armature.pose(frame.bones).positions[INDEX["pelvis"]] for _, frame in cameras])
    sides = np.sign([camera.centre for camera, _ in cameras] - pelvises)
    assert len({*map(tuple, sides)}) == 8
    assert_allclose(
        [camera.pixels_a_metre_at(at) for (camera, _), at in zip(cameras, pelvises, strict=True)], 40, rtol=0.1
    )
    both = MixedFootage(real, made)
    places = list(islice(both.order(2, np.random.default_rng(0)), 12))
    assert [frame < 2 for frame, _ in places] == [True, True, False, False, False, False] * 2
    assert both.view(*places[0]).camera.name == "CAM0" and not both.view(*places[2]).camera.name
