"""The matched joints of another skeleton: in one pose, or through all frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import Similarity, normalized


@dataclass(frozen=True, eq=False)
class SourceJoints:
    """By our joints' names, in the file's space. A single pose is one frame."""

    positions: Mapping[str, NDArray]  # [frames, 3]
    rotations: Mapping[str, Rotation]

    @classmethod
    def from_transforms(cls, transforms: NDArray, nodes: Mapping[str, int]) -> Self:
        """From [frames, nodes, 4, 4]. Raises ValueError if a joint is scaled to nothing."""
        rotations = {}
        for joint, node in nodes.items():
            axes = normalized(transforms[:, node, :3, :3].mT).mT
            volumes = np.linalg.det(axes)
            if np.abs(volumes).min() < 1e-3:
                raise ValueError(joint)
            rotations[joint] = Rotation.from_matrix(axes * np.sign(volumes)[:, None, None])
        return cls({joint: transforms[:, node, :3, 3] for joint, node in nodes.items()}, rotations)

    def frame(self, index: int) -> Self:
        positions = {joint: each[[index]] for joint, each in self.positions.items()}
        return type(self)(positions, {joint: each[[index]] for joint, each in self.rotations.items()})

    def moved(self, new_from_old: Similarity) -> Self:
        turn = Rotation.from_matrix(new_from_old.rotation)
        positions = {joint: new_from_old.apply(each) for joint, each in self.positions.items()}
        return type(self)(positions, {joint: turn * each for joint, each in self.rotations.items()})

    def span(self, start: str, end: str) -> NDArray:
        return self.positions[end] - self.positions[start]

    def middle(self, joint: str) -> NDArray:
        return (self.positions[f"left_{joint}"] + self.positions[f"right_{joint}"]) / 2

    @property
    def leg_length(self) -> float:
        bones = (("hip", "knee"), ("knee", "ankle"))
        spans = [self.span(f"{side}_{start}", f"{side}_{end}") for side in ("left", "right") for start, end in bones]
        return float(np.median(np.linalg.norm(spans, axis=2).sum(0)) / 2)

    @property
    def up(self) -> NDArray:
        """[frames, 3]: from the feet to the shoulders."""
        return normalized(self.middle("shoulder") - self.middle("ankle"))

    @property
    def left(self) -> NDArray:
        return normalized(self.span("right_hip", "left_hip"))

    @property
    def uprightness(self) -> NDArray:
        """[frames]: 1 where trunk and legs are in one line, and the shoulders are square to the hips."""
        trunk = normalized(self.middle("shoulder") - self.middle("hip"))
        bones = [
            self.span(f"{s}_{a}", f"{s}_{b}")
            for s in ("left", "right")
            for a, b in (("knee", "hip"), ("ankle", "knee"))
        ]
        cosines = [np.vecdot(trunk, normalized(bone)) for bone in bones]
        return np.min([*cosines, np.vecdot(self.left, normalized(self.span("right_shoulder", "left_shoulder")))], 0)

    @property
    def is_standing(self) -> bool:
        """Of a rest pose. In some BVH files it is no pose at all: every bone points along one axis."""
        return bool(self.uprightness[0] > 0.8)
