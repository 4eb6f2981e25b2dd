"""Reads a motion file as poses of an avatar. docs/retargeting.md describes the formats."""

from pathlib import Path
from typing import NamedTuple

from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.bvh_reader import read_bvh
from volucap_gs.io.skeletons.gltf_reader import read_gltf
from volucap_gs.io.skeletons.json_file import read_skeleton_json
from volucap_gs.retargeting.foreign import staged_poses
from volucap_gs.retargeting.joint_map import read_joint_map
from volucap_gs.retargeting.matching import matched_joints, performers_of
from volucap_gs.retargeting.transfer import choose_performer, chosen_id, retargeted
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.sequence import SequenceFacts

SUFFIXES: tuple[str, ...] = ".json", ".bvh", ".glb", ".gltf"


class Clip(NamedTuple):
    poses: dict[int, Pose]  # of one performer, by frame, ascending
    facts: SequenceFacts


def read_clip(
    path: Path,
    rest: NDArray,
    performer: int | None = None,
    joint_map: Path | None = None,
    animation: str | None = None,
) -> Clip:
    """The poses have `rest`, the avatar's T-pose, and are on the stage."""
    suffix, source = path.suffix.lower(), str(path)
    if suffix == ".fbx":
        raise UserError(f"{path} is an FBX, which cannot be read: export it as .glb or BVH, from Blender for example.")
    if suffix not in SUFFIXES:
        raise UserError(f"{path} is no motion file: give a skeleton's .json, a .bvh, a .glb or a .gltf.")
    if animation is not None and suffix in (".json", ".bvh"):
        raise UserError(f"--animation is for a glTF, and {path} holds just one motion: leave it out.")
    if suffix == ".json":
        if joint_map:
            raise UserError(f"--joint-map is for a BVH or glTF, and {path} has our own joints: leave it out.")
        stored = read_skeleton_json(path)
        return Clip(retargeted(choose_performer(stored.motion, performer, source), rest), stored.facts)

    names = read_joint_map(joint_map) if joint_map else {}
    read = read_bvh(path) if suffix == ".bvh" else read_gltf(path, animation)
    performers = performers_of(read, names)
    id = chosen_id(performers, performer, source)
    poses = staged_poses(read, matched_joints(read, performers[id], names, source), id, rest, source)
    return Clip(retargeted(dict(enumerate(poses, 1)), rest), read.facts)
