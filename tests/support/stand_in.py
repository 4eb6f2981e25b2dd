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
from torch.nn.functional import pad
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from volucap_gs.geometry.lens import Lens
from volucap_gs.render.backend import TILE, DeviceCamera, SplatTensors
from volucap_gs.render.cuda import CudaBackend
from volucap_gs.scene.camera import Camera

DEVICE = torch.device("cuda", 0)
WAITING_CALLS = {"item", "cpu", "tolist", "nonzero", "unique", "inverse", "__bool__", "__int__", "__float__"}
FREE_CALLS = {"__get__", "__getitem__", "chunk", "contiguous", "detach", "flatten", "permute", "transpose", "unbind"}
FREE_CALLS |= {"expand", "view"}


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


class _FakeGsplat:
    """Its stages only note their arguments, and the last one draws with the CPU's kernels."""

    STAGES = (
        "fully_fused_projection",
        "spherical_harmonics",
        "isect_tiles",
        "isect_offset_encode",
        "rasterize_to_pixels",
    )

    def __init__(self, cpu):
        self.cpu, self.given = cpu, {}

    def stage(self, name):
        def run(*args, **kwargs):
            call = SIGNATURES[name].bind(*args, **kwargs)
            call.apply_defaults()
            self.given |= call.arguments
            assert not call.arguments.get("packed"), name
            assert all(each.device == DEVICE for each in call.arguments.values() if torch.is_tensor(each)), name
            with torch._C.DisableTorchFunction():
                return tree_map(sent, getattr(self, name, lambda: None)())

        return run

    def fully_fused_projection(self):
        centres = self.given["means"][None, :, :2].repeat(len(self.given["Ks"]), 1, 1) * 0
        return torch.zeros_like(centres, dtype=torch.int32), centres, None, None, None

    def spherical_harmonics(self):
        return torch.zeros_like(self.given["dirs"])

    def isect_tiles(self):
        return None, None, None

    def rasterize_to_pixels(self):
        given, sh = self.given, self.given["coeffs"][0]
        count, cameras, terms = len(given["means"]), len(given["Ks"]), (given["degrees_to_use"] + 1) ** 2
        shapes = {"means": (count, 3), "quats": (count, 4), "scales": (count, 3), "opacities": (cameras, count)}
        shapes |= {"coeffs": (cameras, count, terms, 3), "viewmats": (cameras, 4, 4), "Ks": (cameras, 3, 3)}
        for name, shape in shapes.items():
            assert (given[name].shape, given[name].dtype) == (shape, torch.float32), name
        parts = given["means"], given["scales"].log(), given["quats"], given["opacities"][0].logit(1e-7)
        images = [self._draw(index, (*parts, sh[:, :1], sh[:, 1:])) for index in range(len(given["Ks"]))]
        margins = 0, given["image_width"] - given["width"], 0, given["image_height"] - given["height"]
        return pad(torch.stack(images), margins).permute(0, 2, 3, 1).split([3, 1], 3)

    def _draw(self, index, parts):
        given, step = self.given, TILE // self.given["tile_size"]
        (fx, _, cx), (_, fy, cy), _ = given["Ks"][index].tolist()
        camera = Camera("", Lens(given["width"], given["height"], fx, fy, cx, cy), given["viewmats"][index].numpy())
        tiles = None if given["masks"] is None else given["masks"][index, ::step, ::step]
        camera = replace(DeviceCamera.of(camera, self.cpu.device), blur_px2=given["eps2d"], tiles=tiles)
        inner = SplatTensors(*(part.detach().requires_grad_() for part in parts))
        with torch.enable_grad():
            rendering = self.cpu.rasterize(inner, camera, given["degrees_to_use"])
        given["radii"][index] = rendering.radii().ceil().int()[:, None]
        return _Relay.apply(given["means2d"][index], (rendering, inner), *parts)


SIGNATURES = {name: inspect.signature(getattr(gsplat, name)) for name in _FakeGsplat.STAGES}


@contextmanager
def stand_in_gpu(cpu, monkeypatch):
    """The real CUDA adapter on the stand-in device, and the mode that counts its waits."""
    fake = _FakeGsplat(cpu)
    for name in fake.STAGES:
        monkeypatch.setattr(gsplat, name, fake.stage(name))
    with StandIn() as mode:
        yield StandInBackend(DEVICE, "stand-in"), mode
