"""The files of `skeleton`: JSON, BVH or glTF, by the ending of `--out`."""

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet
from volucap_gs.io.skeletons.bvh import write_bvh
from volucap_gs.io.skeletons.gltf import write_skeleton_gltf
from volucap_gs.io.skeletons.json_file import file_from_stage, write_skeleton_json
from volucap_gs.scene.pose import Motion, by_performer, moved_motion
from volucap_gs.scene.sequence import SequenceFacts


def skeleton_outputs(out: Path, performers: int = 1) -> OutputSet:
    """A BVH holds one performer, so each after the first gets a file with their id."""
    if out.suffix.lower() not in (".json", ".bvh", ".glb") or out.is_dir():
        raise UserError(f"--out {out} is not a name for a skeleton: end it in .json, .bvh or .glb.")
    if out.suffix.lower() != ".bvh":
        return OutputSet.single(out)
    files = [out, *(out.with_stem(f"{out.stem}_{id}") for id in range(2, performers + 1))]
    earlier = (out.with_stem(f"{out.stem}_{id}") for id in count(performers + 1))
    return OutputSet(out, files, list(takewhile(Path.is_file, earlier)) if out.exists() else ())


def write_skeleton(
    files: list[Path], motion: Motion, facts: SequenceFacts, axes: Axes, images: Mapping[int, str]
) -> None:
    moved = moved_motion(motion, file_from_stage(facts, axes))
    match files[0].suffix.lower():
        case ".json":
            write_skeleton_json(files[0], motion, facts, axes, images)
        case ".glb":
            write_skeleton_gltf(files[0], moved, facts)
        case _:
            for path, poses in zip(files, by_performer(moved).values(), strict=True):
                write_bvh(path, poses, facts)
