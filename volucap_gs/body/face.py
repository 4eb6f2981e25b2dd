"""How an expression moves the body's vertices."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.body.makehuman import MakeHuman, load_makehuman
from volucap_gs.scene.expression import BLEND_SHAPES

# By angle of gaze, the face units that turn the eyes that way, and those that turn them back.
_GAZE_UNITS = (
    (("eyeLookOutLeft", "eyeLookInRight"), ("eyeLookInLeft", "eyeLookOutRight")),
    (("eyeLookUpLeft", "eyeLookUpRight"), ("eyeLookDownLeft", "eyeLookDownRight")),
)


def _gaze_offsets(source: MakeHuman, vertices: NDArray) -> list[NDArray]:
    """For one radian. The lids follow the eyeballs."""
    eyeball = source.group("helper-l-eye")
    front = eyeball[vertices[eyeball, 2].argmax()]
    radius, offsets = np.linalg.norm(vertices[front] - vertices[eyeball].mean(0)), []
    for axis, units in enumerate(_GAZE_UNITS):
        there, back = (np.sum([source.face_unit(name) for name in names], 0) for names in units)
        offsets.append((there - back) * radius / (there - back)[front, axis])
    return offsets


@lru_cache(1)
def expression_offsets(models: Path | None) -> NDArray:
    """[expressions, vertices, 3] in metres, for all of MakeHuman's vertices."""
    source = load_makehuman(models)
    gaze = _gaze_offsets(source, source.shape_space()[0])
    return np.array([*map(source.face_unit, BLEND_SHAPES), *gaze], np.float32)


def on_face(source: MakeHuman, vertices: NDArray) -> NDArray:
    """From 0 to 1 for each of the average body's vertices: where there is neither hair nor cloth."""
    _, y, z = (vertices - vertices[source.group("joint-l-eye")].mean(0)).T
    return np.interp(y, [-0.14, -0.11, 0.03, 0.07], [0, 1, 1, 0]) * np.interp(z, [-0.08, -0.04], [0, 1])
