"""A view on the device, laid out for the image loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from volucap_gs.imaging.despill import despill
from volucap_gs.imaging.plate_background import upsample_to
from volucap_gs.render.backend import DeviceCamera
from volucap_gs.render.loss import MATTE_PLANES
from volucap_gs.scene.view import View


def target_planes(view: View, allocate: Callable[[tuple[int, ...]], Tensor] | None = None) -> Tensor:
    """On the host."""
    plate = view.plate
    shape = MATTE_PLANES + 4 * bool(plate), *view.matte.shape
    planes = allocate(shape) if allocate else torch.empty(shape, dtype=torch.uint8)
    pixels = planes.numpy()
    cv2.split(view.colour, list(pixels[:3]))
    pixels[3] = view.matte
    valid = np.multiply(view.valid, np.uint8(255), out=pixels[4])
    if plate:
        cv2.split(plate.colour, list(pixels[5:8]))
        np.bitwise_and(upsample_to(plate.matte_weight, view), valid, out=pixels[8])
        valid &= upsample_to(plate.legible, view)
    else:
        despill(pixels[:3], pixels[3])
    return planes


@dataclass(frozen=True, eq=False)
class Target:
    camera: DeviceCamera
    pixels: Tensor  # uint8 [5 or 9, H, W]: RGB, matte and validity; then the plate's RGB and the alpha loss weight
    time: float = 0.0  # in the model's own units
    is_masked: bool = True

    @classmethod
    def of(cls, view: View, device: torch.device, planes: Tensor | None = None) -> Self:
        pixels = (target_planes(view) if planes is None else planes).to(device, non_blocking=True)
        return cls(DeviceCamera.of(view.camera, device), pixels, is_masked=view.is_masked)
