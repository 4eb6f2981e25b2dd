"""What a node's brightness depends on in a pose: where it faces, and how much of the body stands in its light."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from volucap_gs.scene.humanoid import SEGMENTS
from volucap_gs.scene.pose import Pose

FEATURES, HIDDEN = 10, 32
_ALONG_SEGMENT = np.array([0.1, 0.37, 0.63, 0.9])
_FLOOR_REACH, _MAX_HEIGHT = 0.2, 2.2  # metres


def shading_features(positions: Tensor, normals: Tensor, pose: Pose) -> Tensor:
    """[nodes, FEATURES]: the normal, ambient occlusion and its direction, two measures of height, and 1.

    The occluders are spheres along the limbs.
    """
    starts, ends = pose.segments
    places = (starts + _ALONG_SEGMENT[:, None, None] * (ends - starts)).reshape(-1, 3) - pose.root
    sizes = np.tile([segment.radius for segment in SEGMENTS], len(_ALONG_SEGMENT))
    spheres = positions.new_tensor(np.vstack([np.column_stack([places, sizes**2]), [*pose.root, 0]]))
    centres, squares, points = spheres[:-1, :3], spheres[:-1, 3], positions - spheres[-1, :3]
    normals = normalize(normals)
    distances = torch.addmm(points.square().sum(1, keepdim=True) + centres.square().sum(1), points, centres.T, alpha=-2)
    inverses = torch.maximum(distances, squares).rsqrt_()
    heights = torch.addmm(-(normals * points).sum(1, keepdim=True), normals, centres.T).relu_()
    covered = heights.mul_(squares).mul_(inverses.pow(3))  # a sphere's solid angle, times its cosine
    total = covered.sum(1, keepdim=True)
    covered.mul_(inverses)
    direction = covered @ centres - covered.sum(1, keepdim=True) * points
    height = positions[:, 1:2].clamp(0, _MAX_HEIGHT)
    occlusion = 3 * torch.cat([total, direction], 1) / (1 + total)
    return torch.cat([normals, occlusion, height - 1, (-height / _FLOOR_REACH).exp(), torch.ones_like(height)], 1)
