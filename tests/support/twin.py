"""A slow, readable rasterizer in plain torch: every splat against every pixel."""

from dataclasses import replace

import numpy as np
import torch

from volucap_gs.geometry import sh
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import look_at
from volucap_gs.render.backend import TILE, DeviceCamera, SplatTensors
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

HOST = torch.device("cpu")


def rotations(quats):
    w, xyz = torch.nn.functional.normalize(quats, dim=1).split([1, 3], 1)
    eye = torch.eye(3, dtype=quats.dtype)
    cross = torch.linalg.cross(eye[None], xyz[:, None])
    return eye + 2 * w[..., None] * cross + 2 * cross @ cross


def project(means, quats, scales, cam_from_world, intrinsics, width, height, blur=0.3):
    local = means @ cam_from_world[:3, :3].T + cam_from_world[:3, 3]
    depths = local[:, 2]
    slopes = local[:, :2] / depths[:, None]
    focal, centre, size = intrinsics.diagonal()[:2], intrinsics[:2, 2], means.new_tensor([width, height])
    held = slopes.clamp((-0.15 * size - centre) / focal, (1.15 * size - centre) / focal)
    jacobians = torch.cat([torch.eye(2, dtype=means.dtype).expand(len(means), 2, 2), -held[..., None]], 2)
    jacobians = jacobians * focal[:, None] / depths[:, None, None]
    spans = jacobians @ cam_from_world[:3, :3] @ (rotations(quats) * scales[:, None])
    return slopes * focal + centre, spans @ spans.mT + blur * torch.eye(2), depths


def shade(coefficients, means, cam_from_world):
    directions = torch.nn.functional.normalize(means - torch.linalg.inv(cam_from_world)[:3, 3], dim=1)
    terms = torch.stack([torch.full_like(means[:, 0], sh.DC), *sh.directional_terms(*directions.T)], 1)
    return ((terms[:, : coefficients.shape[1], None] * coefficients).sum(1) + 0.5).clamp_min(0)


def blend(centres, covariances, depths, opacities, colours, width, height):
    order = depths.argsort(stable=True)
    order = order[depths[order] > 0.01]
    pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1) + 0.5
    offsets = pixels.reshape(1, -1, 2) - centres[order, None]
    powers = 0.5 * (offsets @ torch.linalg.inv(covariances[order]) * offsets).sum(-1)
    alphas = (opacities[order, None] * torch.exp(-powers)).clamp_max(0.999)
    alphas = alphas * (alphas >= 1 / 255)
    after = torch.cumprod(1 - alphas, 0)
    weights = alphas * after / (1 - alphas) * (after > 1e-4)
    rgba = torch.cat([colours[order], torch.ones_like(colours[order, :1])], 1)
    return (rgba.T @ weights).reshape(4, height, width)


def rasterize(splats, camera, sh_degree, blur=0.3):
    """The image [4, H, W], and the 2D centres with their gradient kept."""
    pose, intrinsics = (splats.means.new_tensor(each) for each in (camera.cam_from_world, camera.lens.matrix))
    size = camera.lens.width, camera.lens.height
    scales = splats.log_scales.exp()
    centres, covariances, depths = project(splats.means, splats.quats_wxyz, scales, pose, intrinsics, *size, blur)
    if centres.requires_grad:
        centres.retain_grad()
    colours = shade(torch.cat([splats.sh_dc, splats.sh_rest], 1)[:, : (sh_degree + 1) ** 2], splats.means, pose)
    return blend(centres, covariances, depths, splats.opacity_logits.sigmoid(), colours, *size), centres


def random_splats(count, seed=0, sh_degree=3):
    """Small and large, faint and solid; some outside `side_camera`'s image and some behind it."""
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 0.5, (count, 3))
    means[::17] += (4, 1, 2)
    return Splats(
        means,
        rng.normal(-2.8, 0.8, (count, 3)),
        rng.normal(size=(count, 4)),
        rng.normal(1, 4, count),
        rng.normal(0, 0.5, (count, (sh_degree + 1) ** 2, 3)),
    )


def side_camera(width=70, height=45, cx=31.0, cy=25.5):
    pose = look_at(np.array([2.5, 0.7, 1.0]), np.zeros(3), np.array([0.0, 1.0, 0.1]))
    return Camera("side", Lens(width, height, 90.0, 84.0, cx, cy), pose)


def leaves(splats, device=HOST, dtype=torch.float32):
    return SplatTensors(*(part.to(dtype).requires_grad_() for part in SplatTensors.of(splats, device)))


def relative_error(actual, expected):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return float((actual - expected).norm() / expected.norm().clamp_min(1e-12))


def drawn_in_tiles(backend, splats, cameras, tiles, by_hand=False):
    """Images and gradients with each camera's tiles, or with all for None. `by_hand` draws all and erases the rest."""
    tensors, images = leaves(splats, backend.device), []
    masks = [None if each is None else torch.tensor(each, device=backend.device) > 0 for each in tiles]
    cameras = [
        replace(DeviceCamera.of(camera, backend.device), tiles=None if by_hand else mask)
        for camera, mask in zip(cameras, masks, strict=True)
    ]
    for rendering, mask in zip(backend.rasterize_crops(tensors, cameras, 1), masks, strict=True):
        rgba = rendering.rgba
        if by_hand and mask is not None:
            rgba = rgba * mask.repeat_interleave(TILE, 0).repeat_interleave(TILE, 1)[: rgba.shape[1], : rgba.shape[2]]
        images.append(rgba)
    sum((each + 1).square().sum() for each in images).backward()
    return [each.detach().cpu() for each in (*images, *(part.grad for part in tensors))]


def tiled_case(count):
    cameras = [side_camera(70, 45), side_camera(40, 30, 20, 15), side_camera(60, 45)]
    return random_splats(count), cameras, [[[1, 0, 1], [0, 1, 0]], [[0, 1]], None]
