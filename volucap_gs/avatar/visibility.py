"""What a camera sees of a surface that is given as points."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.body.armature import Bones, blended_bones, transformed
from volucap_gs.geometry.transforms import normalized
from volucap_gs.imaging.morphology import window_minimum
from volucap_gs.scene.camera import Camera

_DEPTH_SLACK = 0.015  # metres, beside one spacing
_FAR = 1e9  # OpenCV's erosion makes infinity finite at the border


def pixels_per_metre(camera: Camera, points: NDArray) -> float:
    return camera.pixels_a_metre_at(points[:: 1 + len(points) // 100].mean(0))


class SurfacePoints(NamedTuple):
    positions: NDArray  # [N, 3]
    normals: NDArray  # [N, 3]
    spacing: float  # metres

    def posed(self, weights: NDArray, bones: Bones) -> Self:
        transforms = blended_bones(weights, bones)
        normals = normalized(np.einsum("nab,nb->na", transforms[..., :3], self.normals))
        return self._replace(positions=transformed(transforms, self.positions), normals=normals)

    def radius_in(self, camera: Camera, margin: float = 0) -> int:
        """In pixels, at which the points leave no gaps."""
        return max(1, round((0.6 * self.spacing + margin) * pixels_per_metre(camera, self.positions)))

    def visible(self, camera: Camera) -> tuple[NDArray, NDArray, NDArray]:
        """The rows of those in front, their flat pixel indices, and the cosines at which they are seen."""
        rows, pixels, depths = camera.pixels_in_image(self.positions.T)
        shape, rays = (camera.lens.height, camera.lens.width), camera.centre.astype("f4") - self.positions[rows]
        fronts = window_minimum(shape, pixels, depths, self.radius_in(camera))
        cosines = np.einsum("na,na->n", rays, self.normals[rows]) / np.sqrt(np.einsum("na,na->n", rays, rays))
        is_seen = (depths < fronts + _DEPTH_SLACK + self.spacing) & (cosines > 0)
        return rows[is_seen], pixels[is_seen], cosines[is_seen]

    def depth_map(self, camera: Camera, margin: float = 0) -> NDArray:
        """Infinite beyond `margin` from the silhouette."""
        _, pixels, depths = camera.pixels_in_image(self.positions.T)
        image = np.full((camera.lens.height, camera.lens.width), _FAR, np.float32)
        np.minimum.at(image.reshape(-1), pixels, depths.astype(np.float32))
        fronts = cv2.erode(image, np.ones((2 * self.radius_in(camera, margin) + 1,) * 2, np.uint8))
        return np.where(fronts < _FAR, fronts, np.inf)
