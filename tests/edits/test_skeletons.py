import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import Usd, UsdGeom, UsdSkel

from tests.support.figures import balls
from tests.support.player import write_groups
from tests.support.skeletons import standing, write_beside
from tests.support.stored_runs import write_run
from volucap_gs import UserError, edit_sequence, export_sequence, open_sequence
from volucap_gs.scene.pose import part_along
from volucap_gs.scene.splat_frame import SplatFrame

MOTION = {n: [standing(1, 0.1 * n, 60), standing(2, 0.1 * n - 0.7, 90)] for n in range(1, 9)}


def on_the_joints(number):
    """The first performer is red, and the second blue."""
    centres = np.concatenate([pose.positions for pose in MOTION[number]])
    return SplatFrame(number, balls(centres, np.repeat([[1, 0, 0], [0, 0, 1]], 52, 0), 0.02), np.arange(104))


@pytest.fixture
def run(tmp_path):
    folder = write_run(tmp_path / "run", list(map(on_the_joints, MOTION))).path
    write_beside(open_sequence(folder), folder / "REC001", MOTION, {1: "an image"})
    return folder


def test_the_skeleton_follows_every_edit_and_goes_with_the_export(run, tmp_path):
    flags = {"performer": 2, "frames": "2-8", "reverse": True, "hold_in_place": True, "turn": 30, "move": "1,0,0"}
    export_sequence(run, tmp_path / "out", format="ply", axes="z-up", **flags)
    for frame in (exported := open_sequence(tmp_path / "out", ply_axes="z-up")):
        (pose,) = exported.poses_at(frame.number)
        assert (pose.id, pose.heading) == (2, pytest.approx(30, abs=0.01))
        assert_allclose(frame.splats.means, pose.positions, atol=1e-4)


def test_place_faces_the_performer_front_unless_the_skeleton_is_turned_off(run):
    assert edit_sequence(run, place=True).poses_at(1)[0].heading == pytest.approx(0, abs=0.01)
    plain = edit_sequence(run, place=True, skeleton="none")
    assert (
        not plain.poses_at(1) and np.ptp(plain.at(1).splats.means - on_the_joints(1).splats.means, axis=0).max() < 1e-4
    )


def test_a_performer_who_is_not_there_is_refused(run, tmp_path):
    with pytest.raises(UserError, match=r"--performer 3 .* has 1, 2"):
        edit_sequence(run, performer=3)
    with pytest.raises(UserError, match="needs the take's skeleton"):
        edit_sequence(write_groups(run / "edited.vgs", [[on_the_joints(1)]]), performer=1)


def test_usd_holds_the_skeletons_where_the_splats_are(run, tmp_path):
    stage = Usd.Stage.Open(str(export_sequence(run, tmp_path / "a.usd", axes="z-up", scale=100).out))
    query = UsdSkel.Cache().GetSkelQuery(UsdSkel.Skeleton(stage.GetPrimAtPath("/REC001/performer_2/skeleton")))
    joints = np.array(query.ComputeJointWorldTransforms(UsdGeom.XformCache(5)))[:, 3, :3]
    assert_allclose(
        joints, np.array(stage.GetPrimAtPath("/REC001/splats").GetAttribute("positions").Get(5))[52:], atol=0.01
    )


def test_rays_name_the_part_that_they_pass_through():
    origin, ray = np.array([0.58, 1.41, 5]), np.array([[0, 0, -1.0]])
    assert part_along(origin, ray, [standing(1)]) == "the left forearm"
    assert part_along(origin, ray, [standing(1, -3), standing(2, 1.16)]) == "performer 2's right forearm"
    assert part_along(origin, ray, [standing(1, 3)]) is None


def test_an_exports_skeleton_is_never_taken_for_the_runs_nor_left_with_another_export(run, tmp_path, caplog):
    export_sequence(run, tmp_path / "REC001.vgs", move="2,0,0")
    (run / "REC001.skeleton.json").unlink()
    assert not open_sequence(run).has_skeleton and "is not used" in caplog.text
    with pytest.raises(UserError, match=r"REC001\.skeleton\.json would go with this export"):
        export_sequence(run, tmp_path / "REC001.vgs", overwrite=True)


def test_a_single_ply_keeps_its_skeleton_whatever_its_name(run, tmp_path):
    export_sequence(run, tmp_path / "still.ply", frames="5")
    (pose, _) = open_sequence(tmp_path / "still.ply").poses_at(1)
    assert_allclose(pose.positions, MOTION[5][0].positions, atol=1e-4)


def test_exporting_what_an_earlier_edit_emptied_warns(run, tmp_path, caplog):
    export_sequence(edit_sequence(run, crop="5,5,5,6,6,6"), tmp_path / "empty.vgs")
    assert caplog.text.count("No frame has any splats") == 1
