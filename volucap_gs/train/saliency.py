"""Where people look: faces, hands and the hair round them. They are found by skin colour, which needs no network."""

import torch
from torch import Tensor

from volucap_gs.geometry import sh
from volucap_gs.render.backend import Backend, SplatTensors

_SAMPLES, _NEIGHBOURS = 4000, 12
_PATCH_FRACTION = 0.6  # of a sample's neighbours: with fewer, it is a fleck in a pattern
_REACH = 0.15  # subject sizes: it takes in the eyes, the lips and the hair round the face
# Skin of every tone is orange: its green lies between these fractions of the way from its blue to its red.
_HUES, _SATURATIONS = (-0.05, 0.75), (0.16, 0.7)
_DARKEST_RED = 0.12  # below it, a hue is noise


def is_skin_coloured(colours: Tensor) -> Tensor:
    """Of [N, 3] RGB."""
    red, green, blue = colours.clamp_min(1e-3).unbind(1)
    hues, saturations = (green - blue) / (red - blue), 1 - blue / red
    return (hues == hues.clamp(*_HUES)) & (saturations == saturations.clamp(*_SATURATIONS)) & (red > _DARKEST_RED)


def saliency_weights(splats: SplatTensors, gain: float, subject_size: float, backend: Backend) -> Tensor:
    """[N], `gain` times higher near skin than elsewhere.

    Their geometric mean is 1, so they move detail without adding any, and a subject that is all beige is unaffected.
    """
    every = 1 + len(splats.means) // _SAMPLES
    means = splats.means.detach().nan_to_num(0, 0, 0)
    samples, is_skin = means[::every], is_skin_coloured(splats.sh_dc.detach()[::every, 0] * sh.DC + 0.5)
    skin = samples[is_skin[backend.nearest(samples, samples, _NEIGHBOURS)[1]].float().mean(1) > _PATCH_FRACTION]
    if not len(skin):
        return torch.ones_like(means[:, 0])
    is_salient = (backend.nearest(means, skin)[0][:, 0] < _REACH * subject_size).float()
    return gain ** (is_salient - is_salient.mean())
