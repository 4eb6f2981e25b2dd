import json
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.support.gltf import read_glb, validate_glb
from tests.support.skeletons import standing
from tests.support.stored_runs import STAGE_FROM_CALIBRATION
from volucap_gs import UserError
from volucap_gs.core.choices import Axes
from volucap_gs.io.skeletons.json_file import read_skeleton_json
from volucap_gs.scene.humanoid import INDEX, JOINTS
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.skeleton.outputs import skeleton_outputs, write_skeleton

FACTS = SequenceFacts("REC001", 30, "10:00:00:23", STAGE_FROM_CALIBRATION)
MOTION = {n: [standing(1, 0.1 * n, 70 * n, 0.5, n), standing(2, -1, 0, 0.3, 9 + n)][: 1 + (n > 3)] for n in (3, 4, 6)}


def written(path, axes=Axes.Y_UP):
    write_skeleton(files := list(skeleton_outputs(path, 2).files), MOTION, FACTS, axes, {})
    return files


@pytest.mark.parametrize("axes", Axes)
def test_json_reads_back_from_any_axes_and_is_in_metres(axes, tmp_path):
    (path,) = written(tmp_path / "a.json", axes)
    motion, facts, *_ = read_skeleton_json(path)
    assert (facts.fps, facts.start_timecode, list(motion)) == (30, "10:00:00:23", [3, 4, 6])
    assert_allclose(motion[4][1].positions, MOTION[4][1].positions, atol=1e-4)
    joints = json.loads(path.read_bytes())["frames"]["4"][0]["joints"]
    assert np.linalg.norm(np.subtract(joints["left_hip"], joints["left_knee"])) == pytest.approx(0.42, abs=1e-4)
    if axes is Axes.CALIBRATION:
        assert_allclose(
            STAGE_FROM_CALIBRATION.apply(1000 * np.array(joints["head"])),
            MOTION[4][0].positions[INDEX["head"]],
            atol=1e-4,
        )


@pytest.mark.parametrize(
    "harm", [lambda text: text[:900], lambda text: "[]", lambda text: text.replace("left_knee", "knee")]
)
def test_a_damaged_json_is_refused(harm, tmp_path):
    (path,) = written(tmp_path / "a.json")
    path.write_text(harm(path.read_text()))
    with pytest.raises(UserError, match="no skeleton's JSON"):
        read_skeleton_json(path)


@pytest.mark.parametrize("fps", [0, -25, float("nan"), float("inf")])
def test_an_impossible_rate_is_named(fps, tmp_path):
    (path,) = written(tmp_path / "a.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fps": fps}))
    with pytest.raises(UserError, match="an fps of"):
        read_skeleton_json(path)


def bvh_positions(path, row):
    hierarchy, motion = path.read_text().split("MOTION")
    values, stack, positions = iter(map(float, motion.splitlines()[3 + row].split())), [(np.zeros(3), np.eye(3))], {}
    for name, offset, channels in re.findall(r"(\w+)\s*{\s*OFFSET (.*)\s*(CHANNELS .*)?|}", hierarchy):
        if not name:
            stack.pop()
            continue
        given, (origin, rotation) = {each: next(values) for each in channels.split()[2:]}, stack[-1]
        positions[name] = origin + rotation @ (
            np.array(offset.split(), float) + [given.get(f"{a}position", 0) for a in "XYZ"]
        )
        for axis in (each for each in given if each.endswith("rotation")):
            rotation = rotation @ Rotation.from_euler(axis[0], given[axis], True).as_matrix()
        stack.append((positions[name], rotation))
    assert next(values, None) is None
    return [positions[joint.bone] for joint in JOINTS]


def test_bvh_has_a_file_for_each_performer_and_a_row_for_each_frame(tmp_path):
    first, second = written(tmp_path / "a.bvh")
    assert "Frames: 4\nFrame Time: 0.03333333" in first.read_text() and "Timecode_10_00_00_23" in first.read_text()
    assert_allclose(bvh_positions(first, 3), MOTION[6][0].positions, atol=1e-4)
    assert_allclose(bvh_positions(second, 0), MOTION[4][1].positions, atol=1e-4)
    assert_allclose(bvh_positions(first, 2)[0], (MOTION[4][0].root + MOTION[6][0].root) / 2, atol=1e-4)


def test_gltf_is_valid_and_holds_the_rotations(tmp_path):
    (path,) = written(tmp_path / "a.glb")
    validate_glb(path)
    (document, values), pose = read_glb(path), MOTION[6][1]
    (animation,), joints = document["animations"], document["skins"][1]["joints"]
    last = {
        (each["target"]["node"], each["target"]["path"]): values(animation["samplers"][each["sampler"]]["output"])[-1]
        for each in animation["channels"]
    }
    quats = np.roll([last[node, "rotation"] for node in joints], 1, 1)
    assert_allclose(
        replace(pose, root=last[joints[0], "translation"], quats_wxyz=quats).positions, pose.positions, atol=1e-5
    )
    assert_allclose([document["nodes"][node]["translation"] for node in joints], pose.offsets)
