"""What other skeletons call our joints."""

import re

from volucap_gs.scene.humanoid import FINGERS, SIDES

# Joints choose in this order, each the first of its names that is still free. So "LeftShoulder" is the collar beside
# a "LeftArm", and otherwise the shoulder.
_LIMBS = {
    "shoulder": "upperarm uparm arm humerus shldr shldrbend shoulder",
    "collar": "collar clavicle shoulder",
    "elbow": "forearm lowerarm lowarm radius forearmbend elbow",
    "wrist": "wrist hand",
    "knee": "lowerleg lowleg shin calf tibia knee leg",
    "hip": "upleg upperleg thigh femur thighbend leg hip",
    "ankle": "ankle foot",
    "toes": "toebase toes toe toe0 ball foot",
}
_CENTRE = {"neck": "neck neck1 lowerneck necklower", "head": "head"}
_PELVIS = re.compile(r"(.*?)(hips|pelvis|hip)")


def plain(name: str) -> str:
    """Without namespace, case, punctuation and leading zeros."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", re.split("[:|]", name)[-1].casefold())


def pelvis_prefix(name: str) -> str | None:
    """If this names a pelvis, what comes before that word, such as "character1". The other joints share it."""
    match = _PELVIS.fullmatch(plain(name))
    is_one_hip = match and match[2] == "hip" and re.search(r"(?i:left|right|(^|[\W_])[lr][\W_]?hip)", name)
    return match[1] if match and not is_one_hip else None


def without_prefix(name: str, prefix: str) -> str:
    """VRM's "J_Bip_C_Hips" shares only a part of its prefix with "J_Bip_L_Hand"."""
    name = plain(name)
    return name[max(length for length in range(len(prefix) + 1) if name.startswith(prefix[:length])) :]


def _finger_names(finger: str, number: int) -> list[str]:
    index = FINGERS.index(finger)
    rokoko = ("proximal medial distal" if index else "metacarpal proximal distal").split()
    xsens = ("pp mp dp" if index else "mc pp dp").split()
    return [
        *(f"{start}{finger}{number}" for start in ("hand", "", "f")),
        finger.replace("pinky", "little") + ("proximal", "intermediate", "distal")[number - 1],
        f"finger{index + 1}{rokoko[number - 1]}",
        ("first", "second", "third", "fourth", "fifth")[index] + xsens[number - 1],
    ]


def known_names() -> dict[str, list[str]]:
    """By our joint, in the form that `plain` gives. The pelvis and the spine are found from the hierarchy."""
    sided = {joint: names.split() for joint, names in _LIMBS.items()}
    sided |= {f"{finger}_{number}": _finger_names(finger, number) for finger in FINGERS for number in (1, 2, 3)}
    known = {joint: names.split() for joint, names in _CENTRE.items()}
    for side in SIDES:
        for joint, names in sided.items():
            forms = ((mark + name, name + mark) for name in names for mark in (side, side[0]))
            known[f"{side}_{joint}"] = [form for pair in forms for form in pair]
    return known
