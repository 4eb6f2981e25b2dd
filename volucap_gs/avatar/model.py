"""An avatar: canonical splats, and all that poses them."""

from dataclasses import dataclass
from typing import Self

import torch
from numpy.typing import NDArray

from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.face import Face
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.skinning import Corrections, Nodes, PoseTensors, corrected, skinned
from volucap_gs.body.armature import Armature, Bones
from volucap_gs.render.backend import SplatTensors


@dataclass(frozen=True, eq=False)
class Avatar:
    armature: Armature
    splats: SplatTensors  # in the A-pose, with one colour for all directions
    nodes: Nodes
    binding: Binding
    pose_space: PoseSpace
    corrections: Corrections | None  # None in a coarse avatar
    face: Face | None = None  # None if the footage showed no expressions

    def to(self, device: torch.device) -> Self:
        def moved(*tensors: torch.Tensor) -> list[torch.Tensor]:
            return [each.to(device) for each in tensors]

        return type(self)(
            self.armature,
            SplatTensors(*moved(*self.splats)),
            Nodes(*moved(*self.nodes)),
            self.binding.to(device),
            self.pose_space,
            self.corrections and Corrections(*moved(*self.corrections)),
            self.face and self.face.to(device),
        )

    def pose_tensors(self, bones: Bones) -> PoseTensors:
        return PoseTensors.of(bones, self.armature, self.pose_space, self.nodes)

    def blend_shapes(self, pose: PoseTensors) -> torch.Tensor | None:
        return self.corrections and self.corrections.blend_shapes(self.nodes.weights, pose.features)

    def deformed(
        self, pose: PoseTensors, blend_shapes: torch.Tensor | None, expression: NDArray | None
    ) -> SplatTensors:
        at_nodes = self.nodes.weights @ pose.bones
        if self.corrections and blend_shapes is not None:
            at_nodes = corrected(at_nodes, blend_shapes, self.corrections.log_shading(pose.shading))
        splats = self.face.expressed(self.splats, expression) if self.face and expression is not None else self.splats
        return skinned(splats, self.binding, at_nodes)

    def differentiably_posed(self, bones: Bones, expression: NDArray | None) -> SplatTensors:
        pose = self.pose_tensors(bones)
        return self.deformed(pose, self.blend_shapes(pose), expression)

    @torch.no_grad()
    def posed(self, bones: Bones, expression: NDArray | None = None) -> SplatTensors:
        """Without an expression, the face is neutral."""
        return self.differentiably_posed(bones, expression).detached()
