"""A device that is not the CPU, for machines with no GPU.

Its tensors hold CPU values but say that they are on CUDA, and refuse what CUDA would refuse: mixing with host
tensors, host generators, and `.numpy()`. It counts the calls that would make the host wait, and those that
would start a kernel, apart from gsplat's own and autograd's.
"""

import inspect
from contextlib import contextmanager
from dataclasses import replace

import gsplat
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from volucap_gs.geometry.lens import Lens
from volucap_gs.render.backend import DeviceCamera, SplatTensors
from volucap_gs.render.cuda import CudaBackend
from volucap_gs.scene.camera import Camera

DEVICE = torch.device("cuda", 0)
WAITING_CALLS = {"item", "cpu", "tolist", "nonzero", "unique", "__bool__", "__int__", "__float__"}
FREE_CALLS = {"__get__", "__getitem__", "chunk", "contiguous", "detach", "flatten", "permute", "transpose", "unbind"}
FREE_CALLS |= {"expand", "view"}
REAL_SIGNATURE = inspect.signature(gsplat.rasterization)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class RemoteGenerator(torch.Generator):
    pass


def _is_cuda(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def sent(value):
    # Relabelled in place: a wrapper would not be a leaf, and would not share `.grad`.
    if isinstance(value, torch.Tensor):
        value.__class__ = Remote
    return value


class StandIn(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = self.operations = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        given = tree_leaves((args, kwargs))
        has_remote, is_sent = any(isinstance(each, Remote) for each in given), any(map(_is_cuda, given))
        is_generated = any(isinstance(each, RemoteGenerator) for each in given)
        if kwargs.get("generator") and is_generated != (has_remote or is_sent):
            raise RuntimeError(f"{name}: the generator is on another device")
        if not has_remote and not is_sent:
            return function(*args, **kwargs)
        if function == torch.Tensor.device.__get__:
            return DEVICE
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device cannot become a numpy array")
        if has_remote and any(type(each) is torch.Tensor and each.dim() for each in given):
            raise RuntimeError(f"{name}: tensors on two devices")
        indices = tree_leaves(args[1]) if name in ("__getitem__", "__setitem__") else []
        is_masked = any(isinstance(each, Remote) and each.dtype == torch.bool for each in indices)
        is_upload = is_sent and name in ("tensor", "to")
        self.waits += name in WAITING_CALLS or is_masked or is_upload
        args, kwargs = tree_map(lambda each: torch.device("cpu") if _is_cuda(each) else each, (args, kwargs))
        result = function(*args, **kwargs)
        self.operations += name not in FREE_CALLS and any(
            isinstance(each, torch.Tensor) for each in tree_leaves(result)
        )
        if name == "cpu":
            return result.clone()
        result = result.clone() if name == "to" and not has_remote else result
        for each in tree_leaves(result):
            sent(each)
        return result


class StandInBackend(CudaBackend):
    def generator(self, seed):
        generator = RemoteGenerator()
        generator.manual_seed(seed)
        return generator


class _Relay(torch.autograd.Function):
    """Passes the image through, and hands the CPU kernels' gradient to gsplat's `means2d`."""

    @staticmethod
    def forward(ctx, centres, rendering, *parts):
        ctx.rendering, ctx.parts = rendering
        return ctx.rendering.rgba.detach().clone()

    @staticmethod
    def backward(ctx, grad):
        with torch._C.DisableTorchFunction():
            grads = torch.autograd.grad(ctx.rendering.rgba, ctx.parts, grad)
            return ctx.rendering.centre_grads(), None, *grads


def _draw(cpu, given, index, parts, centres):
    (fx, _, cx), (_, fy, cy), _ = given["Ks"][index].tolist()
    camera = Camera("", Lens(given["width"], given["height"], fx, fy, cx, cy), given["viewmats"][index].numpy())
    inner = SplatTensors(*(part.detach().requires_grad_() for part in parts))
    with torch.enable_grad():
        rendering = cpu.rasterize(
            inner, replace(DeviceCamera.of(camera, cpu.device), blur_px2=given["eps2d"]), given["sh_degree"]
        )
    radii = rendering.radii().ceil().int()[:, None].repeat(1, 2)
    return _Relay.apply(centres[index], (rendering, inner), *parts), radii


def _fake_rasterization(cpu):
    def rasterization(*args, **kwargs):
        call = REAL_SIGNATURE.bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        count, degree, cameras = len(given["means"]), given["sh_degree"], len(given["Ks"])
        shapes = {"means": (count, 3), "quats": (count, 4), "scales": (count, 3), "opacities": (count,)}
        shapes |= {"colors": (count, (degree + 1) ** 2, 3), "viewmats": (cameras, 4, 4), "Ks": (cameras, 3, 3)}
        for name, shape in shapes.items():
            assert (given[name].shape, given[name].dtype, given[name].device) == (shape, torch.float32, DEVICE), name
        assert not given["packed"]
        with torch._C.DisableTorchFunction():
            raw = given["means"], given["scales"].log(), given["quats"], given["opacities"].logit(1e-7)
            parts = *raw, given["colors"][:, :1], given["colors"][:, 1:]
            centres = given["means"][None, :, :2].repeat(cameras, 1, 1) * 0
            images, radii = zip(*(_draw(cpu, given, index, parts, centres) for index in range(cameras)), strict=True)
            rgba = torch.stack(images).permute(0, 2, 3, 1)
            meta = {"means2d": sent(centres), "radii": sent(torch.stack(radii))}
            return sent(rgba[..., :3]), sent(rgba[..., 3:]), meta

    return rasterization


@contextmanager
def stand_in_gpu(cpu, monkeypatch):
    """The real CUDA adapter on the stand-in device, and the mode that counts its waits."""
    monkeypatch.setattr(gsplat, "rasterization", _fake_rasterization(cpu))
    with StandIn() as mode:
        yield StandInBackend(DEVICE, "stand-in"), mode
