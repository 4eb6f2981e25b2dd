"""Takes the place of gsplat's compiled module, so that all of gsplat's Python runs on the stand-in device.

It draws with the twin, every splat against every pixel, so it suits tiny images only. Like the real module, it
wants contiguous tensors, leaves rubbish in the rows of culled splats and the alpha of masked tiles, and cannot take
zero splats or zero pixels.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial, wraps

import gsplat
import torch
from torch.utils._pytree import tree_map_only

from tests.support import twin
from tests.support.stand_in import DEVICE, StandIn, StandInBackend, sent
from volucap_gs.geometry import sh


def _kernel(method):
    @wraps(method)
    def checked(self, *arguments):
        self.calls[method.__name__] += 1
        with torch._C.DisableTorchFunction():
            for tensor in filter(torch.is_tensor, arguments):
                assert tensor.is_contiguous(), method.__name__
                assert tensor.dtype == torch.float32 or not tensor.is_floating_point(), method.__name__
            return tree_map_only(torch.Tensor, lambda each: sent(each.contiguous()), method(self, *arguments))

    return checked


def _input_grads(function, inputs, output_grads):
    with torch.enable_grad():
        inputs = [each.detach().requires_grad_() for each in inputs]
        total = sum((output * grad).sum() for output, grad in zip(function(*inputs), output_grads, strict=True))
        return torch.autograd.grad(total, inputs, materialize_grads=True)


def _only(is_kept, rows, otherwise):
    return rows.where(is_kept.reshape(is_kept.shape + (1,) * (rows.dim() - is_kept.dim())), otherwise)


def _project(poses, intrinsics, size, blur, *splats):
    """Centres, depths, conics and variances, each [C, N, ...]."""
    each_camera = [twin.project(*splats, *camera, *size, blur) for camera in zip(poses, intrinsics, strict=True)]
    centres, covariances, depths = map(torch.stack, zip(*each_camera, strict=True))
    conics = torch.linalg.inv(covariances).flatten(2)[..., [0, 1, 3]]
    return centres, depths, conics, covariances.diagonal(dim1=2, dim2=3)


def _shade(degree, coefficients, directions):
    x, y, z = torch.nn.functional.normalize(directions, dim=-1).unbind(-1)
    terms = torch.stack([torch.full_like(x, sh.DC), *sh.directional_terms(x, y, z)], -1)
    count = sh.coefficient_count(degree)
    return [(terms[..., :count, None] * coefficients[..., :count, :]).sum(-2)]


def _blend(size, padded_size, sorted_ids, *projected):
    """What lies beyond the size that was projected is left clear, which is quicker."""
    images, (cameras, count) = [], projected[0].shape[:2]
    for camera in range(cameras):
        rows = sorted_ids[sorted_ids // count == camera] % count
        centres, conics, colours, opacities = (each[camera][rows] for each in projected)
        covariances = torch.linalg.inv(conics[:, [0, 1, 1, 2]].reshape(-1, 2, 2))
        images.append(twin.blend(centres, covariances, torch.arange(len(rows)) + 1, opacities, colours, *size))
    margins = 0, padded_size[0] - size[0], 0, padded_size[1] - size[1]
    return torch.nn.functional.pad(torch.stack(images), margins).permute(0, 2, 3, 1).split([3, 1], 3)


def _drawn_pixels(masks, tile):
    if masks is None:
        return torch.tensor(True)
    return masks.repeat_interleave(tile, 1).repeat_interleave(tile, 2)[..., None]


class Kernels:
    CameraModelType = PINHOLE = "pinhole"

    def __init__(self):
        self.calls = Counter()

    @_kernel
    def projection_ewa_3dgs_fused_fwd(self, means, covars, quats, scales, opacities, poses, intrinsics, *options):
        width, height, blur, near, far, least_radius, compensates, model = options
        self.size = width, height
        assert len(means), "the real module divides by zero here, and the process dies"
        assert (covars, least_radius, compensates, model) == (None, 0, False, self.PINHOLE), "not in the twin"
        *projected, variances = _project(poses, intrinsics, (width, height), blur, means, quats, scales)
        centres, depths, _ = projected
        sigmas = (2 * (255 * opacities).log()).sqrt().clamp_max(3.33)  # NaN for the invisibly faint, which are culled
        radii = (sigmas[:, None] * variances.sqrt()).ceil()
        is_inside = (centres + radii > 0) & (centres - radii < torch.tensor([width, height]))
        is_seen = is_inside.all(-1) & (near <= depths) & (depths <= far)
        return _only(is_seen, radii, 0).int(), *(_only(is_seen, each, torch.nan) for each in projected), None

    @_kernel
    def projection_ewa_3dgs_fused_bwd(self, means, covars, quats, scales, poses, intrinsics, width, height, *others):
        blur, _, radii, _, _, *grads, _, wants_pose_grads = others
        assert not wants_pose_grads
        project = partial(_project, poses, intrinsics, (width, height), blur)
        found = _input_grads(lambda *splats: project(*splats)[:3], (means, quats, scales), grads)
        means_grad, *shape_grads = (_only((radii > 0).all(-1).any(0), each, 0) for each in found)
        return means_grad, None, *shape_grads, None

    @_kernel
    def spherical_harmonics_fwd(self, degree, directions, coefficients, is_seen):
        return _only(is_seen, *_shade(degree, coefficients, directions), torch.nan)

    @_kernel
    def spherical_harmonics_bwd(self, count, degree, directions, coefficients, is_seen, grad, wants_direction_grads):
        return _input_grads(partial(_shade, degree), (coefficients, directions), [_only(is_seen, grad, 0)])

    @_kernel
    def intersect_tile(self, centres, radii, depths, *options):
        """One list for all the tiles: gsplat's Python only passes it on."""
        is_seen, order = (radii > 0).all(-1), depths.flatten().argsort(stable=True)
        sorted_ids = order[is_seen.flatten()[order]]
        return is_seen.int(), sorted_ids, sorted_ids.int()

    @_kernel
    def intersect_offset(self, keys, cameras, tiles_across, tiles_down):
        assert tiles_across and tiles_down, "the real module would launch an empty grid"
        return torch.zeros(cameras, tiles_down, tiles_across, dtype=torch.int32)

    @_kernel
    def rasterize_to_pixels_3dgs_fwd(self, centres, conics, colours, opacities, *others):
        backgrounds, masks, width, height, tile, _, sorted_ids = others
        assert backgrounds is None
        rgb, alphas = _blend(self.size, (width, height), sorted_ids, centres, conics, colours, opacities)
        is_drawn = _drawn_pixels(masks, tile)
        return rgb * is_drawn, alphas.where(is_drawn, torch.nan), torch.zeros(alphas.shape[:3], dtype=torch.int32)

    @_kernel
    def rasterize_to_pixels_3dgs_bwd(self, centres, conics, colours, opacities, *others):
        _, masks, width, height, tile, _, sorted_ids, _, _, *grads, _ = others
        grads = [grad * _drawn_pixels(masks, tile) for grad in grads]
        blend = partial(_blend, self.size, (width, height), sorted_ids)
        return None, *_input_grads(blend, (centres, conics, colours, opacities), grads)


@contextmanager
def gsplat_on_stand_in(monkeypatch):
    """The real CUDA adapter over the real gsplat, and how often each kernel was called."""
    kernels = Kernels()
    monkeypatch.setattr(gsplat, "csrc", kernels, raising=False)
    try:
        with StandIn():
            yield StandInBackend(DEVICE, "stand-in"), kernels.calls
    finally:
        sys.modules.pop("gsplat.cuda._backend", None)  # it keeps the first module that it finds
