"""Finds the specular splats, which alone get high learning rates for view-dependent colour.

A rig sees a point from too few directions to trust the SH of every splat: cloth would learn the cameras' noise.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from volucap_gs.imaging.views import downscale_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.loss import composite_for_comparison
from volucap_gs.render.target import Target
from volucap_gs.scene.view import View

_SUBJECT_PIXELS = 5e4
_BLUR_PX = 1.5  # the errors of fine detail cancel over this; those of a reflection do not
_DIFFUSE, _SPECULAR = 0.01, 0.035  # mean errors above the usual, of full scale


def broad_errors(splats: SplatTensors, views: Sequence[View], backend: Backend) -> Tensor:
    """[N]: the mean blurred error of the pixels that each splat shows in, with no view-dependent colour."""
    splats = SplatTensors(*(part.detach() for part in splats))
    # A pixel's gradient by a splat's colour is that splat's weight in it.
    probe = torch.zeros_like(splats.sh_dc, requires_grad=True)
    for view in views:
        target = Target.of(downscale_to(view, _SUBJECT_PIXELS), backend.device)
        render, photograph = composite_for_comparison(
            backend.rasterize(splats, target.camera, 0).rgba, target.pixels, view.is_masked
        )
        errors = np.abs(cv2.GaussianBlur((render - photograph).mean(0).cpu().numpy(), (0, 0), _BLUR_PX))
        rgba = backend.rasterize(splats._replace(sh_dc=probe), target.camera, 0).rgba
        ((rgba[0] * torch.from_numpy(errors).to(backend.device) + rgba[1]) * (target.pixels[4] > 0)).sum().backward()
    assert probe.grad is not None
    return probe.grad[:, 0, 0] / probe.grad[:, 0, 1].clamp_min(1e-6)


def specularity_of(splats: SplatTensors, views: Sequence[View], backend: Backend) -> Tensor:
    """[N], from 0 for diffuse to 1."""
    errors = broad_errors(splats, views, backend)
    # What is wrong everywhere is noise or a short schedule.
    errors = errors - errors.median()
    return ((errors - _DIFFUSE) / (_SPECULAR - _DIFFUSE)).clamp(0, 1)
