"""Where people hide each other, with each drawn as spheres along their bones."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera
from volucap_gs.skeleton.crops import Region, are_seen
from volucap_gs.skeleton.landmarks import ANKLES, EARS, ELBOWS, HIPS, INDEXES, KNEES, SHOULDERS, TOE_TIPS, WRISTS

# With a radius in metres, which allows for clothes and for a frame's motion.
_BONES = [
    (SHOULDERS, HIPS, 0.15),
    (EARS, EARS[::-1], 0.15),
    (SHOULDERS, ELBOWS, 0.09),
    (ELBOWS, WRISTS, 0.09),
    (WRISTS, INDEXES, 0.13),
    (HIPS, KNEES, 0.12),
    (KNEES, ANKLES, 0.1),
    (ANKLES, TOE_TIPS, 0.1),
]
_STEPS = np.linspace(0, 1, 5)[:, None, None]
_TIGHT = 0.7  # of those radii: what surely hides something
_HIDDEN_WORTH = 0.15


class Spheres(NamedTuple):
    centres: NDArray
    radii: NDArray

    @classmethod
    def of(cls, people: Sequence[NDArray]) -> "Spheres":
        """From each person's landmarks."""
        parts = [
            (points[start] + _STEPS * (points[end] - points[start]), radius)
            for points in people
            for start, end, radius in _BONES
        ]
        centres = np.concatenate([np.zeros((0, 3)), *(each.reshape(-1, 3) for each, _ in parts)])
        is_known = np.isfinite(centres[:, 0])
        return cls(centres[is_known], np.repeat([radius for _, radius in parts], 2 * len(_STEPS))[is_known])

    def hide(self, camera: Camera, points: NDArray) -> NDArray:
        rays, offsets = points - camera.centre, self.centres - camera.centre
        depths = np.linalg.norm(rays, axis=1, keepdims=True)
        along = (rays / depths) @ offsets.T
        return (
            (along < depths - self.radii) & (np.square(offsets).sum(1) - along**2 < (_TIGHT * self.radii) ** 2)
        ).any(1)

    def visibility(self, camera: Camera, points: NDArray) -> float:
        return float((are_seen(camera, points) * np.where(self.hide(camera, points), _HIDDEN_WORTH, 1)).mean())


def without_others(crop: NDArray, camera: Camera, region: Region, own: Spheres, others: Spheres) -> NDArray:
    """With the other people painted over, where they do not lie behind this one."""
    if not len(others.radii):
        return crop
    centres, radii = map(np.concatenate, zip(own, others, strict=True))
    is_other, distances = np.arange(len(radii)) >= len(own.radii), np.linalg.norm(centres - camera.centre, axis=1)
    pixels = (len(crop) * region.places(camera, centres)).clip(-1e4, 1e4).astype(int)
    sizes = len(crop) * radii / region.side * np.linalg.norm(region.centre - camera.centre) / distances.clip(0.1)
    mask = np.zeros(crop.shape[:2], np.uint8)
    for index in np.argsort(-distances):
        cv2.circle(mask, pixels[index].tolist(), round(sizes[index]), int(is_other[index]), -1)
    return np.where(mask[..., None], np.median(crop[::8, ::8], (0, 1)).astype(np.uint8), crop)
