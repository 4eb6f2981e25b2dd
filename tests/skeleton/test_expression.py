import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.support.commands import volucap
from tests.support.faces import write_face_take
from tests.support.skeletons import standing
from volucap_gs import UserError
from volucap_gs.core.choices import Axes
from volucap_gs.io.skeletons.json_file import read_skeleton_json, skeleton_json
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.skeleton.expression import FaceShapes, expressions_through

COUNT, JAW, GAZE = len(EXPRESSION_NAMES), EXPRESSION_NAMES.index("jawOpen"), EXPRESSION_NAMES.index("gazeLeft")


def test_expressions_are_told_from_the_persons_own_face_and_from_the_heads_motion():
    rng = np.random.default_rng(0)
    average = FaceShapes(rng.normal(0, 0.04, (50, 3)), rng.normal(0, 0.004, (COUNT, 50, 3)))
    own, true = average._replace(neutral=average.neutral + rng.normal(0, 0.002, (50, 3))), np.zeros((9, COUNT))
    true[[2, 4, 6], JAW], true[[3, 5], GAZE] = (0.8, 0.4, 0.6), (0.3, -0.3)
    faces = {10 * at: 1.1 * Rotation.random(rng=rng).apply(own.at(each)) + at for at, each in enumerate(true)}
    faces[20][:8] = np.nan
    found = expressions_through(range(0, 90, 5), average, faces, 25)
    assert_allclose([found[frame] - found[0] for frame in faces], true, atol=0.08)
    assert abs(found[0]).max() < 0.15 and found[25] == pytest.approx((found[20] + found[30]) / 2, abs=0.03)
    held = expressions_through(range(20, 300), average, {20: faces[20]}, 25)
    assert held[22][JAW] > 0.1 and not held[60].any()


def test_a_files_expression_may_be_partial_or_have_other_names(tmp_path):
    poses = [replace(standing(1), expression=np.zeros(COUNT)), standing(2)]
    fields, path = json.loads(skeleton_json({1: poses}, SequenceFacts("a"), Axes.Y_UP, {})), tmp_path / "a.json"

    def read(expression):
        fields["frames"]["1"][0]["expression"] = expression
        path.write_text(json.dumps(fields))
        return [each.expression for each in read_skeleton_json(path).motion[1]]

    first, second = read({"JawOpen": 7, "tongueOut": 1})
    assert first.tolist() == np.eye(COUNT)[JAW].tolist() and second is None
    for wrong in {"jawOpen": float("nan")}, {"jawOpen": "wide"}, [0.5]:
        with pytest.raises(UserError, match=r"a\.json"):
            read(wrong)


@pytest.mark.reference
def test_the_skeleton_holds_a_generated_faces_jaw_and_gaze(tmp_path):
    _, postures, _ = write_face_take(tmp_path / "FACE", 5)
    assert not volucap(
        "skeleton", tmp_path / "FACE", "--up", "y", "--out-root", tmp_path, "--out", tmp_path / "a.json"
    )[1]
    found = np.array([poses[0].expression for poses in read_skeleton_json(tmp_path / "a.json").motion.values()])
    true = np.array([each.expression for each in postures.values()])
    for column in JAW, GAZE:
        assert np.corrcoef(found[:, column], true[:, column])[0, 1] > 0.8
        assert 0.4 < np.ptp(found[:, column]) / np.ptp(true[:, column]) < 1.3
