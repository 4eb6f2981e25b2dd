"""Where each texel of the body's UV map lies on its surface. All bodies share that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from volucap_gs.body.surface import BodySurface, interpolated


@dataclass(frozen=True, eq=False)
class TexelLayout:
    is_used: NDArray  # [side, side], with v as the row
    triangles: NDArray  # [T]: of each texel that is used
    vertices: NDArray  # [T, 3]: that triangle's
    barycentrics: NDArray  # [T, 3]

    @classmethod
    def of(cls, surface: BodySurface, side: int) -> Self:
        triangles, corners = np.full((side, side), -1, np.int32), surface.uvs * side - 0.5
        for index, each in enumerate((16 * corners).round().astype(np.int32)):
            cv2.fillConvexPoly(triangles, each, (index,), shift=4)
        is_used = triangles >= 0
        corners = corners[triangles[is_used]] - np.argwhere(is_used)[:, None, ::-1]
        after, before = np.roll(corners, -1, 1), np.roll(corners, 1, 1)
        areas = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
        areas = (areas * np.sign(areas.sum(1, keepdims=True))).clip(1e-9)
        return cls(
            is_used, triangles[is_used], surface.triangles[triangles[is_used]], areas / areas.sum(1, keepdims=True)
        )

    def only(self, chosen: NDArray) -> Self:
        is_used = self.is_used.copy()
        is_used[self.is_used] = chosen
        return type(self)(is_used, self.triangles[chosen], self.vertices[chosen], self.barycentrics[chosen])

    def at(self, values: NDArray) -> NDArray:
        """From [V, C] to [T, C]."""
        return interpolated(values, self.vertices, self.barycentrics)

    def tangents(self, surface: BodySurface) -> NDArray:
        """[T, 2, 3]: the step on the surface from a texel to the next, along u and along v."""
        corners, uvs = surface.vertices[surface.triangles], surface.uvs * len(self.is_used)
        return (np.linalg.pinv(uvs[:, 1:] - uvs[:, :1]) @ (corners[:, 1:] - corners[:, :1]))[self.triangles]

    @cached_property
    def nearest(self) -> NDArray:
        """[side, side]: the row of the nearest texel that is used."""
        rows = self.is_used.cumsum().reshape(self.is_used.shape) - 1
        return rows[tuple(distance_transform_edt(~self.is_used, return_distances=False, return_indices=True))]

    def image(self, values: NDArray) -> NDArray:
        """From [T, C] to [side, side, C]. Each island's edge is repeated outwards."""
        return values[self.nearest]
