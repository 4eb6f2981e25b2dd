import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import volucap_gs
from tests.support.avatars import write_tube_avatar
from tests.support.commands import volucap
from tests.support.skeletons import standing
from volucap_gs.avatar.training import trainer
from volucap_gs.core.choices import Axes
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.skeleton.outputs import write_skeleton

WALK = {frame: [standing(1, x=0.5 * frame, degrees=90)] for frame in (1, 2, 3)}


@pytest.fixture(scope="module")
def avatar(cpu, tmp_path_factory):
    return write_tube_avatar(tmp_path_factory.mktemp("avatar") / "actor.avatar", cpu, splats=800, corrections=0.05)


def write_motion(path):
    write_skeleton([path], WALK, SequenceFacts("walk", 30, "10:00:00:00"), Axes.Y_UP, {})
    return path


@pytest.mark.parametrize("suffix", ["json", "bvh", "glb"])
def test_a_motion_file_gives_a_sequence_where_the_motion_was(avatar, tmp_path, suffix):
    motion, out = write_motion(tmp_path / f"walk.{suffix}"), tmp_path / "posed.vgs"
    assert not volucap("avatar", "animate", avatar, "--motion", motion, "--frames", "2-3", "--out", out)[1]
    posed = volucap_gs.open_sequence(out)
    assert (posed.facts.name, list(posed.frames), posed.facts.start_timecode) == ("actor", [2, 3], "10:00:00:01")
    assert posed.fps == pytest.approx(30) and set(posed.at(2).ids) == set(posed.at(3).ids)
    means = posed.at(3).splats.means
    assert np.median(means[:, 0]) == pytest.approx(1.5, abs=0.03) and np.ptp(means[:, 2]) > 1.3
    assert_allclose(posed.poses_at(3)[0].positions, WALK[3][0].positions, atol=2e-3)


def test_an_animated_avatar_is_edited_and_exported_like_any_sequence(avatar, tmp_path):
    animated = volucap_gs.animate_avatar(avatar, write_motion(tmp_path / "walk.json"))
    exported = volucap_gs.export_sequence(animated, tmp_path / "ply", format="ply", hold_in_place=True)
    assert exported.frames == [1, 2, 3]
    assert abs(np.median(volucap_gs.open_sequence(tmp_path / "ply").at(3).splats.means[:, 0])) < 0.1
    assert not volucap("render", avatar, "--size", "64x64", "--device", "cpu", "--out", tmp_path / "a.png")[1]


def test_a_clip_is_sampled_at_another_rate(avatar, tmp_path):
    motion = write_motion(tmp_path / "walk.bvh")
    faster = volucap_gs.animate_avatar(avatar, motion, fps=60)
    assert faster.fps == 60 and faster.frames == [1, 2, 3, 4, 5]
    assert [faster.poses_at(frame)[0].root[0] for frame in (2, 5)] == pytest.approx([0.75, 1.5], abs=1e-3)
    with pytest.raises(volucap_gs.UserError, match="no such setting as steps"):
        volucap_gs.animate_avatar(avatar, motion, steps=5)


def test_what_cannot_work_is_refused_before_any_work(avatar, small_take, tmp_path):
    (taken := tmp_path / "taken.vgs").write_text("mine")
    out, build = tmp_path / "a.avatar", ("avatar", "build", small_take, "--out-root", tmp_path)
    animate = "avatar", "animate", avatar, "--out-root", tmp_path, "--out"
    for expected, command in {
        "end it in .avatar": (*build, "--out", taken),
        "exists: add --overwrite": (*build, "--out", avatar),
        "needs masks": (*build, "--out", out, "--masks", "none"),
        "matches no camera": (*build, "--out", out, "--only-cameras", "CAM99"),
        "one for each take": (*build, "--out", out, "--performer", "1,2"),
        "holds no occlusion mask": (*build, "--out", out, "--occlusion-masks", tmp_path),
        "leaves none": (*build, "--out", out, "--holdout", 99),
        "taken.vgs exists": (*animate, taken, "--motion", small_take),
        "Say what to write": (*animate, tmp_path / "folder", "--motion", small_take),
        "leave them out for a take": (*animate, tmp_path / "a.vgs", "--motion", small_take, "--animation", "run"),
        "--masks is for a take": (*animate, tmp_path / "a.vgs", "--motion", tmp_path / "a.bvh", "--masks", "sam"),
        "given twice": (*build, small_take, "--out", out),
        "gone.bvh": (*animate, tmp_path / "a.vgs", "--motion", tmp_path / "gone.bvh"),
    }.items():
        assert expected in volucap(*command)[1]
    assert list(tmp_path.iterdir()) == [taken]


@pytest.mark.reference
def test_a_build_from_two_takes_and_one_camera_resumes_and_reports(reference, tmp_path, monkeypatch):
    takes, out = [reference / "takes" / name for name in ("REC030", "REC008")], tmp_path / "actor.avatar"
    flags = "--frames", 1, "--only-cameras", "CAM15", "--steps", 40, "--max-splats", 4000, "--device", "cpu"
    command = "avatar", "build", *takes, *flags, "--out-root", tmp_path, "--out", out
    assert not volucap(*command, "--coarse")[1]
    stages, train_stage = [], trainer.AvatarTrainer.train_stage
    monkeypatch.setattr(
        trainer.AvatarTrainer, "train_stage", lambda self, *more: stages.append(self.stage) or train_stage(self, *more)
    )
    result = json.loads(volucap(*command, "--overwrite", "--json")[0])
    assert stages == [1] and not list((tmp_path / "REC030" / "avatar-cache").iterdir())
    assert result["scores"]["pose-dependent"]["held_out_cameras"] > 15 and 0.3 < result["unseen"]["torso"] < 0.7
    assert "What no camera saw" in out.with_suffix(".report.html").read_text(encoding="utf-8")
    trained_on = volucap_gs.open_sequence(out).header.trained_on
    assert [(each.take, each.cameras) for each in trained_on] == [("REC030", ["CAM15"]), ("REC008", ["CAM15"])]


@pytest.mark.reference
def test_a_take_with_nobody_in_it_is_refused(small_take, tmp_path):
    take = shutil.copytree(small_take, tmp_path / "empty")
    for path in take.glob("frames/*/*"):
        shutil.copyfile(take / "cleanplate" / f"{path.parent.name}{path.suffix}", path)
    shutil.rmtree(take / "masks")
    command = "avatar", "build", take, "--frames", 1, "--out-root", tmp_path, "--out", tmp_path / "a.avatar"
    assert "No person was found" in volucap(*command)[1] and not (tmp_path / "a.avatar").exists()
