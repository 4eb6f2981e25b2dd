"""One performer's skin and eyeballs, as a textured, skinned mesh."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.body.armature import Armature
from volucap_gs.body.face import expression_offsets, on_face
from volucap_gs.body.makehuman import load_makehuman, vertex_normals
from volucap_gs.body.model import clothed, load_body
from volucap_gs.scene.humanoid import JOINTS

_TRIANGLES = [[0, 1, 2], [0, 2, 3]]  # of a quad


@dataclass(frozen=True, eq=False)
class BodySurface:
    """In the A-pose."""

    armature: Armature
    vertices: NDArray  # [V, 3]
    weights: NDArray  # [V, J]
    quads: NDArray  # [Q, 4]
    quad_uvs: NDArray  # [Q, 4, 2], from 0 to 1
    expression_offsets: NDArray  # [expressions, V, 3]

    @cached_property
    def normals(self) -> NDArray:
        return vertex_normals(self.vertices, self.quads)

    @cached_property
    def triangles(self) -> NDArray:
        return self.quads[:, _TRIANGLES].reshape(-1, 3)

    @cached_property
    def uvs(self) -> NDArray:
        """[triangles, 3, 2]."""
        return self.quad_uvs[:, _TRIANGLES].reshape(-1, 3, 2)

    @cached_property
    def moves_with_expression(self) -> NDArray:
        """By vertex. It includes the inside of the mouth."""
        return np.count_nonzero(self.expression_offsets, (0, 2)) > 0

    @cached_property
    def areas(self) -> NDArray:
        a, b, c = self.vertices[self.triangles.T]
        return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def interpolated(values: NDArray, vertices: NDArray, barycentrics: NDArray) -> NDArray:
    """[V, C] values, inside the triangles of these [N, 3] vertices."""
    return np.einsum("nk,nkc->nc", barycentrics.astype("f4"), values.astype("f4")[vertices])


def load_surface(rest: NDArray, models: Path | None = None) -> BodySurface:
    """Of the body whose T-pose has these joints."""
    return shaped_surface(load_body(models).shape_with(rest), float(rest[0, 1]), models)


def shaped_surface(shape: NDArray, pelvis_height: float, models: Path | None = None) -> BodySurface:
    model, source = load_body(models), load_makehuman(models)
    space, (quads, uvs) = source.shape_space(), source.surface()
    rows, own_quads = np.unique(quads, return_inverse=True)
    weights, outward = (
        source.skin_weights()[rows],
        vertex_normals(space[0], quads) * (1 - on_face(source, space[0]))[:, None],
    )
    vertices = clothed(space[:, rows], weights, outward[rows]) @ np.append(1, shape)
    armature = Armature(model.bind_points(shape)[: len(JOINTS)], model.rest_from_bind, pelvis_height)
    offsets = expression_offsets(models)[:, rows]
    return BodySurface(armature, vertices, weights.astype(np.float32), own_quads.reshape(-1, 4), uvs, offsets)
