from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import volucap_gs
from tests.support.avatars import bones_of, tube_avatar, tube_body, views_of, write_tube_avatar
from tests.support.skeletons import standing
from volucap_gs.avatar.expression_fit import ExpressionFit
from volucap_gs.avatar.pose_fit import COARSE, FINE
from volucap_gs.avatar.training import trainer as training
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.poses import refine_poses
from volucap_gs.avatar.training.trainer import AvatarTrainer
from volucap_gs.body.armature import Posture
from volucap_gs.core.choices import Axes, Part
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.skeleton.outputs import write_skeleton
from volucap_gs.train.from_scratch import TrainOptions

JAW = EXPRESSION_NAMES.index("jawOpen")


def jaw(weight):
    return weight * np.eye(len(EXPRESSION_NAMES))[JAW]


def test_another_takes_expressions_move_a_stored_face_and_follow_it_out(cpu, tmp_path):
    path = write_tube_avatar(tmp_path / "a.avatar", cpu, has_face=True)
    motion = {frame: [replace(standing(1), expression=jaw(weight))] for frame, weight in ((1, 0), (2, 1))}
    write_skeleton([tmp_path / "talk.json"], motion, SequenceFacts("talk", 25), Axes.Y_UP, {})
    talking = volucap_gs.animate_avatar(path, tmp_path / "talk.json", fps=50)
    shut, half, wide = (each.splats.means for each in talking)
    assert_allclose((wide - shut).min(0), [0, -0.03, 0], atol=1e-3)
    assert_allclose(half, (shut + wide) / 2, atol=1e-5)
    assert_allclose(wide[shut[:, 1] < 1.4], shut[shut[:, 1] < 1.4], atol=1e-6)
    volucap_gs.export_sequence(talking, tmp_path / "out.vgs")
    assert_allclose(volucap_gs.open_sequence(tmp_path / "out.vgs").poses_at(2)[0].expression, jaw(0.5))
    still = volucap_gs.animate_avatar(path, tmp_path / "talk.json", expression=False)
    assert_allclose(still.at(2).splats.means, shut, atol=1e-6)


def face_views(avatar, posture, cpu):
    return views_of(avatar.posed(*posture), cpu, [-30, 0, 30], 500)


def test_an_expression_is_refined_against_the_pictures(cpu):
    avatar, rough = tube_avatar(cpu, 20000, has_face=True), Posture(bones_of(), jaw(0.2))
    views = face_views(avatar, Posture(bones_of(), jaw(0.6)), cpu)
    refined = ExpressionFit(avatar, avatar.face, cpu).refined(*rough, rough.expression, views, [True, False, False])
    assert refined[JAW] == pytest.approx(0.6, abs=0.15)


def test_refining_does_not_shift_what_counts_as_neutral(cpu, tmp_path):
    avatar, footage = tube_avatar(cpu, 8000, has_face=True), Footage(tmp_path)
    for number in range(2):
        footage.add_frame(
            0, number, Posture(bones_of(), jaw(0)), face_views(avatar, Posture(bones_of(), jaw(0.5)), cpu)
        )
    refine_poses(avatar, [COARSE, FINE], footage, cpu, np.random.default_rng(0))
    assert max(frame.expression[JAW] for frame in footage.frames) < 0.05


def test_a_head_spends_its_splats_above_the_chest_and_resumes_with_its_face(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(
        training, "STAGES", [replace(each, pose_rounds={}, occlusion_rounds=()) for each in training.STAGES]
    )
    posture, trainers = Posture(bones_of(), jaw(0.5)), []
    for name in "ab":
        footage = Footage(tmp_path / name)
        footage.add_frame(0, 1, posture, views_of(tube_avatar(cpu, has_face=True).posed(*posture), cpu, [0, 180]))
        trainers.append(
            AvatarTrainer(tube_body(), footage, TrainOptions(20, 1500, sh_degree=0), cpu, 0, part=Part.HEAD)
        )
    for _ in training.STAGES:
        trainers[0].train_stage([], lambda: None)
    trainers[1].restore(trainers[0].state())
    trained, resumed = (each.model.avatar() for each in trainers)
    assert len(trained.splats.means) > 1400 and trained.splats.means[:, 1].min() > 1.2
    assert not np.allclose(trained.posed(*posture).means, trained.posed(posture.bones).means, atol=0.01)
    assert_allclose(resumed.posed(*posture).means, trained.posed(*posture).means, atol=1e-6)
