"""Rigid and similarity transforms, in float64."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray


def rigid(rotation: NDArray, translation: NDArray) -> NDArray:
    """The [4, 4] matrix of `rotation @ x + translation`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def invert_rigid(matrix: NDArray) -> NDArray:
    rotation = matrix[:3, :3].T
    return rigid(rotation, -rotation @ matrix[:3, 3])


def transform_points(matrix: NDArray, points: NDArray) -> NDArray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def normalized(vectors: NDArray) -> NDArray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def look_at(eye: NDArray, target: NDArray, up: NDArray) -> NDArray:
    """`cam_from_world` of a level camera: x right, y down, z forward."""
    forward = normalized(target - eye)
    right = normalized(np.cross(forward, up))
    rotation = np.stack([right, np.cross(forward, right), forward])
    return rigid(rotation, -rotation @ eye)


@dataclass(frozen=True, eq=False)
class Similarity:
    """`scale * rotation @ x + translation`."""

    scale: float = 1.0
    rotation: NDArray = field(default_factory=lambda: np.eye(3))
    translation: NDArray = field(default_factory=lambda: np.zeros(3))

    def apply(self, points: NDArray) -> NDArray:
        moved = np.asarray(points, np.float64) @ self.rotation.T
        moved *= self.scale
        moved += self.translation
        return moved

    def inverse(self) -> Self:
        return type(self)(1 / self.scale, self.rotation.T, -self.rotation.T @ self.translation / self.scale)

    def __matmul__(self, first: "Similarity") -> Self:
        return type(self)(self.scale * first.scale, self.rotation @ first.rotation, self.apply(first.translation))
