"""Flicker: how much the image's error changes from frame to frame, following the photographs' own motion."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from volucap_gs.geometry.lens import Lens
from volucap_gs.metrics.optical_flow import optical_flows, pixel_centres, sampled
from volucap_gs.metrics.scoring import as_scored
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.loss import MATTE_PLANES
from volucap_gs.render.target import Target
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.view import View

_FOLLOWED = 8 / 255  # flow is trusted where it carries one photograph onto the other this well
_MAX_SIDE = 768


class FlickerSample(NamedTuple):
    lens: Lens
    photograph: Tensor  # [3, H, W]
    error: Tensor
    solid: Tensor  # [H, W] bool


def _middle(target: Target) -> Target:
    """A window on a large subject, without its plate. Shrinking it instead would average the flicker away."""
    matte, camera, spans = target.pixels[3], target.camera.host, []
    for axis, side in enumerate(matte.shape):
        sums, length = matte.sum(1 - axis).cumsum(0), min(side, _MAX_SIDE)
        spans.append((min(max(int((2 * sums < sums[-1]).sum()) - length // 2, 0), side - length), length))
    (top, height), (left, width) = spans
    camera = camera.with_lens(camera.lens.cropped(left, top, width, height))
    window = target.pixels[:MATTE_PLANES, top : top + height, left : left + width]
    return replace(target, camera=DeviceCamera.of(camera, matte.device), pixels=window)


def flicker_samples(
    splats: SplatTensors, views: Sequence[View], backend: Backend, cache: TargetCache | None = None
) -> dict[str, FlickerSample]:
    taken = {}
    for target in map(_middle, (cache or TargetCache(backend)).at([view for view in views if view.subject_pixels])):
        (render, photograph), camera = as_scored(splats, target, backend), target.camera.host
        taken[camera.name] = FlickerSample(camera.lens, photograph, render - photograph, target.pixels[3] == 255)
    return taken


def _same_places(now: FlickerSample, before: FlickerSample) -> Tensor:
    """Each frame has its own crop of the camera's image."""
    places = pixel_centres(now.solid)
    places[0] += before.lens.cx - now.lens.cx
    places[1] += before.lens.cy - now.lens.cy
    return places


def _grey_pair(now: FlickerSample, before: FlickerSample) -> Tensor:
    earlier = sampled(before.photograph.mean(0, keepdim=True), _same_places(now, before))
    return torch.cat([now.photograph.mean(0, keepdim=True), earlier])


def _changes(now: FlickerSample, before: FlickerSample, flow: Tensor) -> Tensor:
    places = _same_places(now, before) + flow
    photograph, error = sampled(torch.cat([before.photograph, before.error]), places, "bicubic").chunk(2)
    followed = now.solid & ((now.photograph - photograph).abs().amax(0) < _FOLLOWED)
    return (now.error - error).abs().mean(0)[followed]


def flicker(now: Mapping[str, FlickerSample], before: Mapping[str, FlickerSample]) -> float | None:
    """In 8-bit levels; None if the frames share no camera or no pixel."""
    pairs = [(now[name], before[name]) for name in now if name in before]
    flows = optical_flows([_grey_pair(*pair) for pair in pairs])
    changes = [_changes(*pair, flow) for pair, flow in zip(pairs, flows, strict=True)]
    return 255 * float(torch.cat(changes).mean()) if any(map(len, changes)) else None
