import numpy as np
import pytest

from volucap_gs.io.skeletons.animation import Animation
from volucap_gs.retargeting.matching import matched_joints, performers_of
from volucap_gs.scene.sequence import SequenceFacts

OURS = "collar shoulder elbow wrist index_1", "hip knee ankle toes"
# The form of a name, the two sides, and the trunk, an arm and a leg. Names that start with - match nothing.
RIGS = {
    "HumanIK": (
        "Character1_{side}{name}",
        "Left Right",
        "Hips Spine Spine1 Spine2 Neck Head",
        "Shoulder Arm -ArmRoll ForeArm Hand -InHandIndex HandIndex1",
        "UpLeg Leg Foot ToeBase",
    ),
    "Mixamo": (
        "MIXAMORIG1_{side}{name}",
        "LEFT RIGHT",
        "HIPS SPINE SPINE1 SPINE2 NECK HEAD",
        "SHOULDER ARM FOREARM HAND HANDINDEX1",
        "UPLEG LEG FOOT TOEBASE",
    ),
    "Unreal": (
        "{name}_{side}",
        "l r",
        "pelvis spine_01 -spine_02 spine_03 -spine_04 spine_05 neck_01 head",
        "clavicle upperarm lowerarm -lowerarm_twist_01 hand -index_metacarpal index_01",
        "thigh calf foot -ik_foot ball",
    ),
    "Xsens": (
        "{side}{name}",
        "Left Right",
        "Hips Chest -Chest2 Chest3 Chest4 Neck Head",
        "Collar Shoulder Elbow Wrist SecondPP",
        "-HipJoint Hip Knee Ankle Toe",
    ),
    "Rokoko": (
        "{side}{name}",
        "Left Right",
        "Hips Spine1 Spine2 Chest Neck Head",
        "Shoulder Arm ForeArm Hand -Finger2Metacarpal Finger2Proximal",
        "Thigh Shin Foot Toe",
    ),
    "SMPL": (
        "{side}_{name}",
        "left right",
        "pelvis spine1 spine2 spine3 neck head",
        "collar shoulder elbow wrist index1",
        "hip knee ankle foot",
    ),
}


def hierarchy(*rigs):
    """With the node that each of our joints should get, for each rig."""
    names, parents, truths = ["Championship"], [-1], []

    def chain(form, side, links, parent, ours):
        ours = iter(ours)
        for link in links.split():
            names.append(form.format(side=side, name=link.lstrip("-")))
            parents.append(parent)
            parent = len(names) - 1
            if not link.startswith("-"):
                truths[-1][next(ours)] = parent

    for form, sides, trunk, *limbs in rigs:
        truths.append({})
        chain(form, "", trunk, 0, ["pelvis", "spine", "chest", "upper_chest", "neck", "head"])
        for our_side, side in zip(("left", "right"), sides.split(), strict=True):
            for links, parent, ours in zip(limbs, ("upper_chest", "pelvis"), OURS, strict=True):
                chain(form, side, links, truths[-1][parent], [f"{our_side}_{name}" for name in ours.split()])
    return Animation(names, parents, np.empty(0), np.empty(0), SequenceFacts("a")), truths


@pytest.mark.parametrize("rig", RIGS)
def test_usual_skeletons_are_matched(rig):
    animation, (truth,) = hierarchy(RIGS[rig])
    assert matched_joints(animation, performers_of(animation, {})[1], {}, "a.bvh") == truth


def test_each_skeleton_in_a_file_is_a_performer():
    animation, truths = hierarchy(RIGS["HumanIK"], RIGS["Xsens"], RIGS["HumanIK"])
    found = {id: matched_joints(animation, nodes, {}, "a.glb") for id, nodes in performers_of(animation, {}).items()}
    assert found == dict(enumerate(truths, 1))
