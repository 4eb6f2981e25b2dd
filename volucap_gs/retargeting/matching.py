"""Finds the performers in a file's hierarchy, and our joints among the nodes of one."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.animation import Animation
from volucap_gs.retargeting.joint_names import known_names, pelvis_prefix, plain, without_prefix
from volucap_gs.scene.humanoid import SIDES

_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
LIMBS = [[f"{side}_{name}" for name in limb] for limb in (_ARM, _LEG) for side in SIDES]
REQUIRED = [joint for limb in LIMBS for joint in limb]
_MAX_SHOWN = 100


def _pelvises(animation: Animation, joint_map: Mapping[str, str]) -> list[int]:
    """Of nested nodes with such a name, the lowest that has enough nodes below it for two legs."""
    mapped = plain(joint_map["pelvis"]) if "pelvis" in joint_map else None
    found, below, above_one = [], Counter[int](), set[int]()
    for node, (name, parent) in reversed(list(enumerate(zip(animation.names, animation.parents, strict=True)))):
        below[parent] += below[node] + 1
        if node in above_one:
            above_one.add(parent)
        elif below[node] >= 2 * len(_LEG) and (pelvis_prefix(name) is not None or plain(name) == mapped):
            found.append(node)
            above_one.add(parent)
    return found[::-1]


def performers_of(animation: Animation, joint_map: Mapping[str, str]) -> dict[int, list[int]]:
    """Each one's nodes. The id is that in our own "performer_2", or else counts from 1."""
    chains = [animation.ancestry(node) for node in _pelvises(animation, joint_map)]
    shared = Counter(node for chain in chains for node in chain)
    tops = {next(node for node in chain if shared[node] == 1) for chain in chains}
    groups, top_of = dict[int, list[int]](), dict[int, int]()
    for node, parent in enumerate(animation.parents):
        if node in tops or parent in top_of:
            top_of[node] = top_of.get(parent, node)
            groups.setdefault(top_of[node], []).append(node)
    bodies = [nodes for nodes in groups.values() if len(nodes) > len(REQUIRED)]
    if len(bodies) < 2:
        bodies = [list(range(len(animation.names)))]
    matches = (re.fullmatch(r"performer_(\d{1,9})", animation.names[node]) for nodes in bodies for node in nodes)
    ids = [int(match[1]) for match in matches if match]
    return dict(
        zip(ids if len(ids) == len(set(ids)) == len(bodies) else range(1, len(bodies) + 1), bodies, strict=True)
    )


def matched_joints(
    animation: Animation, nodes: Sequence[int], joint_map: Mapping[str, str], source: str
) -> dict[str, int]:
    """By our joint, its node. The pelvis, the spine and `REQUIRED` are always there."""
    names = {node: animation.names[node] for node in nodes}
    found = {joint: _named(names, joint, name, source) for joint, name in joint_map.items()}
    prefix = next((pelvis_prefix(names[node]) for node in _pelvises(animation, joint_map) if node in names), None) or ""
    by_name = {without_prefix(names[node], prefix): node for node in reversed(nodes)}
    by_name |= {plain(names[node]): node for node in reversed(nodes)}
    for joint, known in known_names().items():
        free = [by_name[name] for name in known if name in by_name and by_name[name] not in found.values()]
        if free:
            found.setdefault(joint, free[0])
    if all(limb[0] in found for limb in LIMBS):
        found = _trunk(animation, found, source) | found
    if missing := [joint for joint in REQUIRED if joint not in found]:
        raise _unknown_skeleton(missing, [name for node, name in names.items() if node not in found.values()], source)
    for upper, lower in (pair for limb in LIMBS for pair in pairwise(limb)):
        if found[upper] not in animation.ancestry(found[lower])[:-1]:
            raise UserError(
                f'In {source}, {lower} ("{names[found[lower]]}") is not below {upper} ("{names[found[upper]]}") '
                "in the hierarchy: name the right joints with --joint-map."
            )
    return found


def _named(names: Mapping[int, str], joint: str, wanted: str, source: str) -> int:
    exact = [node for node, name in names.items() if name == wanted]
    if nodes := exact or [node for node, name in names.items() if plain(name) == plain(wanted)]:
        return nodes[0]
    nearest = " or ".join(f'"{name}"' for name in difflib.get_close_matches(wanted, list(names.values()), 2, 0))
    raise UserError(f'{source} has no joint "{wanted}", which --joint-map gives for {joint}: perhaps it is {nearest}.')


def _unknown_skeleton(missing: Sequence[str], unmatched: Sequence[str], source: str) -> UserError:
    theirs = ", ".join(unmatched[:_MAX_SHOWN]) or "none"
    more = f" and {len(unmatched) - _MAX_SHOWN} more" if len(unmatched) > _MAX_SHOWN else ""
    return UserError(
        f"{source} has an unknown skeleton: nothing matches {', '.join(missing)}. Its unmatched joints are "
        f'{theirs}{more}. Write a TOML file with a line like {missing[0]} = "TheirName" for each joint that has no '
        "match, and give it as --joint-map."
    )


def _trunk(animation: Animation, found: Mapping[str, int], source: str) -> dict[str, int]:
    """The legs meet in the pelvis and the arms in the upper chest, however many joints lie between."""

    def above_both(joint: str) -> list[int]:
        left, right = (animation.ancestry(found[f"{side}_{joint}"])[:-1] for side in SIDES)
        if not (common := [node for node, other in zip(left, right, strict=False) if node == other]):
            raise UserError(f"In {source}, the two {joint}s have no parent in common: export the whole skeleton.")
        return common

    lower = above_both("hip")
    # The collars of 3ds Max's Biped hang from its neck.
    spine = [node for node in above_both("shoulder") if node not in lower and node != found.get("neck")] or lower[-1:]
    places = np.linspace(0, len(spine) - 1, 3).round().astype(int)
    return {"pelvis": lower[-1]} | dict(zip(("spine", "chest", "upper_chest"), (spine[n] for n in places), strict=True))
