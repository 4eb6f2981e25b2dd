import numpy as np
import pytest

from tests.support.motions import ANKLES, STRIDE, TOES, posed, positions, walk
from tests.support.skeletons import standing, t_pose
from volucap_gs.core.errors import UserError
from volucap_gs.retargeting.transfer import choose_performer, retargeted
from volucap_gs.scene.humanoid import INDEX


@pytest.mark.parametrize("scale", [(0.8, 0.8, 0.8), (1.2, 1.2, 1.2), (1.3, 0.9, 1.1)])
def test_another_body_walks_in_the_same_footprints(scale):
    poses, rest = walk(), t_pose() * scale
    before, after = positions(poses), positions(retargeted(poses, rest))
    for foot, planted in enumerate((slice(0, STRIDE // 2 + 1), slice(STRIDE // 2, None))):
        footprint = before[planted, TOES[foot]][0] * [1, scale[1], 1]
        assert np.abs(after[planted, TOES[foot]] - footprint).max() < 0.005
        assert np.abs(after[planted, ANKLES[foot], 1] - rest[ANKLES[foot], 1]).max() < 0.005
    assert np.abs(after - before)[:, 0, ::2].max() < 0.001
    assert np.abs(np.diff(after, 2, axis=0)).max() < 1.3 * np.abs(np.diff(before, 2, axis=0)).max()


def test_nearly_the_same_body_keeps_its_poses():
    bent_back = posed((0, 0.95, 0), left_knee=(-5, 0, 0))
    poses = walk() | {30: standing(1), 31: standing(1, 2, 70, bend=0.3), 32: bent_back}
    assert np.abs(positions(retargeted(poses, t_pose())) - positions(poses)).max() < 1e-6
    rest = t_pose() + np.random.default_rng(0).normal(0, 0.0005, (52, 3))
    assert np.abs(positions(retargeted(poses, rest)) - positions(poses)).max() < 0.006


def test_a_jump_stays_a_jump():
    heights = 0.5 * np.sin(np.linspace(0, np.pi, 9))
    poses = {frame: posed((1, 0.95 + height, 2)) for frame, height in enumerate(heights)}
    ankles = positions(retargeted(poses, 0.8 * t_pose()))[:, ANKLES, 1]
    assert np.abs(ankles - 0.8 * (0.08 + heights[:, None])).max() < 0.005


def test_someone_lying_down_keeps_straight_legs():
    (pose,) = retargeted({1: posed((0, 0.12, 0), pelvis=(-90, 0, 0))}, 1.2 * t_pose()).values()
    assert pose.positions[INDEX["left_knee"], 1] == pytest.approx(1.2 * 0.12, abs=0.005)


def test_a_frame_does_not_depend_on_the_others():
    poses, rest = walk(), 0.85 * t_pose()
    alone = retargeted({5: poses[5]}, rest)
    assert list(alone) == [5] and alone[5].rest is rest
    assert np.abs(alone[5].positions - retargeted(poses, rest)[5].positions).max() < 1e-9


def test_a_performer_must_be_chosen_among_several():
    motion = {3: [standing(1), standing(2, x=1)], 4: [standing(1)]}
    assert {frame: pose.id for frame, pose in choose_performer(motion, 2, "REC1").items()} == {3: 2}
    assert list(choose_performer({4: motion[4]}, None, "REC1")) == [4]
    with pytest.raises(UserError, match=r"REC1 has performers 1, 2.*--performer"):
        choose_performer(motion, None, "REC1")
    with pytest.raises(UserError, match="no performer 7, only 1, 2"):
        choose_performer(motion, 7, "REC1")
    with pytest.raises(UserError, match="has no performer:"):
        choose_performer({1: []}, None, "REC1")
