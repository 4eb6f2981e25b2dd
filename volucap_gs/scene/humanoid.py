"""The skeleton's joints. At rest it stands in a T-pose and faces +Z, so its left is +X."""

from typing import NamedTuple

import numpy as np

SIDES = "left", "right"
FINGERS = "thumb", "index", "middle", "ring", "pinky"


class Joint(NamedTuple):
    name: str
    bone: str  # of the bone that starts here, as Mixamo and HumanIK name it
    parent: str | None


def _chain(parent: str | None, *links: tuple[str, str]) -> list[Joint]:
    return [Joint(*link, above) for link, above in zip(links, (parent, *(name for name, _ in links)), strict=False)]


def _limb(side: str, parent: str, **bones: str) -> list[Joint]:
    return _chain(parent, *((f"{side}_{name}", side.title() + bone) for name, bone in bones.items()))


def _arm(side: str) -> list[Joint]:
    joints = _limb(side, "upper_chest", collar="Shoulder", shoulder="Arm", elbow="ForeArm", wrist="Hand")
    for finger in FINGERS:
        joints += _limb(side, f"{side}_wrist", **{f"{finger}_{n}": f"Hand{finger.title()}{n}" for n in (1, 2, 3)})
    return joints


_TRUNK = ("pelvis", "Hips"), ("spine", "Spine"), ("chest", "Spine1"), ("upper_chest", "Spine2")
# In depth-first order.
JOINTS = [
    *_chain(None, *_TRUNK, ("neck", "Neck"), ("head", "Head")),
    *(joint for side in SIDES for joint in _arm(side)),
    *(
        joint
        for side in SIDES
        for joint in _limb(side, "pelvis", hip="UpLeg", knee="Leg", ankle="Foot", toes="ToeBase")
    ),
]
NAMES = [joint.name for joint in JOINTS]
INDEX = {name: index for index, name in enumerate(NAMES)}
PARENTS = np.array([INDEX.get(joint.parent or "", -1) for joint in JOINTS])
IS_FINGER = np.array([name[-1].isdigit() for name in NAMES])


class Segment(NamedTuple):
    """A part of the body, as a capsule between two joints."""

    name: str
    start: str
    end: str
    radius: float  # metres, of an adult
    reach: float = 1.0  # of the way from `start` to `end`


_LIMBS = [
    Segment("upper arm", "shoulder", "elbow", 0.05),
    Segment("forearm", "elbow", "wrist", 0.04),
    Segment("hand", "wrist", "middle_1", 0.035, 1.6),
    Segment("thigh", "hip", "knee", 0.08),
    Segment("lower leg", "knee", "ankle", 0.055),
    Segment("foot", "ankle", "toes", 0.045, 1.3),
]
SEGMENTS = [
    Segment("torso", "pelvis", "neck", 0.14, 0.85),
    Segment("head", "neck", "head", 0.09, 1.8),
    *(Segment(f"{s} {name}", f"{s}_{start}", f"{s}_{end}", *rest) for s in SIDES for name, start, end, *rest in _LIMBS),
]
