"""Upright, undistorted crops round a point on the stage, as a camera that is aimed at it would see them."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.dataset.dataset import Dataset
from volucap_gs.geometry.transforms import normalized
from volucap_gs.io.media.image_reader import jpeg_reduction
from volucap_gs.scene.camera import Camera

_NODES = 17  # along a crop's side: the map between them is linear enough
_PIXELS_A_METRE = 600  # what a hand's crop can use


class Region(NamedTuple):
    centre: NDArray
    up: NDArray
    side: float  # metres

    def _axes(self, camera: Camera) -> NDArray:
        """Rows: right, down and forward."""
        forward = normalized(self.centre - camera.centre)
        right = normalized(np.cross(forward, self.up + 1e-3 * camera.rotation[0]))
        return np.stack([right, np.cross(forward, right), forward])

    def points(self, camera: Camera, places: NDArray) -> NDArray:
        """On the stage, for [N, 2] places from 0 to 1 across the crop."""
        return self.centre + self.side * (places - 0.5) @ self._axes(camera)[:2]

    def places(self, camera: Camera, points: NDArray) -> NDArray:
        local = (points - camera.centre) @ self._axes(camera).T
        return 0.5 + local[:, :2] / local[:, 2:].clip(0.01) * np.linalg.norm(self.centre - camera.centre) / self.side


def are_seen(camera: Camera, points: NDArray) -> NDArray:
    """Without distortion, whose polynomial folds far points back into the image."""
    lens = camera.lens
    pixels, depths = camera.with_lens(lens.without_distortion()).project(points)
    return (depths > 0.1) & ((pixels > 0) & (pixels < (lens.width, lens.height))).all(1)


class FrameImages:
    """A frame's images, each read when it is first cropped."""

    def __init__(self, dataset: Dataset, number: int) -> None:
        self._dataset, self._shots, self._images = dataset, dataset.take.shots[number], dict[str, NDArray]()
        fitted, self.faults = dataset.each_view(number, lambda camera, _: camera)
        self.cameras = list(fitted.values())

    def _image(self, camera: Camera) -> NDArray:
        if camera.name not in self._images:
            pixels_a_metre = camera.pixels_a_metre_at(self._dataset.stage.focus)
            shrink = jpeg_reduction(pixels_a_metre / _PIXELS_A_METRE)
            self._images[camera.name] = self._dataset.reader.colour(self._shots[camera.name], shrink)
        return self._images[camera.name]

    def crop(self, camera: Camera, region: Region, side: int) -> NDArray:
        """Black where the camera has no image. Raises `UnreadableImage`."""
        image, steps = self._image(camera), np.linspace(0.5, side - 0.5, _NODES) / side
        points = region.points(camera, np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2))
        nodes = np.nan_to_num(camera.project(points)[0]).clip(-1e5, 1e5) * image.shape[1] / camera.lens.width
        nodes = nodes.reshape(_NODES, _NODES, 2).astype(np.float32)
        middle = _NODES // 2
        shrink = max(1, round(float(np.linalg.norm(nodes[middle, middle + 1] - nodes[middle, middle])) * _NODES / side))
        low = (nodes.min((0, 1)) - 2 * shrink).clip(0, np.array(image.shape[1::-1]) - shrink).astype(int)
        high = np.maximum(nodes.max((0, 1)) + 2 * shrink, low + shrink).astype(int)
        patch = cv2.resize(
            image[low[1] : high[1], low[0] : high[0]], None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA
        )
        # Bilinear interpolation from the first node to the last, along each axis in turn.
        weights = (1 - np.abs(np.linspace(0, _NODES - 1, side)[:, None] - np.arange(_NODES))).clip(0).astype(np.float32)
        xs, ys = weights @ ((nodes - low) / shrink - 0.5).astype(np.float32).transpose(2, 0, 1) @ weights.T
        return cv2.remap(patch, xs, ys, cv2.INTER_LINEAR)
