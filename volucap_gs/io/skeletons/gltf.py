"""Every performer's skeleton and motion as one binary glTF."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.io.gltf import Glb
from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.pose import Motion, by_performer
from volucap_gs.scene.sequence import SequenceFacts


def continuous(quats: NDArray) -> NDArray:
    """[frames, ..., 4], with the signs that make interpolation take the short way."""
    signs = np.copysign(1, (quats[1:] * quats[:-1]).sum(-1, keepdims=True)).cumprod(0)
    return np.concatenate([quats[:1], quats[1:] * signs])


def write_skeleton_gltf(path: Path, motion: Motion, facts: SequenceFacts) -> None:
    glb, channels, performers = Glb(facts), [], list[int]()
    for id, poses in by_performer(motion).items():
        first = len(performers) * (len(JOINTS) + 1)
        for index, (joint, offset) in enumerate(zip(JOINTS, poses[0].offsets.tolist(), strict=True)):
            children = (first + np.flatnonzero(index == PARENTS)).tolist()
            glb.add("nodes", name=joint.bone, translation=offset, **({"children": children} if children else {}))
        performers.append(glb.add("nodes", name=f"performer_{id}", children=[first]))
        inverse_binds = np.tile(np.eye(4), (len(JOINTS), 1, 1))
        inverse_binds[:, 3, :3] = -poses[0].rest  # glTF stores matrices by column
        joints = list(range(first, first + len(JOINTS)))
        glb.add("skins", name=f"performer_{id}", joints=joints, inverseBindMatrices=glb.accessor(inverse_binds))
        seconds, quats = np.arange(len(poses)) / facts.fps, continuous(np.array([pose.quats_wxyz for pose in poses]))
        channels.append((first, "translation", seconds, np.array([pose.root for pose in poses])))
        channels += [(node, "rotation", seconds, np.roll(quats[:, node - first], -1, 1)) for node in joints]
    glb.animate(facts.name, channels, "LINEAR")
    glb.write(path, glb.add("nodes", name=facts.name, children=performers))
