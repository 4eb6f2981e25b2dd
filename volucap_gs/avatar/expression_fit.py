"""Refines an expression until the avatar's face lies on the photographs: Gauss-Newton on the blend shapes' weights."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from volucap_gs.avatar.face import Face
from volucap_gs.avatar.model import Avatar
from volucap_gs.body.armature import Bones, transformed
from volucap_gs.geometry.transforms import normalized
from volucap_gs.imaging.views import cropped_round
from volucap_gs.render.backend import Backend
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.expression import HIGHEST, LOWEST
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.scene.view import View
from volucap_gs.tracking.data_terms import photometric_term

_POINTS, _VIEWS, _ENOUGH_VIEWS = 2500, 6, 4
_SPACING, _REACH, _LEAST_MOTION = 0.004, 0.17, 0.002  # metres
_MIN_FACING = 0.3
_SUBJECT_PIXELS = 6e4
_LANDMARK_WEIGHT = 1e-4  # beside 1 for each square metre that a well-seen point is off
_HEAD = INDEX["head"]


class ExpressionFit:
    def __init__(self, avatar: Avatar, face: Face, backend: Backend) -> None:
        self._avatar, self._backend = avatar, backend
        offsets = face.blend_shapes.detach()[..., :3].transpose(0, 1)
        motions = face.binding.interpolate(offsets.norm(dim=2).amax(1, keepdim=True))[:, 0]
        moving = ((motions > _LEAST_MOTION) & (avatar.splats.opacity_logits > -1)).nonzero()[:, 0]
        self._rows = moving[:: 1 + len(moving) // _POINTS]
        at_rows = face.binding.rows(self._rows).interpolate(offsets.flatten(1).contiguous())
        self._offsets = at_rows.unflatten(1, (-1, 3)).cpu().numpy().astype(float)  # [points, expressions, 3]

    def _close_ups(self, bones: Bones, views: Sequence[View]) -> list[View]:
        centre, forward = transformed(bones[_HEAD], self._avatar.armature.joints[_HEAD]), bones[_HEAD, :, 2]
        facing = [normalized(view.camera.centre - centre) @ forward for view in views]
        best = [views[at] for at in np.argsort(facing)[::-1][:_VIEWS] if facing[at] > _MIN_FACING]
        crops = (cropped_round(view.without_plate, centre[None], _REACH) for view in best)
        return [view for view in crops if view.subject_pixels]

    @torch.no_grad()
    def refined(
        self, bones: Bones, expression: NDArray, prior: NDArray, views: Sequence[View], flows: Sequence[bool]
    ) -> NDArray:
        """`prior` is what the landmarks gave. There is an iteration for each of `flows`, with optical flow or not."""
        if not (len(self._rows) and (views := self._close_ups(bones, views))):
            return expression
        targets, jacobians = (
            TargetCache(self._backend).about(views, _SUBJECT_PIXELS),
            bones[_HEAD, :, :3] @ self._offsets.mT,
        )
        for with_flow in flows:
            splats = self._avatar.posed(bones, expression)
            term = photometric_term(splats, splats.means[self._rows], _SPACING, targets, self._backend, with_flow)
            information, pulls = (min(1, len(views) / _ENOUGH_VIEWS) * each.cpu().numpy() for each in term)
            system = (jacobians.mT @ information @ jacobians).sum(0) + _LANDMARK_WEIGHT * np.eye(len(prior))
            side = np.einsum("nak,na->k", jacobians, pulls) + _LANDMARK_WEIGHT * (prior - expression)
            root = np.linalg.cholesky(system)
            expression = lsq_linear(
                root.T, np.linalg.solve(root, side + system @ expression), (LOWEST, HIGHEST), "bvls"
            ).x
        return expression
