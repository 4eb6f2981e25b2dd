"""Learns how one face differs from the body model's in each expression: wrinkles, shadows and stretching."""

import torch
from torch import Tensor

from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.face import CHANNELS, Face
from volucap_gs.render.backend import Backend
from volucap_gs.tracking.deformation_graph import farthest_points
from volucap_gs.train.parameters import Parameters

_ANCHORS = 500  # the changes are interpolated from these, which keeps them smooth
_UNITS = 0.003, 0.4, 0.5, 0.2  # of the channels
_RATE, _PENALTY = 2e-2, 2e-3
_UNLIKE_METRES = 0.01  # vertices that expressions move this differently share little


class FaceModel:
    def __init__(self, face: Face, backend: Backend) -> None:
        positions = face.positions
        anchors, motions = farthest_points(positions, _ANCHORS), face.blend_shapes.transpose(0, 1).flatten(1)
        self.start = face
        self._anchors = Binding.of(positions, positions[anchors], motions[anchors] / (4 * _UNLIKE_METRES), backend)
        self._units = positions.new_tensor(
            [unit for count, unit in zip(CHANNELS, _UNITS, strict=True) for _ in range(count)]
        )
        self._may_change = motions.any(1)[:, None, None]
        self.parameters = Parameters({"changes": torch.zeros_like(motions[anchors])}, backend)

    def face(self) -> Face:
        changes = self._anchors.interpolate(self.parameters["changes"]).unflatten(1, (-1, len(self._units)))
        changes = (changes * self._units * self._may_change).transpose(0, 1)
        return self.start._replace(blend_shapes=self.start.blend_shapes + changes)

    def penalty(self) -> Tensor:
        return self.parameters["changes"].square().mean() * _PENALTY

    def step(self, gain: float) -> None:
        self.parameters.step({"changes": gain * _RATE})
