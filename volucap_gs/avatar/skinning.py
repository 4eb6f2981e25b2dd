"""Poses canonical splats: linear blend skinning and pose-dependent corrections at nodes, interpolated to the splats."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.shading import shading_features
from volucap_gs.body.armature import Armature, Bones
from volucap_gs.geometry import quaternions, sh
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.humanoid import PARENTS

# The corrections' outputs: their widths, and what 1 means in metres, half radians, logarithms and logits.
OUTPUTS = {"position": (3, 0.01), "rotation": (3, 0.05), "scale": (1, 0.1), "opacity": (1, 0.5), "colour": (3, 0.1)}
OUTPUT_COUNT = sum(width for width, _ in OUTPUTS.values())
# [bone, joint]: a joint deforms the surface on both of its bones.
ENDS_OF_BONES = np.eye(len(PARENTS)) + (np.arange(len(PARENTS))[:, None] == PARENTS)


class Nodes(NamedTuple):
    """Points on the surface, in the A-pose."""

    positions: Tensor  # [M, 3]
    normals: Tensor  # [M, 3]
    weights: Tensor  # [M, J]; each row sums to 1


class Corrections(NamedTuple):
    """Blend shapes of low rank that follow the nearby joints, and one shading network for the whole body."""

    codes: Tensor  # [J, pose components, rank]
    gains: Tensor  # [M, rank]
    heads: Tensor  # [rank, OUTPUT_COUNT]
    shading_weights: Tensor  # [shading features, hidden]
    shading_heads: Tensor  # [hidden, 3]

    def blend_shapes(self, weights: Tensor, features: Tensor) -> Tensor:
        """[M, OUTPUT_COUNT]. `features` are by bone, joint and component."""
        return (weights.detach() @ (features.flatten(1) @ self.codes.flatten(0, 1)) * self.gains) @ self.heads

    def log_shading(self, features: Tensor) -> Tensor:
        return (features @ self.shading_weights).relu() @ self.shading_heads


def _aligned_quats(bones: Bones) -> NDArray:
    """q and -q are one rotation; each takes the sign nearer to its parent's, so that they can be blended."""
    quats = quaternions.from_matrix(bones[..., :3])
    for joint, parent in enumerate(PARENTS[1:].tolist(), 1):
        if quats[joint] @ quats[parent] < 0:
            quats[joint] *= -1
    return quats


class PoseTensors(NamedTuple):
    """All that skinning needs of one pose."""

    bones: Tensor  # [J, 16]: the transform by rows, then its quaternion
    features: Tensor  # [J, J, pose components]
    shading: Tensor  # [M, shading features]

    @classmethod
    @torch.no_grad()
    def of(cls, bones: Bones, armature: Armature, space: PoseSpace, nodes: Nodes) -> Self:
        rows = nodes.positions.new_tensor(np.hstack([bones.reshape(-1, 12), _aligned_quats(bones)]))
        features = ENDS_OF_BONES[..., None] * space.features(armature.local_rotations(bones))
        transforms = (nodes.weights @ rows[:, :12]).view(-1, 3, 4)
        positions, normals = ((transforms[..., :3] * each[:, None]).sum(2) for each in nodes[:2])
        shading = shading_features(positions + transforms[..., 3], normals, armature.pose(bones))
        return cls(rows, rows.new_tensor(features), shading)


def corrected(transforms: Tensor, blend_shapes: Tensor, log_shading: Tensor) -> Tensor:
    """From the nodes' [M, 16] blended bones to [M, 21]: those, then the changes of scale, opacity and colour."""
    widths, units = zip(*OUTPUTS.values(), strict=True)
    outputs = blend_shapes.T.contiguous().split(widths)
    offsets, rotations, scales, opacities, colours = (unit * each for unit, each in zip(units, outputs, strict=True))
    matrices, quats = transforms.T.contiguous().split([12, 4])
    linear, translations = matrices.view(3, 4, -1).split([3, 1], 1)
    matrices = torch.cat([linear, translations + (linear * offsets).sum(1, keepdim=True)], 1).flatten(0, 1)
    quats = torch.stack(quaternions.product_terms(quats.unbind(), (1, *rotations.unbind())))
    return torch.cat([matrices, quats, scales, opacities, (colours + log_shading.T).exp()]).T.contiguous()


def with_gains(sh_dc: Tensor, gains: Tensor) -> Tensor:
    black = -0.5 / sh.DC
    return (sh_dc - black) * gains[:, None] + black


def skinned(splats: SplatTensors, binding: Binding, at_nodes: Tensor) -> SplatTensors:
    """`at_nodes` are blended bones, which may be `corrected`."""
    values = binding.interpolate(at_nodes).T.contiguous().unbind()  # whole rows are several times quicker than columns
    x, y, z = splats.means.T.contiguous().unbind()
    rows = (values[first : first + 4] for first in (0, 4, 8))
    means = torch.stack([t.addcmul(a, x).addcmul(b, y).addcmul(c, z) for a, b, c, t in rows], 1)
    quats = torch.stack(quaternions.product_terms(values[12:16], splats.quats_wxyz.T.contiguous().unbind()), 1)
    if len(values) == 16:
        return splats._replace(means=means, quats_wxyz=quats)
    scales, opacities, *gains = values[16:]
    colours = with_gains(splats.sh_dc, torch.stack(gains, 1))
    logits = splats.opacity_logits + opacities
    return SplatTensors(means, splats.log_scales + scales[:, None], quats, logits, colours, splats.sh_rest)
