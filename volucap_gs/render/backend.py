"""What the trainer needs from a back end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from volucap_gs.render.gsplat_constants import BLUR_PX2
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

ADAM_BETA1, ADAM_BETA2 = 0.9, 0.99
ADAM_EPSILON = 1e-12
TILE = 32  # pixels: the side of the squares that a render can leave out


class SplatTensors(NamedTuple):
    """`Splats` on a device, in float32. DC is separate because it has its own learning rate."""

    means: Tensor  # [N, 3]
    log_scales: Tensor  # [N, 3]
    quats_wxyz: Tensor  # [N, 4], of any length
    opacity_logits: Tensor  # [N]
    sh_dc: Tensor  # [N, 1, 3]
    sh_rest: Tensor  # [N, K - 1, 3]

    @classmethod
    def of(cls, splats: Splats, device: torch.device) -> Self:
        arrays = splats.means, splats.log_scales, splats.quats_wxyz, splats.opacity_logits
        parts = *arrays, splats.sh[:, :1], splats.sh[:, 1:]
        return cls(*(torch.tensor(np.ascontiguousarray(part, np.float32), device=device) for part in parts))

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh_rest.shape[1] + 1) - 1

    @classmethod
    def joined(cls, *parts: "SplatTensors") -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def rows(self, indices: Tensor) -> Self:
        return type(self)(*(part.index_select(0, indices) for part in self))

    def detached(self) -> Self:
        return type(self)(*(part.detach() for part in self))

    def to_splats(self) -> Splats:
        means, log_scales, quats, logits, dc, rest = (part.detach().cpu().numpy().copy() for part in self)
        return Splats(means, log_scales, quats, logits, np.concatenate([dc, rest], 1))


@dataclass(frozen=True, eq=False)
class DeviceCamera:
    """A pinhole camera whose matrices are copied to the device once, not at every step."""

    host: Camera
    cam_from_world: Tensor  # [4, 4]
    intrinsics: Tensor  # [3, 3]
    centre: Tensor  # [3]
    blur_px2: float = BLUR_PX2  # gsplat's eps2d; with less, a pixel shows what a closer camera would see at its centre
    tiles: Tensor | None = None  # [down, across] bool: the tiles to draw, or else all. The others are transparent

    @classmethod
    def of(cls, camera: Camera, device: torch.device) -> Self:
        numbers = np.concatenate([camera.cam_from_world, camera.lens.matrix, camera.centre], None, dtype=np.float32)
        pose, intrinsics, centre = torch.tensor(numbers, device=device).split([16, 9, 3])
        return cls(camera, pose.view(4, 4), intrinsics.view(3, 3), centre)


class Rendering(Protocol):
    @property
    def rgba(self) -> Tensor:
        """[4, H, W], premultiplied."""

    def radii(self) -> Tensor:
        """[N]: each splat's projected radius in pixels; 0 if it is culled."""

    def centre_grads(self) -> Tensor:
        """[N, 2], after the backward pass: the gradient with respect to each splat's position in pixels."""


class AdamUpdate(NamedTuple):
    values: Tensor
    grads: Tensor
    means: Tensor  # first moments
    squares: Tensor  # second moments
    rate: float
    step: int  # counted from 1
    row_gains: Tensor | None = None  # [N]: multiplies the learning rate, row by row
    beta2: float = ADAM_BETA2


class Backend(Protocol):
    device: torch.device
    description: str

    def generator(self, seed: int) -> torch.Generator: ...

    def rasterize(self, splats: SplatTensors, camera: DeviceCamera, sh_degree: int) -> Rendering: ...

    def image_loss(self, rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
        """`render.loss.image_loss`: summed over pixels. `pixels` is a `Target`'s."""

    def rasterize_crops(
        self, splats: SplatTensors, cameras: Sequence[DeviceCamera], sh_degree: int
    ) -> Sequence[Rendering]:
        """`rasterize` for each camera, batched where that is quicker. They share one `blur_px2`."""

    def crops_loss(
        self, rgbas: Sequence[Tensor], pixels: Sequence[Tensor], background: Tensor, ssim_weight: float
    ) -> Tensor:
        """The sum of `image_loss` over crops, batched where that is quicker."""

    def blurred(self, planes: Tensor) -> Tensor:
        """`render.ssim.blurred`, without a gradient."""

    def adam_step(self, updates: Sequence[AdamUpdate]) -> None: ...

    def nearest(self, points: Tensor, among: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
        """[N, count] distances and rows of `among`, nearest first. If `among` is too short, there are fewer columns."""

    def host_buffer(self, shape: tuple[int, ...]) -> Tensor:
        """Uninitialised bytes that the device can read without stopping the host."""
