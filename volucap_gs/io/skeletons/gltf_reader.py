"""Reads one animation of any glTF 2.0 file."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.animation import Animation, accumulate_transforms, check_counts, check_finite
from volucap_gs.io.skeletons.gltf_file import GltfFile
from volucap_gs.io.skeletons.gltf_keys import Channel, key_rate
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.scene.timing import timecode_frames

_DEFAULTS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
_Channels = dict[tuple[int, str], Channel]  # by node and property


def read_gltf(path: Path, animation: str | None = None) -> Animation:
    """`animation` is a name, or a number from 1."""
    try:
        with np.errstate(all="ignore"):  # what overflows is refused as not finite
            return _read(GltfFile(path), animation)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, struct.error):
        raise UserError(f"{path} is no glTF, or is damaged: export it again as .glb.") from None


def _read(file: GltfFile, animation: str | None) -> Animation:
    channels = _channels(file, _chosen(file, animation))
    nodes, facts = file.document["nodes"], _facts(file, channels)
    order, parents = _hierarchy(nodes)
    if not order:
        raise UserError(f"{file.path} has no skeleton: export it again with its armature.")
    start, end = min(c.seconds[0] for c in channels.values()), max(c.seconds[-1] for c in channels.values())
    count = round((end - start) * facts.fps) + 1
    check_counts(file.path, count, len(order))
    seconds, frames = start + np.arange(count) / facts.fps, np.empty((count, len(order), 4, 4))
    for place, node in enumerate(order):
        keyed = {name: channels[node, name].at(seconds) for name in _DEFAULTS if (node, name) in channels}
        frames[:, place] = _transforms(nodes[node], keyed)
    rest = _rest(file, order, parents)
    check_finite(file.path, accumulate_transforms(frames, parents), rest)
    names = [str(nodes[node].get("name") or f"node_{node}") for node in order]
    return Animation(names, parents, rest, frames, facts, up=np.array([0.0, 1.0, 0.0]))


def _channels(file: GltfFile, animation: Mapping[str, Any]) -> _Channels:
    channels = {}
    for channel in filter(_is_transform, animation["channels"]):
        sampler, target = animation["samplers"][channel["sampler"]], channel["target"]
        seconds, values = file.accessor(sampler["input"])[:, 0], file.accessor(sampler["output"])
        if (np.diff(seconds) < 0).any():
            raise ValueError
        channels[target["node"], target["path"]] = Channel(seconds, values, sampler.get("interpolation", "LINEAR"))
    return channels


def _is_transform(channel: Mapping[str, Any]) -> bool:
    return "node" in channel["target"] and channel["target"]["path"] in _DEFAULTS


def _chosen(file: GltfFile, wanted: str | None) -> Mapping[str, Any]:
    every = dict(enumerate(file.document.get("animations", ()), 1))
    usable = {number: each for number, each in every.items() if any(map(_is_transform, each["channels"]))}
    if not usable:
        raise UserError(f"{file.path} has no animation of a skeleton: export it again with its animation.")
    names = {number: str(each.get("name", "")) for number, each in usable.items()}
    if wanted is not None:
        found = [number for number, name in names.items() if name.casefold() == wanted.casefold()]
        found = found or [number for number in names if str(number) == wanted]
    else:
        found = [number for number, each in usable.items() if len(usable) == 1 or _moves_skeleton(file, each)]
    if len(found) == 1:
        return usable[found[0]]
    choices = ", ".join(f'{number} "{names[number]}"' for number in found or names)
    problem = f'no animation "{wanted}", only' if wanted is not None and not found else "the animations"
    raise UserError(f"{file.path} has {problem} {choices}: give --animation a name or a number.")


def _moves_skeleton(file: GltfFile, animation: Mapping[str, Any]) -> bool:
    joints = {joint for skin in file.document.get("skins", ()) for joint in skin["joints"]}
    joints = joints or set(_hierarchy(file.document["nodes"])[0])
    return any(node in joints and channel.varies for (node, _), channel in _channels(file, animation).items())


def _facts(file: GltfFile, channels: _Channels) -> SequenceFacts:
    extras = file.document["asset"].get("extras")
    fps, timecode = (extras.get(key) if isinstance(extras, dict) else None for key in ("fps", "startTimecode"))
    if not (isinstance(fps, int | float) and 0 < fps <= 10_000):
        fps = key_rate(list(channels.values()))
    is_timecode = isinstance(timecode, str) and timecode_frames(timecode, fps) is not None
    return SequenceFacts(file.path.stem, float(fps), timecode if is_timecode else None)


def _hierarchy(nodes: Sequence[Mapping[str, Any]]) -> tuple[list[int], list[int]]:
    """The nodes that may be joints or carry some, depth first, and the place of each one's parent among them."""
    children = [child for node in nodes for child in node.get("children", ())]
    if len(set(children)) < len(children) or min(children, default=0) < 0:  # a cycle that a root reaches is among these
        raise ValueError
    order, parents = list[int](), list[int]()
    stack = [(root, -1) for root in sorted(set(range(len(nodes))) - set(children), reverse=True)]
    while stack:
        node, parent = stack.pop()
        if nodes[node].get("children") or not {"mesh", "camera"} & nodes[node].keys():
            stack += [(child, len(order)) for child in reversed(nodes[node].get("children", ()))]
            order.append(node)
            parents.append(parent)
    return order, parents


def _transforms(node: Mapping[str, Any], keyed: Mapping[str, NDArray]) -> NDArray:
    """[frames or 1, 4, 4], to the parent's space."""
    if "matrix" in node and not keyed:
        return np.array(node["matrix"], float).reshape(1, 4, 4).mT  # glTF stores matrices by column
    translations, quats, scales = (
        keyed[name] if name in keyed else np.array([node.get(name, default)], float)
        for name, default in _DEFAULTS.items()
    )
    transforms = np.tile(np.eye(4), (max(len(translations), len(quats), len(scales)), 1, 1))
    transforms[:, :3, :3], transforms[:, :3, 3] = Rotation.from_quat(quats).as_matrix() * scales[:, None], translations
    return transforms


def _rest(file: GltfFile, order: Sequence[int], parents: Sequence[int]) -> NDArray:
    """The bind pose where a skin gives it, because the nodes themselves are often saved in some frame's pose."""
    bound: dict[int, NDArray] = {}
    for skin in sorted(file.document.get("skins", ()), key=lambda skin: -len(skin["joints"])):
        # Two skins of one skeleton may be bound in different spaces.
        if "inverseBindMatrices" in skin and bound.keys().isdisjoint(skin["joints"]):
            inverses = file.accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
            bound.update(zip(skin["joints"], np.linalg.pinv(inverses), strict=False))
    rest = [bound[node] if node in bound else _transforms(file.document["nodes"][node], {})[0] for node in order]
    links = [-1 if node in bound else parent for node, parent in zip(order, parents, strict=True)]
    return accumulate_transforms(np.array(rest), links)
