"""The CPU back end: the numba kernels as differentiable torch operations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.render.backend import AdamUpdate, DeviceCamera, SplatTensors
from volucap_gs.render.cpu import projection
from volucap_gs.render.cpu.adam import adam_step
from volucap_gs.render.cpu.blending import blend, blend_backward
from volucap_gs.render.cpu.fused_loss import fused_loss, patch_count
from volucap_gs.render.cpu.kernel_pool import KernelPool
from volucap_gs.render.cpu.projection import Pinhole, SplatRows
from volucap_gs.render.cpu.simd_memory import aligned_floats
from volucap_gs.render.cpu.tiles import list_by_tile
from volucap_gs.render.ssim import WINDOW
from volucap_gs.scene.camera import Camera


def _rows(tensors: Sequence[Tensor]) -> SplatRows:
    arrays = (tensor.detach().contiguous().numpy() for tensor in tensors)
    return SplatRows(*(array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays))


def _floats(*shape: int) -> NDArray:
    """Uninitialised. NumPy asks for huge pages, without which page faults cost a tenth of a 4K step."""
    return aligned_floats.py_func(math.prod(shape)).reshape(shape)


def _pinhole(camera: Camera, blur_px2: float) -> Pinhole:
    right, down, forward, centre = (tuple(row) for row in (*camera.rotation.tolist(), camera.centre.tolist()))
    lens = camera.lens
    fx, fy, cx, cy = map(float, (lens.fx, lens.fy, lens.cx, lens.cy))
    return Pinhole(right, down, forward, centre, fx, fy, cx, cy, int(lens.width), int(lens.height), float(blur_px2))


class _Rasterize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        pool: KernelPool,
        camera: Pinhole,
        drawn: NDArray | None,
        terms: int,
        ellipses: NDArray,
        centre_grads: NDArray,
        *splats: Tensor,
    ) -> Tensor:
        pool.run(projection.project, _rows(splats), camera, terms, ellipses)
        tiles = list_by_tile(pool, ellipses, camera.width, camera.height, drawn)
        rgba = torch.from_numpy(_floats(4, camera.height, camera.width))
        pool.run(blend, ellipses, tiles, rgba.numpy())
        ctx.save_for_backward(rgba, *splats)
        ctx.extras = pool, camera, terms, ellipses, centre_grads, tiles
        return rgba

    @staticmethod
    def backward(ctx: Any, rgba_grad: Tensor) -> tuple:
        pool, camera, terms, ellipses, centre_grads, tiles = ctx.extras
        rgba, *splats = ctx.saved_tensors
        sums = _floats(len(tiles.entries), projection.SUMS_WIDTH)
        pool.run(blend_backward, ellipses, tiles, rgba.detach().numpy(), rgba_grad.contiguous().numpy(), sums)
        grads = [torch.empty(part.shape) for part in splats]
        inputs = _rows(splats), camera, terms, ellipses, tiles.first_slots, sums
        pool.run(projection.project_backward, *inputs, _rows(grads), centre_grads)
        return None, None, None, None, None, None, *grads


class _ImageLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pool: KernelPool, rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float
    ) -> Tensor:
        if rgba.shape[1:] != pixels.shape[1:]:
            raise ValueError(f"the render is {tuple(rgba.shape)} but the target is {tuple(pixels.shape)}")
        losses, ctx.grad = np.zeros(patch_count(*rgba.shape[1:])), torch.from_numpy(_floats(*rgba.shape))
        arrays = (tensor.detach().contiguous().numpy() for tensor in (rgba, pixels, background))
        pool.run(fused_loss, *arrays, float(ssim_weight), losses, ctx.grad.numpy())
        return torch.tensor(losses.sum(), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, loss_grad: Tensor) -> tuple:
        grad, ctx.grad = ctx.grad, None  # scaled in place, so it serves once
        return None, grad.mul_(loss_grad), None, None, None


@dataclass(frozen=True)
class _CpuRendering:
    rgba: Tensor
    ellipses: NDArray
    filled_by_backward: NDArray

    def radii(self) -> Tensor:
        return torch.from_numpy(np.maximum(self.ellipses[:, projection.REACH_X], self.ellipses[:, projection.REACH_Y]))

    def centre_grads(self) -> Tensor:
        return torch.from_numpy(self.filled_by_backward)


class CpuBackend:
    def __init__(self, threads: int) -> None:
        self.device = torch.device("cpu")
        self.description = f"CPU, {threads} thread{'s' * (threads > 1)}"
        self._pool, self._threads = KernelPool(threads), threads
        # torch's idle threads spin on the cores that the kernels need.
        torch.set_num_threads(1)
        # oneDNN keeps a compiled convolution for every image size, and each frame's crops have new ones.
        torch.backends.mkldnn.enabled = False  # type: ignore[assignment]

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(seed)

    def rasterize(self, splats: SplatTensors, camera: DeviceCamera, sh_degree: int) -> _CpuRendering:
        count, terms = len(splats.means), coefficient_count(sh_degree) - 1
        if terms > splats.sh_rest.shape[1]:
            raise ValueError(f"these splats have no SH of degree {sh_degree}")
        ellipses = _floats(count, projection.ELLIPSE_WIDTH)
        centre_grads = np.zeros((count, 2), np.float32)
        pinhole = _pinhole(camera.host, camera.blur_px2)
        drawn = None if camera.tiles is None else camera.tiles.numpy()
        rgba = _Rasterize.apply(self._pool, pinhole, drawn, terms, ellipses, centre_grads, *splats)
        return _CpuRendering(rgba, ellipses, centre_grads)

    def image_loss(self, rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
        return _ImageLoss.apply(self._pool, rgba, pixels, background, ssim_weight)

    def rasterize_crops(
        self, splats: SplatTensors, cameras: Sequence[DeviceCamera], sh_degree: int
    ) -> list[_CpuRendering]:
        return [self.rasterize(splats, camera, sh_degree) for camera in cameras]

    def crops_loss(
        self, rgbas: Sequence[Tensor], pixels: Sequence[Tensor], background: Tensor, ssim_weight: float
    ) -> Tensor:
        first, *others = (self.image_loss(*pair, background, ssim_weight) for pair in zip(rgbas, pixels, strict=True))
        return sum(others, first)

    def blurred(self, planes: Tensor) -> Tensor:
        result = _floats(*planes.shape)
        for plane, out in zip(planes.contiguous().numpy(), result, strict=True):
            cv2.sepFilter2D(plane, -1, WINDOW, WINDOW, out, borderType=cv2.BORDER_CONSTANT)
        return torch.from_numpy(result)

    def adam_step(self, updates: Sequence[AdamUpdate]) -> None:
        for values, grads, means, squares, rate, step, row_gains, beta2 in updates:
            flat = (tensor.detach().view(-1).numpy() for tensor in (values, grads.contiguous(), means, squares))
            gains = np.empty(0, np.float32) if row_gains is None else row_gains.numpy()
            self._pool.run(adam_step, *flat, gains, float(rate), step, beta2)

    def nearest(self, points: Tensor, among: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
        tree = KDTree(among.numpy(), balanced_tree=False)
        distances, rows = tree.query(points.numpy(), range(1, min(count, len(among)) + 1), workers=self._threads)
        return torch.from_numpy(distances).float(), torch.from_numpy(rows)

    def host_buffer(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, dtype=torch.uint8)
