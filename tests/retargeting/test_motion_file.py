from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.motions import ANKLES, posed, positions, walk, world_rotations, write_foreign_bvh
from tests.support.skeletons import t_pose
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.bvh import write_bvh
from volucap_gs.io.skeletons.gltf import write_skeleton_gltf
from volucap_gs.io.skeletons.json_file import file_from_stage, write_skeleton_json
from volucap_gs.retargeting.matching import REQUIRED
from volucap_gs.retargeting.motion_file import read_clip
from volucap_gs.retargeting.transfer import retargeted
from volucap_gs.scene.humanoid import INDEX, JOINTS, NAMES
from volucap_gs.scene.sequence import SequenceFacts

WALK, REST = walk(), t_pose()
FACTS = SequenceFacts("REC8", 25.0, "10:00:00:07")
A_POSE = posed((0, 0, 0), left_shoulder=(0, 0, -45), right_shoulder=(0, 0, 45), left_elbow=(0, -20, 0))
LEGS_APART = posed((0, 0, 0), left_hip=(0, 0, 20), right_hip=(0, 0, -20))


def error(path, truth=WALK, rest=REST, **options):
    return np.abs(positions(read_clip(path, rest, **options).poses) - positions(truth)).max()


@pytest.mark.parametrize(
    "style",
    [
        {"unit": 0.01},
        {"unit": 0.0254, "axes": (90, 0, 0)},
        {"axes": (0, 180, 0), "rise": -0.95},
        {"axes": (0, 90, 0), "at_rest": A_POSE},
        {"at_rest": LEGS_APART},
    ],
)
def test_units_axes_and_rest_pose_make_no_difference(tmp_path, style):
    assert error(write_foreign_bvh(tmp_path / "walk.bvh", WALK, **style)) < 0.002


def test_a_rest_that_is_no_pose(tmp_path):
    """Each bone lies along its joint's Y, so that without rotations the legs point up."""
    bone_axes = Rotation.from_rotvec([(0, 0, 180 * name.endswith(("hip", "knee"))) for name in NAMES], degrees=True)
    assert error(write_foreign_bvh(tmp_path / "walk.bvh", WALK, bone_axes=bone_axes.as_matrix())) < 0.005


def test_travel_is_scaled_by_leg_length(tmp_path):
    clip = read_clip(write_foreign_bvh(tmp_path / "walk.bvh", WALK, unit=0.01), 0.7 * REST)
    assert np.abs(positions(clip.poses) - 0.7 * positions(WALK)).max() < 0.002
    assert (list(clip.poses), clip.facts.name, clip.facts.fps) == (list(range(1, 18)), "walk", 16)


def test_a_drifting_floor_is_removed_but_not_a_jump(tmp_path):
    jump = np.pad(0.4 * np.sin(np.linspace(0, np.pi, 11)), 40)
    poses = {frame: posed((0, 0.95 + height, 0)) for frame, height in enumerate(jump)}
    path = write_foreign_bvh(tmp_path / "jump.bvh", poses, rise=np.linspace(0, 0.1, len(jump)))
    heights = positions(read_clip(path, REST).poses)[:, ANKLES[0], 1] - 0.08
    assert np.abs(heights[jump == 0]).max() < 0.005
    assert heights.max() == pytest.approx(0.4, abs=0.02)


def test_someone_lying_down_is_not_stood_up(tmp_path):
    poses = {1: posed((0, 0.06, -0.87), pelvis=(-90, 0, 0))}
    assert error(write_foreign_bvh(tmp_path / "lying.bvh", poses), poses) < 0.02


def test_missing_joints_follow_their_parents(tmp_path):
    names = {joint.name: joint.bone for joint in JOINTS if joint.name in ("pelvis", "spine", *REQUIRED)}
    pose = read_clip(write_foreign_bvh(tmp_path / "few.bvh", WALK, names), REST).poses[4]
    limbs = [INDEX[name] for name in REQUIRED]
    assert np.abs(pose.positions - WALK[4].positions)[limbs].max() < 0.002
    assert np.allclose(world_rotations(pose)[INDEX["head"]], world_rotations(WALK[4])[INDEX["spine"]], atol=1e-4)


def test_an_unknown_skeleton_needs_a_joint_map(tmp_path):
    names = {joint.name: joint.bone for joint in JOINTS} | {"left_elbow": "Ellbogen", "right_knee": "rig:Knie R"}
    path, joint_map = write_foreign_bvh(tmp_path / "walk.bvh", WALK, names), tmp_path / "map.toml"
    with pytest.raises(
        UserError, match=r'left_elbow, right_knee\..* are Ellbogen, rig:Knie R\..*left_elbow = ".*--joint-map'
    ):
        read_clip(path, REST)
    joint_map.write_text('version = 1\nleft_elbow = "Ellbogen"\nRight-Knee = "knie r"')
    assert error(path, joint_map=joint_map) < 0.002
    for text, message in [
        ('left_elbw = "Ellbogen"', "none of our joints.*left_elbow"),
        ("left_elbow = 3", "not given a name"),
        ('left_elbow = "Elbogen"', 'no joint "Elbogen".*"Ellbogen"'),
        ('left_elbow = "Knie R"\nright_knee = "Ellbogen"', "left_elbow .* is not below left_shoulder"),
    ]:
        joint_map.write_text(text)
        with pytest.raises(UserError, match=message):
            read_clip(path, REST, joint_map=joint_map)


@pytest.mark.parametrize("axes", [Axes.Y_UP, Axes.Z_UP, Axes.Y_DOWN])
def test_our_own_bvh_stays_in_its_place(tmp_path, axes):
    write_bvh(path := tmp_path / "a.BVH", [pose.moved(file_from_stage(FACTS, axes)) for pose in WALK.values()], FACTS)
    assert error(path, retargeted(WALK, 0.8 * REST), 0.8 * REST) < 0.001
    assert read_clip(path, REST).facts.start_timecode == "10:00:00:07"


def test_our_own_json_and_glb_keep_performers_and_facts(tmp_path):
    motion = {n + 10: [replace(pose, id=2, root=pose.root + 1), replace(pose, id=5)] for n, pose in WALK.items()}
    write_skeleton_json(tmp_path / "REC8.json", motion, FACTS, Axes.Z_UP, {})
    write_skeleton_gltf(tmp_path / "REC8.glb", motion, FACTS)
    for name, first in ("REC8.json", 11), ("REC8.glb", 1):
        poses, facts = read_clip(tmp_path / name, 1.1 * REST, performer=5)
        assert np.abs(positions(poses) - positions(retargeted(WALK, 1.1 * REST))).max() < 0.001
        assert (min(poses), facts.name, facts.fps, facts.start_timecode) == (first, "REC8", 25, "10:00:00:07")
        with pytest.raises(UserError, match=r"performers 2, 5.*--performer"):
            read_clip(tmp_path / name, REST)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.FBX", {}, "export it as .glb or BVH"),
        ("a.c3d", {}, "no motion file"),
        ("a.bvh", {}, "There is no file"),
        ("a.bvh", {"animation": "Walk"}, "--animation is for a glTF"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, options, message):
    with pytest.raises(UserError, match=message):
        read_clip(tmp_path / name, REST, **options)
