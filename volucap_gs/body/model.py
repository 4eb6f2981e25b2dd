"""The body as the fit sees it: a sample of skinned points, linear in its shape."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.makehuman import MakeHuman
from volucap_gs.geometry.transforms import normalized
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.humanoid import FINGERS, INDEX, JOINTS, NAMES, PARENTS, SIDES

_SPACING = 0.02  # metres between surface points
# Clothes, hair and shoes stand off the skin by this much on average, and vary by twice that.
_CLOTHING = 0.006
_GARMENTS = (
    ("pelvis", "spine", "chest", "upper_chest", "collar"),
    ("shoulder", "elbow"),
    ("hip",),
    ("knee",),
    ("ankle", "toes"),
    ("head",),
)


@dataclass(frozen=True, eq=False)
class BodyModel:
    """Its points are the joints, then markers such as the nose, then the surface. It is skinned in an A-pose."""

    names: dict[str, int]  # of the joints and the markers
    shapes: NDArray  # [points, 3, 1 + shapes]: the mean, then a standard deviation of each shape
    weights: NDArray  # [points, joints]
    normals: NDArray  # [points, 3]; zero off the surface
    rest_from_bind: NDArray  # [joints, 3, 3]: each bone's rotation from the A-pose to the T-pose

    @property
    def surface(self) -> slice:
        return slice(len(self.names), None)

    @property
    def shape_count(self) -> int:
        return self.shapes.shape[2] - 1

    def bind_points(self, shape: NDArray) -> NDArray:
        return self.shapes @ np.append(1, shape)

    def rest_joints(self, shape: NDArray) -> NDArray:
        """The T-pose, with the pelvis over the origin."""
        bind = self.bind_points(shape)
        rest = np.zeros((len(JOINTS), 3))
        for joint, parent in enumerate(PARENTS[1:], 1):
            rest[joint] = rest[parent] + self.rest_from_bind[parent] @ (bind[joint] - bind[parent])
        ankle = INDEX["left_ankle"]
        return rest + np.array([0, bind[ankle, 1] - bind[self.surface, 1].min() - rest[ankle, 1], 0])


def _aligned(targets: list, directions: list) -> NDArray:
    """The first pair exactly, and any second as well as can be."""
    weights = [np.inf, 1][: len(targets)]
    return Rotation.align_vectors(targets, normalized(np.array(directions)), weights)[0].as_matrix()


def _rest_from_bind(joints: NDArray) -> NDArray:
    at, rotations = dict(zip(NAMES, joints, strict=True)), {}
    for side, sign in zip(SIDES, (1, -1), strict=True):

        def span(start: str, end: str, side: str = side) -> NDArray:
            return at[f"{side}_{end}"] - at[f"{side}_{start}"]

        upper, lower, outward = span("shoulder", "elbow"), span("elbow", "wrist"), [sign, 0, 0]
        for name, bone in ("shoulder", upper), ("elbow", lower):  # the elbow then bends about Y
            rotations[f"{side}_{name}"] = _aligned([outward, [0, -sign, 0]], [bone, np.cross(upper, lower)])
        hand = _aligned([outward, [0, 0, 1]], [span("wrist", "middle_1"), span("pinky_1", "index_1")])
        rotations |= {f"{side}_{name}": hand for name in ("wrist", *(f"{f}_{n}" for f in FINGERS for n in (1, 2, 3)))}
        for name, end in ("hip", "knee"), ("knee", "ankle"):
            rotations[f"{side}_{name}"] = _aligned([[0, -1, 0]], [span(name, end)])
    return np.array([rotations.get(name, np.eye(3)) for name in NAMES])


def _markers(source: MakeHuman, vertices: NDArray, weights: NDArray) -> dict[str, tuple[NDArray, str]]:
    """By name, the vertices whose mean it is, and the joint that carries it."""
    skin = np.unique(source.quads)

    def extreme(joint: str, direction: tuple[float, float, float]) -> tuple[NDArray, str]:
        own = skin[weights[skin, INDEX[joint]] > 0.5]
        return own[np.argsort(-vertices[own] @ direction)[:8]], joint

    markers = {"nose": extreme("head", (0, 0, 1))}
    for side, sign in zip(SIDES, (1, -1), strict=True):
        markers[f"{side}_eye"] = source.group(f"joint-{side[0]}-eye"), "head"
        markers[f"{side}_ear"] = extreme("head", (sign, 0, 0))
        markers[f"{side}_heel"] = extreme(f"{side}_ankle", (0, -0.4, -1))
        markers[f"{side}_toe_tip"] = source.bone_end(f"{side.title()}ToeBase", "tail"), f"{side}_toes"
        for finger in FINGERS:
            last = f"{side}_{finger}_3"
            markers[f"{side}_{finger}_tip"] = source.bone_end(JOINTS[INDEX[last]].bone, "tail"), last
    return markers


@lru_cache(1)
def load_body(models: Path | None = None) -> BodyModel:
    source = MakeHuman(models)
    space, weights, quads = source.shape_space(), source.skin_weights(), source.quads
    vertices, normals = space[0], np.zeros_like(space[0])
    np.add.at(normals, quads, np.cross(*(vertices[quads[:, k + 2]] - vertices[quads[:, k]] for k in (0, 1)))[:, None])
    skin = np.unique(quads)
    sample = skin[np.unique(Voxels(vertices[skin], _SPACING).of_points, return_index=True)[1]]
    named = {joint.name: (source.bone_end(joint.bone, "head"), joint.name) for joint in JOINTS}
    named |= _markers(source, vertices, weights)
    shapes = np.concatenate([np.stack([space[:, rows].mean(1) for rows, _ in named.values()], 1), space[:, sample]], 1)
    weights = np.concatenate([np.eye(len(JOINTS))[[INDEX[joint] for _, joint in named.values()]], weights[sample]])
    normals = np.concatenate([np.zeros((len(named), 3)), normalized(normals[sample])])
    parts = np.array(
        [[name.removeprefix("left_").removeprefix("right_") in each for name in NAMES] for each in _GARMENTS]
    )
    clothing = _CLOTHING * (parts @ weights.T)[..., None] * normals
    shapes[0] += clothing.sum(0)
    shapes = np.ascontiguousarray(np.concatenate([shapes, 2 * clothing]).transpose(1, 2, 0))
    names = {name: index for index, name in enumerate(named)}
    return BodyModel(names, shapes, weights, normals, _rest_from_bind(shapes[: len(JOINTS), :, 0]))
