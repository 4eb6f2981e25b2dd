"""Renders one frame's splats to arrays."""

from functools import cached_property

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.geometry import sh
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import subject_sample

SURFACE_ALPHA = 0.5  # the alpha from which a pixel has a surface


class Renderer:
    def __init__(self, splats: Splats, backend: Backend) -> None:
        self.backend, self._on_host = backend, splats

    @cached_property
    def splats(self) -> SplatTensors:
        return SplatTensors.of(self._on_host, self.backend.device)

    @cached_property
    def positions(self) -> NDArray:
        return subject_sample(self._on_host)

    @torch.no_grad()
    def _planes(self, splats: SplatTensors, camera: Camera, sh_degree: int) -> torch.Tensor:
        if not len(splats.means):
            return torch.zeros(4, camera.lens.height, camera.lens.width, device=self.backend.device)
        return self.backend.rasterize(splats, DeviceCamera.of(camera, self.backend.device), sh_degree).rgba

    def _render(self, splats: SplatTensors, camera: Camera, sh_degree: int) -> NDArray:
        return cv2.merge(list(self._planes(splats, camera, sh_degree).cpu().numpy()))

    def image(self, camera: Camera, background: tuple[int, int, int] | None) -> NDArray:
        """[H, W, 3] uint8 over the background; without one, [H, W, 4] with straight alpha, as a PNG holds it."""
        try:
            rgba = self._planes(self.splats, camera, self.splats.sh_degree)
            colour, alpha = rgba[:3], rgba[3:]
            if background is None:
                planes = torch.cat([colour / alpha.clamp(min=1e-6), alpha])
            else:
                planes = colour + (1 - alpha) * torch.tensor(background, device=rgba.device)[:, None, None] / 255
            levels = (255 * planes).round().clamp(0, 255).to(torch.uint8)
        except torch.cuda.OutOfMemoryError:
            card = self.backend.description
            raise UserError(f"{card} ran out of memory: choose a smaller size, or --device cpu.") from None
        return np.ascontiguousarray(levels.permute(1, 2, 0).cpu().numpy())

    def rgba(self, camera: Camera, sh_degree: int = sh.MAX_DEGREE) -> NDArray:
        """[H, W, 4] float32, premultiplied."""
        return self._render(self.splats, camera, min(sh_degree, self.splats.sh_degree)).clip(0, 1)

    def depth(self, camera: Camera) -> NDArray:
        """[H, W] float32; infinite where there is no surface. Each splat's depth is rendered as its colour."""
        row = torch.tensor(camera.cam_from_world[2], dtype=torch.float32, device=self.backend.device)
        depths = self.splats.means @ row[:3] + row[3]
        coloured = self.splats._replace(sh_dc=((depths - 0.5) / sh.DC)[:, None, None].repeat(1, 1, 3))
        rendered = self._render(coloured, camera, 0)
        alpha = rendered[..., 3]
        return np.where(alpha >= SURFACE_ALPHA, rendered[..., 0] / np.maximum(alpha, SURFACE_ALPHA), np.float32(np.inf))
