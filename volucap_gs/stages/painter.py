"""Finished pictures of splats, with their view-dependent colour."""

import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.errors import UserError
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.render.devices import open_backend
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.stages.colours import Colour
from volucap_gs.stages.footage import usable_cores


class Painter:
    def __init__(self, device: str) -> None:
        self._backend = open_backend(device, usable_cores())
        self.description = self._backend.description
        self._held: tuple[Splats, SplatTensors] | None = None  # frozen time goes to the device once

    def picture(self, splats: Splats, camera: Camera, background: Colour | None) -> NDArray:
        """[H, W, 3] uint8 over the background; without one, [H, W, 4] with straight alpha, as a PNG holds it."""
        try:
            rgba = self._premultiplied(splats, camera)
            colour, alpha = rgba[:3], rgba[3:]
            if background is None:
                planes = torch.cat([colour / alpha.clamp(min=1e-6), alpha])
            else:
                planes = colour + (1 - alpha) * torch.tensor(background, device=rgba.device)[:, None, None] / 255
            levels = (255 * planes).round().clamp(0, 255).to(torch.uint8)
        except torch.cuda.OutOfMemoryError:
            raise UserError(f"{self.description} ran out of memory: choose a smaller size, or --device cpu.") from None
        return np.ascontiguousarray(levels.permute(1, 2, 0).cpu().numpy())

    @torch.no_grad()
    def _premultiplied(self, splats: Splats, camera: Camera) -> torch.Tensor:
        device = self._backend.device
        if not len(splats):
            return torch.zeros(4, camera.lens.height, camera.lens.width, device=device)
        if self._held is None or self._held[0] is not splats:
            self._held = splats, SplatTensors.of(splats, device)
        return self._backend.rasterize(self._held[1], DeviceCamera.of(camera, device), splats.sh_degree).rgba
