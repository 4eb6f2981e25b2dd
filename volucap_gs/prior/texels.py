"""The texels that a prior gives splats to: how they are related on every body, and where they lie on one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.face import Face
from volucap_gs.avatar.skinning import Nodes
from volucap_gs.avatar.training import start
from volucap_gs.body.armature import Armature
from volucap_gs.body.surface import BodySurface
from volucap_gs.body.texels import TexelLayout
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.transforms import normalized
from volucap_gs.render.backend import Backend
from volucap_gs.scene.humanoid import SEGMENTS
from volucap_gs.scene.pose import segment_distances
from volucap_gs.tracking.deformation_graph import farthest_points

_ANCHORS = 1200
_NEAR_REACH, _RING_HEIGHT, _NORMAL_LENGTH = 0.04, 0.01, 0.02  # metres
_WIDTH, _THICKNESS = 0.6, 0.2  # of a splat, in the distances to its neighbours
_STEP_LIMITS = 0.15, 2.5  # of the distance between texels, in their median


def _kernel(places: Tensor, reach: float) -> Tensor:
    """Its long tail fills a hole of any size."""
    return (1 + (torch.cdist(places, places) / reach).square()).pow(-3)


def _rings(points: NDArray, armature: Armature) -> NDArray:
    """A number for each point, shared by those at its height of the limb and of its twin: hems and stripes go round."""
    starts, ends = armature.pose(armature.standing).segments
    points = np.column_stack([abs(points[:, 0]), points[:, 1:]]) + armature.standing[0, :, 3]
    limbs = (segment_distances(points, starts, ends) - [each.radius for each in SEGMENTS]).argmin(1)
    is_arm = np.array([each.start.endswith(("shoulder", "elbow", "wrist")) for each in SEGMENTS])[limbs]
    shoulder = starts[[each.start for each in SEGMENTS].index("left_shoulder")]
    heights = np.where(is_arm, -np.linalg.norm(points - shoulder, axis=1), points[:, 1].clip(0))
    return np.unique(np.floor(heights / _RING_HEIGHT), return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class TexelGrid:
    """Made from one body, it serves for all."""

    layout: TexelLayout
    node_vertices: NDArray
    pixels: Tensor  # [T]: each texel's flat index in the UV image
    nearest: Tensor  # [side, side]: each pixel's texel
    mirrors: Tensor  # [T]: the texel on the body's other side
    rings: Tensor  # [T]
    anchors: Binding
    near: Tensor  # [anchors, anchors]: a kernel on the surface

    @classmethod
    def of(cls, surface: BodySurface, side: int, backend: Backend) -> Self:
        is_outer, layout = start.outer_vertices(surface), TexelLayout.of(surface, side)
        layout = layout.only((is_outer | surface.moves_with_expression)[layout.vertices].any(1))
        points = layout.at(surface.vertices)
        arrays = points, layout.at(surface.normals), layout.at(surface.weights)
        positions, normals, weights = (torch.tensor(each, device=backend.device) for each in arrays)
        rows = farthest_points(positions, _ANCHORS)
        twins = KDTree(points).query(points * (-1, 1, 1))[1]
        indices = np.flatnonzero(layout.is_used), layout.nearest, twins, _rings(points, surface.armature)
        pixels, nearest, mirrors, rings = (torch.tensor(each, device=backend.device) for each in indices)
        return cls(
            layout,
            start.node_vertices(surface, is_outer),
            pixels,
            nearest,
            mirrors,
            rings,
            Binding.of(positions, positions[rows], weights[rows], backend),
            _kernel(torch.cat([positions, _NORMAL_LENGTH * normals], 1)[rows], _NEAR_REACH),
        )

    def __len__(self) -> int:
        return len(self.pixels)

    def at_anchors(self, values: Tensor) -> Tensor:
        """The sums of [T, C] values."""
        return self.anchors.sum_by_node(values, len(self.near))

    def round_rings(self, values: Tensor) -> Tensor:
        """For each texel, the mean of [T, C] values on its ring."""
        padded = torch.cat([values, torch.ones_like(values[:, :1])], 1)
        sums = torch.zeros_like(padded).index_add_(0, self.rings, padded).index_select(0, self.rings)
        return sums[:, :-1] / sums[:, -1:]

    def smoothed(self, values: Tensor) -> Tensor:
        """Across the seams too."""
        nearest, padded = self.anchors.nodes[:, 0], torch.cat([values, torch.ones_like(values[:, :1])], 1)
        sums = self.near @ padded.new_zeros(len(self.near), padded.shape[1]).index_add(0, nearest, padded)
        return self.anchors.interpolate(sums[:, :-1] / sums[:, -1:])

    def image(self, values: Tensor) -> Tensor:
        """From [T, C] to [1, C, side, side]."""
        return values.index_select(0, self.nearest.flatten()).view(1, *self.nearest.shape, -1).permute(0, 3, 1, 2)

    def values(self, image: Tensor) -> Tensor:
        return image.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, self.pixels)


@dataclass(frozen=True, eq=False)
class TexelBody:
    """One performer's texels in the A-pose, each with the flat splat that would cover it."""

    grid: TexelGrid
    armature: Armature
    nodes: Nodes
    binding: Binding
    face: Face
    positions: Tensor  # [T, 3]
    normals: Tensor  # [T, 3]
    quats_wxyz: Tensor  # [T, 4]
    log_scales: Tensor  # [T, 3]

    @classmethod
    def of(cls, surface: BodySurface, grid: TexelGrid, backend: Backend) -> Self:
        layout, nodes = grid.layout, start.nodes_at(surface, grid.node_vertices, backend.device)
        normals, (across, down) = normalized(layout.at(surface.normals)), layout.tangents(surface).swapaxes(0, 1)
        second = normalized(np.cross(normals, across + 1e-9))
        steps = np.column_stack([np.linalg.norm(across, axis=1), abs((down * second).sum(1))])
        steps = steps.clip(*np.median(steps) * np.array(_STEP_LIMITS))
        positions, *others = map(
            nodes.positions.new_tensor,
            (
                layout.at(surface.vertices),
                normals,
                quaternions.from_matrix(np.stack([np.cross(second, normals), second, normals], 2)),
                np.log(np.column_stack([_WIDTH * steps, _THICKNESS * steps.mean(1)])),
            ),
        )
        binding = Binding.of(positions, nodes.positions, nodes.weights, backend)
        face = Face.of(surface, layout.vertices, layout.barycentrics, backend.device)
        return cls(grid, surface.armature, nodes, binding, face, positions, *others)
