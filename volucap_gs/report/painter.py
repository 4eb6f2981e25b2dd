"""Renders one frame's splats to arrays."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.geometry import sh
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

SOLID = 0.5  # the alpha from which a pixel has a surface
_SAMPLE, _CLUMP = 5000, 0.02


def _subject_sample(splats: Splats) -> NDArray:
    """For framing: firm splats' positions, without any small clump that floats far from the rest."""
    firm = splats.means[splats.opacity_logits >= np.median(splats.opacity_logits)]
    sample = np.asarray(firm[:: max(1, len(firm) // _SAMPLE)], float)
    low, high = np.quantile(sample, [_CLUMP, 1 - _CLUMP], axis=0, method="nearest")
    reach = (high - low).max() / 3
    return sample[((sample >= low - reach) & (sample <= high + reach)).all(1)]


class Painter:
    def __init__(self, splats: Splats, backend: Backend) -> None:
        self.backend, self.splats = backend, SplatTensors.of(splats, backend.device)
        self.positions = _subject_sample(splats) if len(splats) else np.zeros((0, 3))

    @torch.no_grad()
    def _drawn(self, splats: SplatTensors, camera: Camera, sh_degree: int) -> NDArray:
        if not len(splats.means):
            return np.zeros((camera.lens.height, camera.lens.width, 4), np.float32)
        rgba = self.backend.rasterize(splats, DeviceCamera.of(camera, self.backend.device), sh_degree).rgba
        return cv2.merge(list(rgba.cpu().numpy()))

    def rgba(self, camera: Camera, sh_degree: int = sh.MAX_DEGREE) -> NDArray:
        """[H, W, 4] float32, premultiplied."""
        return self._drawn(self.splats, camera, min(sh_degree, self.splats.sh_degree)).clip(0, 1)

    def depth(self, camera: Camera) -> NDArray:
        """[H, W] float32; infinite where there is no surface. Each splat is painted with its depth as its colour."""
        row = torch.tensor(camera.cam_from_world[2], dtype=torch.float32, device=self.backend.device)
        depths = self.splats.means @ row[:3] + row[3]
        painted = self.splats._replace(sh_dc=((depths - 0.5) / sh.DC)[:, None, None].repeat(1, 1, 3))
        drawn = self._drawn(painted, camera, 0)
        alpha = drawn[..., 3]
        return np.where(alpha >= SOLID, drawn[..., 0] / np.maximum(alpha, SOLID), np.float32(np.inf))
