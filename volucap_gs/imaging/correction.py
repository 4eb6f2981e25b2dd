"""A camera's colour and rotation error, and its view with both corrected."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import rigid
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View


class Correction(NamedTuple):
    gains: NDArray  # [3]: its red, green and blue levels relative to the typical camera's
    rotation: NDArray  # [3]: a rotation vector in the camera's own axes, from the calibrated camera to the true one

    @classmethod
    def from_degrees(cls, gains: Sequence[float], rotation: Sequence[float]) -> Self:
        return cls(np.array(gains), np.radians(rotation))

    def aimed(self, camera: Camera) -> Camera:
        true_from_calibrated = rigid(Rotation.from_rotvec(self.rotation).as_matrix(), np.zeros(3))
        return replace(camera, cam_from_world=true_from_calibrated @ camera.cam_from_world)

    def applied(self, view: View) -> View:
        if self.rotation.any():
            view = replace(view, camera=self.aimed(view.camera))
        if (self.gains != 1).any() and view.colour.size:
            table = (np.arange(256)[None, :, None] / self.gains).round().clip(0, 255).astype(np.uint8)
            table[:, 254:] = 255  # clipped pixels stay white, or they would come out tinted
            plate = view.plate and view.plate._replace(colour=cv2.LUT(view.plate.colour, table))
            view = replace(view, colour=cv2.LUT(view.colour, table), plate=plate)
        return view


def rotation_jacobian(lens: Lens, pixels: NDArray) -> NDArray:
    """[N, 2, 3]: the Jacobian of each pixel's position by a rotation about the camera's axes."""
    x, y = ((pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy)).T
    across, down = np.stack([-x * y, 1 + x * x, -y], 1), np.stack([-1 - y * y, x * y, x], 1)
    return np.stack([lens.fx * across, lens.fy * down], 1)


def shift_px(lens: Lens, rotation: NDArray) -> float:
    """How far a rotation moves the image: the root mean square at the centres of its four quarters."""
    quarters = np.array([[1, 1], [1, 3], [3, 1], [3, 3]]) * (lens.width / 4, lens.height / 4)
    return float(np.sqrt(np.square(rotation_jacobian(lens, quarters) @ rotation).sum(1).mean()))
