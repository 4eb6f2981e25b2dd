import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import volucap
from tests.support.skeletons import limb_joints, mean_error, true_limb_joints
from volucap_gs.geometry.transforms import transform_points
from volucap_gs.synthetic import skeleton
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.synthetic.scenarios import poses_of

pytestmark = pytest.mark.acceptance


def found(take, out, runs, *flags):
    _, error = volucap(
        "skeleton", take, "--out", out, "--out-root", runs, "--sheet", out.with_name(f"{out.name}.png"), *flags
    )
    assert not error
    return out


@pytest.mark.parametrize(("name", "limit"), [("REC008", 0.015), ("REC014", 0.015), ("REC030", 0.015), ("REC040", 0.02)])
def test_the_limb_joints_are_near_the_truth(reference, runs, tmp_path, name, limit):
    joints = limb_joints(found(reference / "takes" / name, tmp_path / "a.json", runs, "--axes", "calibration"))
    error = mean_error(joints, true_limb_joints(reference / "takes" / f"{name}.truth"))
    print(f"\n{name}: {1000 * error:.1f} mm")
    assert error <= limit


def test_a_run_gives_as_good_a_skeleton(reference, tracked_rec008, runs, tmp_path):
    joints = limb_joints(found(tracked_rec008[0], tmp_path / "a.json", runs, "--axes", "calibration"))
    error = mean_error(joints, true_limb_joints(reference / "takes" / "REC008.truth"))
    print(f"\nWith splats: {1000 * error:.1f} mm")
    assert error <= 0.015


@pytest.mark.parametrize("scenario", ["solo", "duo", "exit"])
def test_the_demos_figure_which_is_not_the_fitted_body(tmp_path, scenario):
    """Alone; face to face with another, at under half a metre; and leaving and coming back."""
    write_take(tmp_path / "demo", options := DemoOptions(frames=6, scenario=scenario))
    limbs = (skeleton.LEFT_ARM, skeleton.RIGHT_ARM), (skeleton.LEFT_LEG, skeleton.RIGHT_LEG)
    bones = [
        ((limb.upper, limb.lower, limb.tip)[k], limb.joints[k]) for pair in limbs for k in range(3) for limb in pair
    ]
    truth = {
        n: np.array(
            [
                [transform_points(pose[bone], at) for bone, at in bones]
                for pose in poses_of(options, n)
                if pose is not None
            ]
        )
        for n in range(1, 7)
    }
    joints = limb_joints(found(tmp_path / "demo", tmp_path / "a.json", tmp_path, "--axes", "calibration"))
    error = mean_error(joints, truth)
    print(f"\nThe demo, {scenario}: {1000 * error:.1f} mm")
    assert error <= 0.025


def test_court_has_two_performers_who_never_jump(real_takes, runs, tmp_path):
    frames = limb_joints(found(real_takes / "COURT", tmp_path / "a.json", runs))
    assert [list(poses) for poses in frames.values()] == [[1, 2]] * 30
    assert np.linalg.norm(np.diff([list(poses.values()) for poses in frames.values()], axis=0), axis=3).max() <= 0.25


def test_lab_has_one_performer_though_a_bystander_is_in_view(reference, runs, tmp_path):
    frames = limb_joints(found(reference / "takes" / "LAB", tmp_path / "a.json", runs))
    assert all(list(poses) == [1] for poses in frames.values())


def test_a_take_with_no_person_says_so(reference, tmp_path):
    assert "No person was found" in volucap("skeleton", reference / "takes" / "TEMPLE", "--out-root", tmp_path)[1]


def test_blender_agrees_with_the_json(reference, runs, tmp_path):
    if not (python := os.environ.get("VOLUCAP_GS_BPY")):
        pytest.skip("set VOLUCAP_GS_BPY to a Python that has bpy")
    paths = [found(reference / "takes" / "REC014", tmp_path / f"a.{kind}", runs) for kind in ("json", "bvh", "glb")]
    fields = json.loads(paths[0].read_bytes())
    for path in paths[1:]:
        printed = subprocess.run(
            [python, Path(__file__).with_name("blender_joints.py"), path, "4"], capture_output=True, text=True
        )
        heads, joints = (
            json.loads(printed.stdout.partition("JOINTS")[2].splitlines()[0]),
            fields["frames"]["5"][0]["joints"],
        )
        error = max(
            np.linalg.norm(np.subtract(heads[each["bone"]], joints[each["name"]])) for each in fields["hierarchy"]
        )
        print(f"\n{path.suffix}: {1000 * error:.3f} mm")
        assert error <= 0.001
