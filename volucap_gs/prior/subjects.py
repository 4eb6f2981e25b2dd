"""The people that a prior is trained on, and the examples that are drawn from their footage."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.start import IS_FACE_OR_HAND
from volucap_gs.body.armature import Armature, Bones
from volucap_gs.prior.network import Picture
from volucap_gs.prior.texels import TexelBody
from volucap_gs.scene.humanoid import JOINTS, PARENTS

_ONE_INSTANT, _RECOLOURED = 0.25, 0.7  # of the examples
_MAX_POSE_ERROR, _RADIANS_A_METRE = 0.013, 6  # metres
_MAX_SHAPE_ERROR = 0.012  # metres, on the trunk and the limbs
_THICKNESSES = np.where(IS_FACE_OR_HAND, 0.15, 1)


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    body: TexelBody
    footage: Footage


class Example(NamedTuple):
    subject: Subject
    inputs: list[Picture]
    targets: list[Picture]


def _with_pose_error(bones: Bones, armature: Armature, size: float, rng: Generator) -> Bones:
    """Bones that meet err alike, as a fit's do."""
    errors = rng.normal(0, size, (len(JOINTS), 6))
    for joint, parent in enumerate(PARENTS[1:].tolist(), 1):
        errors[joint] = 0.85 * errors[parent] + 0.5 * errors[joint]
    return armature.stepped(bones, _RADIANS_A_METRE * errors[:, :3], errors[:, 3:])


def with_shape_error(body: TexelBody, rng: Generator) -> TexelBody:
    """Another fit of the same person, so that the network must read their shape from the pictures, not recall it."""
    grid, drawn = body.grid, body.positions.new_tensor
    by_bone = body.binding.interpolate(body.nodes.weights @ drawn(rng.normal(size=(len(JOINTS), 1))))
    patches = grid.anchors.interpolate(grid.near @ drawn(rng.normal(size=(len(grid.near), 1))))
    share = body.binding.interpolate(body.nodes.weights @ drawn(_THICKNESSES[:, None]))
    heights = _MAX_SHAPE_ERROR * rng.random() * share * (by_bone + 0.7 * patches / patches.std())
    return replace(body, positions=body.positions + heights * body.normals)


def _recolouring(rng: Generator) -> NDArray:
    """A [3, 4] map of colours. A few people then show as many colours as a crowd."""
    if rng.random() > _RECOLOURED:
        return np.eye(3, 4)
    mixing = np.eye(3)[rng.permutation(3)] + rng.random() ** 2 * rng.random((3, 3))
    return np.column_stack([rng.uniform(0.7, 1.15, (3, 1)) * mixing / mixing.sum(1, keepdims=True), np.zeros(3)])


def draw_example(
    subject: Subject, rng: Generator, inputs: int, poses: int, views: int, may_recolour: bool = True
) -> Example:
    """Its targets are `views` of each of `poses`. They are none of the inputs, if the footage has enough."""
    footage, size = subject.footage, _MAX_POSE_ERROR * rng.random()
    colours = _recolouring(rng) if may_recolour else np.eye(3, 4)
    given, shown = (rng.integers(len(footage.frames), size=count).tolist() for count in (inputs, poses))
    given = given[:1] * inputs if rng.random() < _ONE_INSTANT else given
    places = {at: cycle(rng.permutation(len(footage.frames[at].small)).tolist()) for at in sorted({*given, *shown})}
    fitted = {at: _with_pose_error(footage.frames[at].bones, subject.body.armature, size, rng) for at in places}

    def picture(frame: int, bones: Bones) -> Picture:
        view = footage.view(frame, next(places[frame]))
        return Picture(
            bones, footage.frames[frame].expression, replace(view, colour=cv2.transform(view.colour, colours))
        )

    pictures = [picture(frame, fitted[frame]) for frame in given]
    return Example(subject, pictures, [picture(at, footage.frames[at].bones) for at in shown for _ in range(views)])
