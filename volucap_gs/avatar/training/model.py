"""An avatar as the training loop sees it. Time is a frame's place in the footage."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.avatar import pose_space, shading
from volucap_gs.avatar.binding import Binding
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.skinning import ENDS_OF_BONES, OUTPUT_COUNT, Corrections, Nodes, PoseTensors
from volucap_gs.avatar.training.face import FaceModel
from volucap_gs.avatar.training.footage import PosedFrame, depth_certainty
from volucap_gs.avatar.training.start import Start
from volucap_gs.body.armature import Armature
from volucap_gs.geometry import sh
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.tracking.deformation_graph import farthest_points
from volucap_gs.train.model import LearningRates, StaticModel
from volucap_gs.train.parameters import Parameters, restore_parts, state_of

_RANK = 32
_DARKEST = (0.004 - 0.5) / sh.DC
_WELL_SEEN = 0.3  # of the views that show a typical node
_AGAINST_A_PRIOR = 4  # views, from which a learned start is changed as freely as any other, if depth is certain
_MOST_SEEN = 0.8  # a quantile of the nodes: one camera may see less than half
_ANCHORS = 600  # blend shapes and changes of skinning weight are interpolated from these, which keeps them smooth
_WEIGHT_RATE = 1e-3
_NETWORK_RATES = {"codes": 2e-3, "gains": 1e-2, "heads": 2e-3, "shading_weights": 3e-3, "shading_heads": 1e-3}
_SHADING = "shading_weights", "shading_heads"
_WEIGHT_PENALTY, _BLEND_SHAPE_PENALTY = 2e-2, 3e-4  # on their squares


class StageOptions(NamedTuple):
    rates: LearningRates
    has_corrections: bool


class AvatarModel(StaticModel):
    """`splats` are the canonical ones, which is what a strategy works on."""

    def __init__(
        self,
        start: Start,
        armature: Armature,
        nodes: Nodes,
        frames: Sequence[PosedFrame],
        sizes: tuple[float, float, float],
        backend: Backend,
        rng: np.random.Generator,
    ) -> None:
        """`sizes` are the subject's, and the least and the greatest of a splat."""
        super().__init__(start.splats, backend, LearningRates(), sizes[0], 1, *sizes[1:])
        self.armature, self._body, self.frames, self._backend = armature, nodes, frames, backend
        ends = nodes.weights.new_tensor(ENDS_OF_BONES)
        self._may_follow = nodes.weights @ (ends + ends.T) > 0.05  # its own bones, and those next to them
        anchors = farthest_points(nodes.positions, _ANCHORS)
        self._anchors = Binding.of(nodes.positions, nodes.positions[anchors], nodes.weights[anchors], backend)
        self._skinning = Parameters({"weights": torch.zeros_like(nodes.weights[anchors])}, backend)
        first = {
            "codes": rng.normal(0, 0.2, (len(ends), pose_space.COMPONENTS, _RANK)),
            "gains": rng.normal(0, 0.2, (len(anchors), _RANK)),
            "heads": np.zeros((_RANK, OUTPUT_COUNT)),
            "shading_weights": rng.normal(0, 0.4, (shading.FEATURES, shading.HIDDEN)),
            "shading_heads": np.zeros((shading.HIDDEN, 3)),
        }
        tensors = {name: ends.new_tensor(each) for name, each in first.items()}
        self._network = Parameters(tensors | dict(zip(_SHADING, start.shading or (), strict=False)), backend)
        self._face, self._is_learned = start.face and FaceModel(start.face, backend), start.shading is not None
        self.options, self._seen = StageOptions(LearningRates(), False), torch.ones_like(nodes.positions[:, :1])
        self._gain_of_networks = 1.0
        self._poses: dict[float, PoseTensors] = {}
        self._blend_shapes: Tensor | None = None
        self.rebind()
        self.fit_pose_space()

    def use(self, options: StageOptions) -> None:
        self.options, self._rates = options, options.rates

    def rebind(self) -> None:
        self._bind(Binding.of(self.parameters["means"], self._body.positions, self._body.weights, self._backend))

    def _bind(self, binding: Binding) -> None:
        """What the cameras hardly see is hardly trained, or noise and the regularisers would ruin it."""
        self._binding = binding
        self._row_lr_scales = dict.fromkeys(SplatTensors._fields, binding.interpolate(self._seen)[:, 0])

    def set_coverage(self, view_counts: NDArray | None) -> None:
        """With None, all splats are trained freely, and nothing else is."""
        self._seen, self._gain_of_networks = torch.ones_like(self._seen), 0.0
        if view_counts is not None:
            least = _AGAINST_A_PRIOR / depth_certainty(self.frames) if self._is_learned else 1.0
            enough = max(least, _WELL_SEEN * float(np.median(view_counts)))
            seen = (view_counts[:, None] / enough).clip(max=1) ** 2
            self._seen = self._seen.new_tensor(seen)
            self._gain_of_networks = float(np.quantile(seen, _MOST_SEEN)) ** 2 if self._is_learned else 1.0
        self._bind(self._binding)

    def _take_rows(self, rows: Tensor) -> None:
        super()._take_rows(rows)
        self._bind(self._binding.rows(rows))
        if self._face:
            self._face.start = self._face.start.rows(rows)

    def poses_changed(self) -> None:
        self._poses.clear()

    def fit_pose_space(self) -> None:
        self.pose_space = PoseSpace.of(np.array([self.armature.local_rotations(each.bones) for each in self.frames]))
        self.poses_changed()

    def avatar(self) -> Avatar:
        """Its tensors are the live parameters."""
        changes, corrections = self._anchors.interpolate(self._skinning["weights"]), None
        weights = (self._body.weights + changes).clamp(min=1e-6) * self._may_follow
        if self.options.has_corrections or self._is_learned:
            corrections = Corrections(*(self._network[name] for name in Corrections._fields))
            corrections = corrections._replace(gains=self._anchors.interpolate(corrections.gains))
        nodes = self._body._replace(weights=weights / weights.sum(1, keepdim=True))
        return Avatar(
            self.armature,
            self.splats(),
            nodes,
            self._binding,
            self.pose_space,
            corrections,
            self._face.face() if self._face else None,
        )

    def splats_at(self, time: float) -> SplatTensors:
        avatar, frame = self.avatar(), self.frames[round(time)]
        if time not in self._poses:
            self._poses[time] = avatar.pose_tensors(frame.bones)
        self._blend_shapes = avatar.blend_shapes(self._poses[time])
        return avatar.deformed(self._poses[time], self._blend_shapes, frame.expression)

    def penalty(self) -> Tensor:
        penalty = self._skinning["weights"].square().sum(1).mean() * _WEIGHT_PENALTY
        if self._face:
            penalty = penalty + self._face.penalty()
        if self._blend_shapes is None:
            return penalty
        return penalty + self._blend_shapes.square().mean() * (OUTPUT_COUNT * _BLEND_SHAPE_PENALTY)

    def step(self, progress: float) -> None:
        super().step(progress)
        gain = self.rates(progress)["sh_dc"] / self.options.rates.sh_dc
        gain *= self._gain_of_networks
        self._skinning.step({"weights": gain * _WEIGHT_RATE})
        self._network.step({name: gain * rate * self.options.has_corrections for name, rate in _NETWORK_RATES.items()})
        if self._face:
            self._face.step(gain * self.options.has_corrections)
        with torch.no_grad():
            self.parameters["sh_dc"].clamp_(min=_DARKEST)  # a rasterizer gives a negative colour no gradient

    def _parts(self) -> dict[str, Parameters]:
        face = {"face": self._face.parameters} if self._face else {}
        return {"splats": self.parameters, "skinning": self._skinning, "network": self._network} | face

    def state(self) -> dict[str, NDArray]:
        tensors = {"bound_to": self._binding.nodes, "bound_by": self._binding.weights, "seen": self._seen}
        if self._face:
            tensors |= {
                "face_vertices": self._face.start.binding.nodes,
                "face_weights": self._face.start.binding.weights,
            }
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()} | self.pose_space._asdict()
        return state_of(self._parts()) | arrays | {"gain": np.array([self._gain_of_networks])}

    def restore(self, state: Mapping[str, NDArray]) -> None:
        restore_parts(self._parts(), state)

        def tensors(*names: str) -> list[Tensor]:
            return [torch.tensor(state[name], device=self.device) for name in names]

        (self._seen,), (self._gain_of_networks,) = tensors("seen"), state["gain"].tolist()
        self._bind(Binding(*tensors("bound_to", "bound_by")))
        if self._face:
            self._face.start = self._face.start._replace(binding=Binding(*tensors("face_vertices", "face_weights")))
        self.pose_space = PoseSpace(*(state[name] for name in PoseSpace._fields))
        self.poses_changed()
