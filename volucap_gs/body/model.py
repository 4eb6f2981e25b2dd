"""The body as the fit sees it: a sample of skinned points, linear in its shape."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.makehuman import MakeHuman, load_makehuman, vertex_normals
from volucap_gs.geometry.transforms import normalized
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.humanoid import FINGERS, INDEX, JOINTS, NAMES, PARENTS, SIDES

_SPACING = 0.02  # metres between surface points
# Clothes, hair and shoes stand off the skin by this much on average, and vary by twice that.
_CLOTHING = 0.006
_BONE_ERROR = 2e-5  # metres: a skeleton's JSON is rounded to about this
_UNDER_GARMENTS = (
    ("pelvis", "spine", "chest", "upper_chest", "collar"),
    ("shoulder", "elbow"),
    ("hip",),
    ("knee",),
    ("ankle", "toes"),
    ("head",),
)
# [garments, joints]. Their thicknesses are the last of a body's shapes.
GARMENTS = np.array(
    [[name.removeprefix("left_").removeprefix("right_") in each for name in NAMES] for each in _UNDER_GARMENTS]
)


def t_pose(bind: NDArray, rest_from_bind: NDArray) -> NDArray:
    """From the joints in the A-pose. The pelvis is on the origin."""
    rest = np.zeros((len(JOINTS), 3))
    for joint, parent in enumerate(PARENTS[1:], 1):
        rest[joint] = rest[parent] + rest_from_bind[parent] @ (bind[joint] - bind[parent])
    return rest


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
        bind, ankle = self.bind_points(shape), INDEX["left_ankle"]
        rest = t_pose(bind, self.rest_from_bind)
        return rest + np.array([0, bind[ankle, 1] - bind[self.surface, 1].min() - rest[ankle, 1], 0])

    def shape_with(self, rest: NDArray) -> NDArray:
        """The likeliest shape that has these bones. Most shapes move some joint, if only a little."""
        bones = self.rest_from_bind[PARENTS[1:]] @ (self.shapes[1 : len(JOINTS)] - self.shapes[PARENTS[1:]])
        mean, changes = bones[..., 0].ravel(), bones[..., 1:].reshape(-1, self.shape_count)
        wanted, prior = (rest[1:] - rest[PARENTS[1:]]).ravel() - mean, np.eye(self.shape_count)
        shape = np.zeros(self.shape_count)
        error = _BONE_ERROR
        for _ in range(2):  # another program's skeleton fits less well, and so says less
            shape = np.linalg.solve(changes.T @ changes + error**2 * prior, changes.T @ wanted)
            error = max(_BONE_ERROR, 3 * float((changes @ shape - wanted).std()))
        return shape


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


def clothed(shapes: NDArray, weights: NDArray, normals: NDArray) -> NDArray:
    """From [1 + shapes, points, 3] to `BodyModel.shapes`, with one more shape for each garment's thickness."""
    clothing = _CLOTHING * (GARMENTS @ weights.T)[..., None] * normals
    stacked = np.concatenate([shapes[:1] + clothing.sum(0), shapes[1:], 2 * clothing])
    return np.ascontiguousarray(stacked.transpose(1, 2, 0))


@lru_cache(1)
def load_body(models: Path | None = None) -> BodyModel:
    source = load_makehuman(models)
    space, weights, quads = source.shape_space(), source.skin_weights(), source.quads
    vertices, normals, skin = space[0], vertex_normals(space[0], quads), np.unique(quads)
    sample = skin[np.unique(Voxels(vertices[skin], _SPACING).of_points, return_index=True)[1]]
    named = {joint.name: (source.bone_end(joint.bone, "head"), joint.name) for joint in JOINTS}
    named |= _markers(source, vertices, weights)
    shapes = np.concatenate([np.stack([space[:, rows].mean(1) for rows, _ in named.values()], 1), space[:, sample]], 1)
    weights = np.concatenate([np.eye(len(JOINTS))[[INDEX[joint] for _, joint in named.values()]], weights[sample]])
    normals = np.concatenate([np.zeros((len(named), 3)), normals[sample]])
    shapes = clothed(shapes, weights, normals)
    names = {name: index for index, name in enumerate(named)}
    return BodyModel(names, shapes, weights, normals, _rest_from_bind(shapes[: len(JOINTS), :, 0]))
