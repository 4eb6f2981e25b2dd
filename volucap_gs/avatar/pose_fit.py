"""Refines a pose until the avatar lies on the photographs: Gauss-Newton on each bone's rigid motion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from volucap_gs.avatar.expression_fit import ExpressionFit
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.occlusion import hidden_in, small_view, without_pixels
from volucap_gs.body.armature import Bones, Posture, transformed
from volucap_gs.render.backend import Backend
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.view import View
from volucap_gs.tracking.data_terms import photometric_term
from volucap_gs.tracking.error_map import spacing_of

_POINTS, _BONES_PER_POINT = 4000, 4
# Beside 1 for each point that `_ENOUGH_VIEWS` see well: on a joint's gap, on its distance from the skeleton's, which
# alone gives depth to one camera, and on its angle from the skeleton's, in square metres.
_GAP_WEIGHT, _PLACE_WEIGHT, _ANGLE_WEIGHT = 25.0, 1.0, 3e-3
_ENOUGH_VIEWS = 10
_DAMPING = 1e-4
_MAX_TURN = 0.4  # radians a step


class Iteration(NamedTuple):
    views: int
    subject_pixels: float  # larger images are shrunk to this
    with_flow: bool


COARSE, FINE = Iteration(10, 3e4, True), Iteration(12, 2e5, False)


def _motion_jacobians(offsets: NDArray) -> NDArray:
    """[N, 3, 6]: how a point moves with a rotation about the origin, and a translation."""
    turning = np.cross(np.eye(3)[:, None], offsets).transpose(1, 2, 0)
    return np.concatenate([turning, np.broadcast_to(np.eye(3), turning.shape)], 2)


class PoseFit:
    def __init__(self, avatar: Avatar, backend: Backend) -> None:
        self._avatar, self._backend, count = avatar, backend, len(JOINTS)
        logits = avatar.splats.opacity_logits.detach()
        opaque = (logits >= logits.median()).nonzero()[:, 0]
        self._rows = opaque[:: -(-len(opaque) // _POINTS)]
        self._spacing = spacing_of(avatar.splats.means.detach()[self._rows], 3, backend)
        weights = avatar.binding.rows(self._rows).interpolate(avatar.nodes.weights.detach())
        values, bones = (each.cpu().numpy() for each in weights.topk(_BONES_PER_POINT))
        points = np.arange(len(values))
        self._weights = csr_array(
            (values.ravel(), (bones.ravel(), points.repeat(_BONES_PER_POINT))), (count, len(points))
        )
        pairs, products = count * bones[:, None] + bones[..., None], values[:, None] * values[..., None]
        places = pairs.ravel(), points.repeat(_BONES_PER_POINT**2)
        self._pair_weights = csr_array((products.ravel(), places), (count**2, len(points)))
        self._differences = (np.eye(count) - np.eye(count)[PARENTS])[1:]  # each bone less its parent
        self._expression_fit = avatar.face and ExpressionFit(avatar, avatar.face, backend)

    @torch.no_grad()
    def refined(
        self, posture: Posture, prior: Posture, views: Sequence[View], iterations: Sequence[Iteration]
    ) -> Posture:
        """`prior` is the skeleton's. The iterations take turns through the views."""
        bones, expression = posture
        targets, seeing, first = TargetCache(self._backend), [view for view in views if view.subject_pixels], 0
        for iteration in iterations if seeing else ():
            chosen = [seeing[at % len(seeing)] for at in range(first, first + min(iteration.views, len(seeing)))]
            first += len(chosen)
            splats = self._avatar.posed(bones, expression)
            points, images = splats.means[self._rows], targets.about(chosen, iteration.subject_pixels)
            term = photometric_term(splats, points, self._spacing, images, self._backend, iteration.with_flow)
            arrays = points, *(min(1, len(chosen) / _ENOUGH_VIEWS) * each for each in term)
            bones = self._step(bones, prior.bones, *(each.cpu().numpy().astype(float) for each in arrays))
        if self._expression_fit and expression is not None and prior.expression is not None:
            flows = [each.with_flow for each in iterations]
            expression = self._expression_fit.refined(bones, expression, prior.expression, seeing, flows)
        return Posture(bones, expression)

    def from_skeleton(self, skeleton: Posture, views: Sequence[View]) -> Posture:
        """For a frame that was not trained on. A prop in the mask would pull the fingers apart to cover it."""
        # First roughly, or a misplaced limb would pass for a prop.
        rough = self.refined(skeleton, skeleton, views, [COARSE] * 3)
        hidden = hidden_in(list(map(small_view, views)), self._avatar.posed(*rough), self._backend)
        return self.refined(rough, skeleton, list(map(without_pixels, views, hidden)), [FINE] * 4)

    def _joint_terms(self, bones: Bones, prior: Bones, origin: NDArray) -> tuple[NDArray, NDArray]:
        """Blocks and right-hand sides on each joint's relative motion, which close its gap and restore its angle."""
        joints, parents = self._avatar.armature.joints[1:], PARENTS[1:]
        gaps = transformed(bones[1:] - bones[parents], joints)
        jacobians = _motion_jacobians(transformed(bones[1:], joints) - origin)
        blocks, sides = _GAP_WEIGHT * jacobians.mT @ jacobians, -_GAP_WEIGHT * np.einsum("jab,ja->jb", jacobians, gaps)
        turned = bones[..., :3] @ prior[..., :3].mT
        blocks[:, :3, :3] += _ANGLE_WEIGHT * np.eye(3)
        sides[:, :3] -= _ANGLE_WEIGHT * Rotation.from_matrix(turned[1:] @ turned[parents].mT).as_rotvec()
        return blocks, sides

    def _step(self, bones: Bones, prior: Bones, points: NDArray, information: NDArray, pulls: NDArray) -> Bones:
        armature, count = self._avatar.armature, len(JOINTS)
        joints = transformed(bones, armature.joints)
        jacobians, at_joints = _motion_jacobians(points - joints[0]), _motion_jacobians(joints - joints[0])
        blocks = self._pair_weights @ (jacobians.mT @ information @ jacobians).reshape(-1, 36)
        joint_blocks, joint_sides = self._joint_terms(bones, prior, joints[0])
        pairs = (self._differences[:, None] * self._differences[..., None]).reshape(count - 1, -1)
        blocks += pairs.T @ joint_blocks.reshape(-1, 36)
        blocks[:: count + 1] += (_DAMPING * np.eye(6) + _PLACE_WEIGHT * at_joints.mT @ at_joints).reshape(-1, 36)
        sides = self._weights @ np.einsum("nab,na->nb", jacobians, pulls) + self._differences.T @ joint_sides
        sides += _PLACE_WEIGHT * np.einsum("jab,ja->jb", at_joints, transformed(prior, armature.joints) - joints)
        system = blocks.reshape(count, count, 6, 6).swapaxes(1, 2).reshape(6 * count, -1)
        twists = np.linalg.solve(system, sides.ravel()).reshape(-1, 6)
        turns = twists[:, :3] * _MAX_TURN / np.linalg.norm(twists[:, :3], axis=1, keepdims=True).clip(_MAX_TURN)
        return armature.stepped(bones, turns, np.einsum("jab,jb->ja", at_joints, twists))
