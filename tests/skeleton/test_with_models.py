"""These download the models."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from tests.support.commands import volucap
from tests.support.masks import edit, read_mask, without_outstretched_arm
from tests.support.skeletons import limb_joints, mean_error, true_limb_joints
from volucap_gs.body.joint_limits import HIGH, LOW, USUAL
from volucap_gs.body.kinematics import PARAMETERS, Articulation, PosedBody, ShapedBody
from volucap_gs.body.model import load_body
from volucap_gs.io.takes.folder import open_take
from volucap_gs.skeleton.contours import Contours
from volucap_gs.skeleton.detection import Detection
from volucap_gs.skeleton.fit import BodyFit, FrameEvidence
from volucap_gs.skeleton.landmarks import BODY, COUNT, ON_BODY, WRISTS
from volucap_gs.skeleton.observations import Observer

pytestmark = pytest.mark.reference

UPRIGHT = Articulation(np.array([0, 0.9, 0]), np.eye(3))


def test_the_jacobians_match_finite_differences():
    model, rng = load_body(None), np.random.default_rng(0)
    shape, pose = rng.normal(size=model.shape_count), UPRIGHT.stepped(rng.normal(0, 0.4, PARAMETERS))
    rows, directions = np.arange(model.surface.start), rng.normal(size=(model.surface.start, 3))
    posed, step, shape_step = (
        PosedBody(ShapedBody(model, shape), pose),
        *(1e-6 * rng.normal(size=n) for n in (PARAMETERS, len(shape))),
    )
    moved = PosedBody(ShapedBody(model, shape + shape_step), pose.stepped(step)).points - posed.points
    predicted = posed.pose_jacobian(rows, directions) @ step + posed.shape_jacobian(rows, directions) @ shape_step
    assert_allclose(predicted, (moved[rows] * directions).sum(1), atol=1e-9)


def test_noisy_landmarks_give_steady_feet_and_a_hand_that_does_not_lag():
    model, rng, times = load_body(None), np.random.default_rng(0), np.arange(20) / 25
    body, rows = ShapedBody(model, np.zeros(model.shape_count)), [model.names[name] for name in ON_BODY.values()]
    elbows, truth, frames = np.radians(-155) == LOW, [], []
    for time in times:
        truth.append(PosedBody(body, UPRIGHT._replace(angles=USUAL - elbows * (0.5 + 0.6 * np.sin(9 * time)))).points)
        points, confidence = np.zeros((COUNT, 3)), (np.arange(COUNT) < BODY).astype(float)
        points[list(ON_BODY)] = truth[-1][rows] + rng.normal(0, 0.006, (len(rows), 3))
        points[WRISTS[0]] += 0.4 * (time == times[7])
        frames.append(FrameEvidence(time, Detection(points, confidence), Contours.of([], []), np.zeros((0, 3))))
    with threadpool_limits(1):
        list((fit := BodyFit(model, frames)).run())
    found = np.array([PosedBody(ShapedBody(model, fit.shape), pose).points for pose in fit.poses])
    wrist, heel = model.names["left_wrist"], model.names["left_heel"]
    assert np.linalg.norm((found - truth)[:, wrist], axis=1).mean() < 0.01
    assert np.linalg.norm(np.diff(found[:, heel], axis=0), axis=1).max() < 0.001
    assert all(((pose.angles > LOW - 0.03) & (pose.angles < HIGH + 0.03)).all() for pose in fit.poses)


def test_two_performers_are_found_and_the_command_resumes(reference, tmp_path, monkeypatch):
    command = "skeleton", reference / "takes" / "REC040", "--frames", 1, "--out-root", tmp_path, "--axes", "calibration"
    assert not volucap(*command, "--out", tmp_path / "a.json")[1]
    assert mean_error(limb_joints(tmp_path / "a.json"), true_limb_joints(reference / "takes" / "REC040.truth")) < 0.02
    monkeypatch.delattr(Observer, "observe")
    assert json.loads(volucap(*command, "--out", tmp_path / "a.bvh", "--json")[0])["files"] == [
        str(tmp_path / name) for name in ("a.bvh", "a_2.bvh")
    ]


def test_the_limb_that_a_mask_lacks_is_named(reference, tmp_path):
    later = shutil.ignore_patterns("00000[2-9].*", "0000[1-9]?.*", "000[1-9]??.*")
    take = shutil.copytree(
        reference / "takes" / "REC008", tmp_path / "REC008", ignore=later, copy_function=shutil.copyfile
    )
    edit([mask := take / "masks/CAM15/000001.png"], without_outstretched_arm)
    camera = next(each for each in open_take(take).rig.cameras if each.name == "CAM15")
    columns, rows = camera.project(true_limb_joints(reference / "takes" / "REC008.truth")[1][0, 4:6])[0].astype(int).T
    (side,) = np.array(["left", "right"])[~read_mask(mask)[rows, columns]]
    assert (
        f"Frame 1: CAM15's mask lacks the {side} forearm"
        in volucap("skeleton", take, "--out-root", tmp_path / "out")[0]
    )
    assert (
        f"What CAM15's mask lacks is the {side} forearm" in volucap("inspect", take, "--out-root", tmp_path / "out")[0]
    )
