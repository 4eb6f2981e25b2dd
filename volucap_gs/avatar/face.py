"""Gives canonical splats an expression, by blend shapes at the vertices of the face."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.skinning import with_gains
from volucap_gs.body.surface import BodySurface
from volucap_gs.render.backend import SplatTensors

# A blend shape changes the position in metres, the scale's logarithm, the opacity's logit and the colour's logarithm.
CHANNELS = 3, 1, 1, 3


class Face(NamedTuple):
    blend_shapes: Tensor  # [expressions, vertices, sum(CHANNELS)]
    positions: Tensor  # [vertices, 3]
    binding: Binding  # of each splat to its triangle: nearness would tie one lip to the other

    @classmethod
    def of(cls, surface: BodySurface, vertices: NDArray, barycentrics: NDArray, device: torch.device) -> Self:
        """For splats inside the triangles of these [N, 3] vertices. It only moves them."""
        moves, rows = surface.moves_with_expression, np.zeros(len(surface.vertices), np.int64)
        moving = np.append(moves.argmin(), np.flatnonzero(moves))  # the first stands for all that are still
        rows[moving] = np.arange(len(moving))
        shapes = np.pad(surface.expression_offsets[:, moving], ((0, 0), (0, 0), (0, sum(CHANNELS) - 3)))
        arrays = shapes.astype("f4"), surface.vertices[moving].astype("f4"), rows[vertices], barycentrics.astype("f4")
        blend_shapes, positions, *binding = (torch.tensor(each, device=device) for each in arrays)
        return cls(blend_shapes, positions, Binding(*binding))

    def rows(self, chosen: Tensor) -> Self:
        return self._replace(binding=self.binding.rows(chosen))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.blend_shapes.to(device), self.positions.to(device), self.binding.to(device))

    def expressed(self, splats: SplatTensors, expression: NDArray) -> SplatTensors:
        at_vertices = torch.tensordot(self.blend_shapes.new_tensor(expression), self.blend_shapes, 1)
        offsets, scales, opacities, colours = self.binding.interpolate(at_vertices).split(CHANNELS, 1)
        return splats._replace(
            means=splats.means + offsets,
            log_scales=splats.log_scales + scales,
            opacity_logits=splats.opacity_logits + opacities[:, 0],
            sh_dc=with_gains(splats.sh_dc, colours.exp()),
        )
