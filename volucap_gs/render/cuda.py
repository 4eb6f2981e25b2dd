"""The CUDA back end: gsplat's rasterizer, the compiled loss and torch's fused Adam."""

from collections.abc import Sequence
from dataclasses import dataclass

import gsplat
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.optim.adam import adam

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.render import loss
from volucap_gs.render.backend import ADAM_BETA1, ADAM_EPSILON, TILE, AdamUpdate, DeviceCamera, SplatTensors
from volucap_gs.render.filters import enlarged
from volucap_gs.render.gsplat_constants import NEAR_PLANE
from volucap_gs.render.ssim import WINDOW_RADIUS, blurred

_DISTANCES_AT_ONCE = 2**27
_GSPLAT_TILE = 16
_SUBTILES = TILE // _GSPLAT_TILE


@dataclass(frozen=True)
class _CudaRendering:
    rgba: Tensor
    axis_radii: Tensor  # [C, N, 2], for all the cameras that were drawn together
    centres: Tensor  # [C, N, 2]
    index: int

    def radii(self) -> Tensor:
        radii = self.axis_radii[self.index]
        return (radii.amax(-1) * (radii > 0).all(-1)).float()

    def centre_grads(self) -> Tensor:
        assert self.centres.grad is not None, "the backward pass has not run"
        return self.centres.grad[self.index]


def _side_by_side(crops: Sequence[Tensor]) -> Tensor:
    """The padding is zero, which a target reads as unknown. It keeps SSIM's window from spanning two crops."""
    if len(crops) == 1:
        return crops[0]
    height = max(crop.shape[1] for crop in crops)
    return torch.cat([pad(crop, (0, 2 * WINDOW_RADIUS, 0, height - crop.shape[1])) for crop in crops], 2)


def _blank_renderings(splats: SplatTensors, lenses: Sequence[Lens]) -> list[_CudaRendering]:
    """Transparent images that are still in the autograd graph, so that a backward pass gives zero gradients."""
    needs_grads = any(part.requires_grad for part in splats)
    centres = torch.zeros(len(lenses), len(splats.means), 2, device=splats.means.device, requires_grad=needs_grads)
    zero = torch.stack([part[:0].sum() for part in (*splats, centres)]).sum()
    radii = torch.zeros_like(centres, dtype=torch.int32)
    return [
        _CudaRendering(zero.repeat(4, lens.height, lens.width), radii, centres, index)
        for index, lens in enumerate(lenses)
    ]


def _tile_masks(cameras: Sequence[DeviceCamera], across: int, down: int) -> Tensor | None:
    """[C, down, across], in our tiles. None if all are drawn."""
    chosen = [(index, camera.tiles) for index, camera in enumerate(cameras) if camera.tiles is not None]
    if not chosen:
        return None
    masks = torch.ones(len(cameras), down, across, dtype=torch.bool, device=cameras[0].centre.device)
    for index, tiles in chosen:
        masks[index, : tiles.shape[0], : tiles.shape[1]] = tiles
    return masks


def _rasterize(
    splats: SplatTensors, cameras: Sequence[DeviceCamera], sh_degree: int, width: int, height: int
) -> tuple[Tensor, Tensor, Tensor]:
    """[C, 4, H, W], and the radii and centres of `_CudaRendering`.

    These are the stages of `gsplat.rasterization`, which takes no tile masks, and waits for the device to invert poses.
    """
    count, across, down = len(cameras), -(-width // TILE), -(-height // TILE)
    opacities = splats.opacity_logits.sigmoid()
    radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        means=splats.means,
        covars=None,
        quats=splats.quats_wxyz,
        scales=splats.log_scales.exp(),
        viewmats=torch.stack([camera.cam_from_world for camera in cameras]),
        Ks=torch.stack([camera.intrinsics for camera in cameras]),
        width=width,
        height=height,
        eps2d=cameras[0].blur_px2,
        near_plane=NEAR_PLANE,
        packed=False,  # every camera sees most splats, and strategies want one row for each
        calc_compensations=False,  # what viewers assume
        opacities=opacities,
    )
    if centres.requires_grad:
        centres.retain_grad()
    rays = splats.means - torch.stack([camera.centre for camera in cameras])[:, None]
    sh = torch.cat([splats.sh_dc, splats.sh_rest[:, : coefficient_count(sh_degree) - 1]], 1)
    colours = gsplat.spherical_harmonics(sh_degree, rays, sh.expand(count, -1, -1, -1), radii.all(-1))
    grid = across * _SUBTILES, down * _SUBTILES
    _, keys, rows = gsplat.isect_tiles(centres, radii, depths, _GSPLAT_TILE, *grid, n_images=count)
    masks = _tile_masks(cameras, across, down)
    # In whole tiles: in a masked tile that the image's edge cuts, some of gsplat's threads would go on alone.
    rgb, alphas = gsplat.rasterize_to_pixels(
        means2d=centres,
        conics=conics,
        colors=(colours + 0.5).clamp_min(0),
        opacities=opacities.expand(count, -1),
        image_width=across * TILE,
        image_height=down * TILE,
        tile_size=_GSPLAT_TILE,
        isect_offsets=gsplat.isect_offset_encode(keys, count, *grid),
        flatten_ids=rows,
        masks=None if masks is None else enlarged(masks, _SUBTILES),
    )
    if masks is not None:  # gsplat leaves their alpha uninitialised
        alphas = alphas.where(enlarged(masks, TILE)[..., None], 0)
    planes = [each[:, :height, :width].permute(0, 3, 1, 2) for each in (rgb, alphas)]
    return torch.cat(planes, 1).contiguous(), radii, centres


class CudaBackend:
    def __init__(self, device: torch.device, description: str, compiler: str | None = None) -> None:
        """`compiler` is the back end of `torch.compile` that fuses the loss."""
        self.device = device
        self._image_loss = loss.image_loss
        if compiler:
            torch._dynamo.config.suppress_errors = True  # Triton needs a C compiler; without one the loss runs unfused
            self._image_loss = torch.compile(loss.image_loss, backend=compiler, dynamic=True)
        self.description = description
        # SSIM subtracts nearly equal blurs, which TF32's ten bits would turn into noise.
        torch.backends.cudnn.allow_tf32 = False

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(seed)

    def rasterize(self, splats: SplatTensors, camera: DeviceCamera, sh_degree: int) -> _CudaRendering:
        return self.rasterize_crops(splats, [camera], sh_degree)[0]

    def rasterize_crops(
        self, splats: SplatTensors, cameras: Sequence[DeviceCamera], sh_degree: int
    ) -> list[_CudaRendering]:
        """One gsplat call renders one size, so each crop is padded on the right and at the bottom."""
        lenses = [camera.host.lens for camera in cameras]
        width, height = max(lens.width for lens in lenses), max(lens.height for lens in lenses)
        # With no splats gsplat divides by zero on the host, which kills the process; with no tiles its launch fails.
        if not (len(splats.means) and width and height):
            return _blank_renderings(splats, lenses)
        padded, radii, centres = _rasterize(splats, cameras, sh_degree, width, height)
        return [
            _CudaRendering(rgba[:, : lens.height, : lens.width], radii, centres, index)
            for index, (rgba, lens) in enumerate(zip(padded.unbind(), lenses, strict=True))
        ]

    def image_loss(self, rgba: Tensor, pixels: Tensor, background: Tensor, ssim_weight: float) -> Tensor:
        return self._image_loss(rgba, pixels, background, ssim_weight)

    def crops_loss(
        self, rgbas: Sequence[Tensor], pixels: Sequence[Tensor], background: Tensor, ssim_weight: float
    ) -> Tensor:
        """Crops with the same planes go through the loss as one image."""
        losses = []
        for planes in sorted(set(map(len, pixels))):
            alike = [pair for pair in zip(rgbas, pixels, strict=True) if len(pair[1]) == planes]
            renders, images = map(_side_by_side, zip(*alike, strict=True))
            losses.append(self._image_loss(renders, images, background, ssim_weight))
        return sum(losses[1:], losses[0])

    def blurred(self, planes: Tensor) -> Tensor:
        return blurred(planes)

    @torch.no_grad()
    def adam_step(self, updates: Sequence[AdamUpdate]) -> None:
        for values, grads, means, squares, rate, step, row_gains, beta2 in updates:
            before = values if row_gains is None else values.clone()
            steps_done = torch.full((), step - 1.0, device=self.device)
            adam(
                [values],
                [grads.contiguous()],
                [means],
                [squares],
                [],
                [steps_done],
                fused=True,
                amsgrad=False,
                beta1=ADAM_BETA1,
                beta2=beta2,
                lr=rate,
                weight_decay=0.0,
                eps=ADAM_EPSILON,
                maximize=False,
            )
            if row_gains is not None:
                values.lerp_(before, (1 - row_gains).reshape(-1, *[1] * (values.dim() - 1)))

    def nearest(self, points: Tensor, among: Tensor, count: int = 1) -> tuple[Tensor, Tensor]:
        """By brute force. `cdist` subtracts squared lengths, so both sets are centred first."""
        centre, count = among.mean(0), min(count, len(among))
        among = among - centre
        chunks = (points - centre).split(max(1, _DISTANCES_AT_ONCE // len(among)))
        distances, rows = zip(*(torch.cdist(each, among).topk(count, largest=False) for each in chunks), strict=True)
        return torch.cat(distances), torch.cat(rows)

    def host_buffer(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, dtype=torch.uint8, pin_memory=torch.cuda.is_initialized())
