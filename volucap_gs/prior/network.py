"""The prior's network: from a body's texture and geometry maps to one splat a texel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.avatar import pose_space, shading
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.skinning import OUTPUT_COUNT, Corrections
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.body.armature import Bones
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.geometry import quaternions, sh
from volucap_gs.prior.maps import CANDIDATES, GEOMETRY_CHANNELS, TEXTURE_CHANNELS, Maps, sample_picture
from volucap_gs.prior.texels import TexelBody
from volucap_gs.prior.unet import Shapes, Weights, conv, conv_shapes, first_weights, on_device, unet, unet_shapes
from volucap_gs.render.backend import SplatTensors
from volucap_gs.render.devices import network_mode
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.humanoid import IS_FINGER, JOINTS
from volucap_gs.scene.view import View

# The outputs' widths, and what 1 means in logits, colours, metres, logarithms and half radians.
_OUTPUTS = {
    "choice": (CANDIDATES, 2.0),
    "colour": (3, 0.1),
    "height": (1, 0.02),  # along the normal, and smooth
    "shift": (3, 0.01),  # smooth too
    "relief": (1, 0.004),
    "scale": (3, 2.0),
    "rotation": (3, 0.1),
    "opacity": (1, 0.5),
}
_FIRST_CHOICE, _OPACITY_LOGIT = [2.0] + [0.0] * (CANDIDATES - 1), 3.0
_MAX_LOG_SCALE = 1.0  # above a texel's. A smaller splat would leave holes, which only a closer camera shows
_MAX_PICTURES = 32
_POSED_JOINTS = np.flatnonzero(~IS_FINGER)[1:]
_CONDITIONS = 6 * len(_POSED_JOINTS) + len(EXPRESSION_NAMES)
_NO_POSE_SPACE = PoseSpace.of(np.tile(np.eye(3), (1, len(JOINTS), 1, 1)))


class Picture(NamedTuple):
    bones: Bones
    expression: NDArray | None
    view: View


def prior_shapes(width: int) -> Shapes:
    return (
        conv_shapes("texture", TEXTURE_CHANNELS, width)
        | conv_shapes("geometry", GEOMETRY_CHANNELS, width, 1)
        | unet_shapes(width, _CONDITIONS, sum(count for count, _ in _OUTPUTS.values()))
        | {"shading": (shading.HIDDEN, shading.FEATURES), "head.shading": (shading.HIDDEN, 3)}
    )


def untrained_weights(device: torch.device) -> Weights:
    """With these, a texel takes the colours that were seen on it and round it, and stays on the body."""
    return on_device(first_weights(prior_shapes(4), np.random.default_rng(0)), device)


def pictures_of(footage: Footage) -> list[Picture]:
    """As many as maps are gathered from."""
    places = [(at, index) for at, frame in enumerate(footage.frames) for index in range(len(frame.small))]
    return [
        Picture(*footage.frames[at].posture, footage.view(at, index))
        for at, index in sample_evenly(places, _MAX_PICTURES)
    ]


def conditions_of(body: TexelBody, bones: Bones, expression: NDArray | None) -> NDArray:
    """Two columns of each joint's rotation, less those at rest, and the expression."""
    pose = (body.armature.local_rotations(bones)[_POSED_JOINTS] - np.eye(3))[..., :2]
    return np.append(pose, np.zeros(len(EXPRESSION_NAMES)) if expression is None else expression)


def avatar_of(weights: Weights, body: TexelBody, splats: SplatTensors) -> Avatar:
    """Its only correction is the prior's shading."""
    zeros = body.positions.new_zeros
    blend_shapes = (
        zeros(len(JOINTS), pose_space.COMPONENTS, 1),
        zeros(len(body.nodes.weights), 1),
        zeros(1, OUTPUT_COUNT),
    )
    corrections = Corrections(*blend_shapes, weights["shading"].T, weights["head.shading"])
    return Avatar(body.armature, splats, body.nodes, body.binding, _NO_POSE_SPACE, corrections, body.face)


@torch.no_grad()
def gather_maps(weights: Weights, body: TexelBody, pictures: Sequence[Picture]) -> Maps:
    white = torch.ones_like(body.positions[:, None]) * (0.5 / sh.DC)
    plain = SplatTensors(body.positions, body.log_scales, body.quats_wxyz, white[:, 0, 0], white, white[:, :0])
    avatar = avatar_of(weights, body, plain)

    def posed(picture: Picture) -> tuple[SurfacePoints, Tensor]:
        splats = avatar.posed(picture.bones, picture.expression)
        quats = torch.nn.functional.normalize(splats.quats_wxyz).T.contiguous()
        normals = torch.stack(quaternions.rotation_terms(*quats)[2::3], 1)
        return SurfacePoints(splats.means.cpu().numpy(), normals.cpu().numpy(), 0), splats.sh_dc[:, 0] * sh.DC + 0.5

    texels, shadings = zip(*map(posed, pictures), strict=True)
    samples = in_parallel(lambda at: sample_picture(texels[at], pictures[at].view), range(len(pictures)))
    return Maps.of(body, zip(samples, shadings, strict=True))


def predict(weights: Weights, body: TexelBody, maps: Maps, conditions: NDArray) -> SplatTensors:
    """In the A-pose. A colour is mostly a blend of those that were seen, which carries over to unlike outfits."""
    grid = body.grid
    features = conv(weights, "texture", grid.image(maps.texture))
    features += conv(weights, "geometry", grid.image(maps.geometry))
    outputs = grid.values(unet(weights, features, features.new_tensor(conditions[None])))
    units = outputs.new_tensor([unit for count, unit in _OUTPUTS.values() for _ in range(count)])
    choice, colour, height, shift, relief, scale, rotation, opacity = (outputs * units).split(
        [count for count, _ in _OUTPUTS.values()], 1
    )
    choice = (choice + choice.new_tensor(_FIRST_CHOICE)).T.contiguous().softmax(0).T
    colours = (colour + (choice[..., None] * maps.candidates).sum(1)).clamp(min=0.004)
    turned = quaternions.product_terms(body.quats_wxyz.T.contiguous(), (1, *rotation.T.contiguous()))
    smooth = grid.smoothed(torch.cat([height, shift], 1))
    return SplatTensors(
        body.positions + smooth[:, 1:] + (smooth[:, :1] + relief) * body.normals,
        body.log_scales + _MAX_LOG_SCALE * (scale - 1.5).sigmoid(),
        torch.stack(turned, 1),
        _OPACITY_LOGIT + 2 * opacity[:, 0].tanh(),
        (colours[:, None] - 0.5) / sh.DC,
        colours.new_zeros(len(colours), 0, 3),
    )


@torch.no_grad()
def avatar_from(weights: Weights, body: TexelBody, pictures: Sequence[Picture]) -> Avatar:
    """In one pass, modulated by the mean of their poses and expressions."""
    conditions = np.mean([conditions_of(body, each.bones, each.expression) for each in pictures], 0)
    with network_mode():
        return avatar_of(weights, body, predict(weights, body, gather_maps(weights, body, pictures), conditions))
