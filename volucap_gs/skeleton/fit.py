"""Fits one body to a performer for a whole take: one shape, and a smooth pose in every frame."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.joint_limits import HIGH, JOINT, LOW, SPREAD, USUAL
from volucap_gs.body.kinematics import PARAMETERS, Articulation, PosedBody, ShapedBody
from volucap_gs.body.model import BodyModel
from volucap_gs.scene.humanoid import IS_FINGER, NAMES, SIDES
from volucap_gs.skeleton import landmarks
from volucap_gs.skeleton.contours import Contours
from volucap_gs.skeleton.data_terms import Residuals, landmark_term, silhouette_term, splat_term
from volucap_gs.skeleton.detection import Detection
from volucap_gs.skeleton.normal_equations import TakeSystem

# How far the surface is searched in each round, in metres. The first rounds use the landmarks alone.
_REACHES = 0, 0, 0, 0.06, 0.06, 0.05, 0.05, 0.04, 0.04, 0.04, 0.04, 0.04, 0.04, 0.04
_FIRST_CONTACT_ROUND = 9
_SLACKS = 30, 30, 10, 10, 5, 3, 2, 1
# Standard deviations, in metres, radians and seconds.
_ACCELERATION, _ANGULAR_ACCELERATION, _SLIDING, _PAST_LIMIT = 8.0, 80.0, 0.02, 0.02
_DAMPING, _MAX_STEP = 30.0, 0.6
_CONTACT_HEIGHT, _CONTACT_SPEED, _CONTACT_SECONDS = 0.05, 0.12, 0.08
_SMOOTHED = [*(n for n, is_finger in zip(NAMES, IS_FINGER, strict=True) if not is_finger), "nose"]
_SMOOTHED += [f"{side}_{name}" for side in SIDES for name in ("middle_1", "heel")]
_IS_ON_SOLE = np.array([name.endswith(("_heel", "_toes")) for name in _SMOOTHED])
_IS_ANGLE = np.append(np.zeros(3), JOINT > 0)


class FrameEvidence(NamedTuple):
    seconds: float
    landmarks: Detection | None  # None while the performer is lost for a moment
    contours: Contours
    splats: NDArray  # [N, 3] centres, perhaps none


def _parameters(articulation: Articulation) -> NDArray:
    return np.append(np.zeros(3), articulation.angles)


def _pose_prior(angles: NDArray) -> tuple[NDArray, NDArray]:
    """Values and weights for each parameter, with the joint limits and the damping."""
    excess = angles - angles.clip(LOW, HIGH)
    gradients = (angles - USUAL) / SPREAD**2 + excess / _PAST_LIMIT**2
    weights = _DAMPING + np.append(np.zeros(3), 1 / SPREAD**2 + (excess != 0) / _PAST_LIMIT**2)
    return np.append(np.zeros(3), gradients) / weights, weights


def _limited(step: NDArray) -> NDArray:
    return step * min(1, _MAX_STEP / np.abs(step).max(initial=1e-9))


def _facing(body: ShapedBody, seen: Detection) -> Articulation:
    """The usual pose, laid on the trunk and the head."""
    trunk = [at for at in (0, *landmarks.EARS, *landmarks.SHOULDERS, *landmarks.HIPS) if seen.confidence[at]]
    own, theirs = body.bind[[body.model.names[landmarks.ON_BODY[at]] for at in trunk]], seen.points[trunk]
    # A little of the identity keeps the fit defined when the points lie on a line.
    pairs = [np.vstack([each - each.mean(0), 1e-3 * np.eye(3)]) for each in (theirs, own)]
    orientation = Rotation.align_vectors(*pairs)[0].as_matrix()
    return Articulation(theirs.mean(0) + orientation @ (body.bind[0] - own.mean(0)), orientation)


def _solved_alone(
    body: ShapedBody, start: Articulation, seen: Detection, slacks: Sequence[float]
) -> tuple[float, Articulation]:
    for slack in slacks:
        posed = PosedBody(body, start, with_surface=False)
        term, (values, weights) = landmark_term(body.model, posed, seen, slack), _pose_prior(start.angles)
        jacobian = posed.pose_jacobian(term.rows, term.directions)
        weighted = jacobian.T * term.weights / slack
        step = np.linalg.solve(weighted @ jacobian + np.diag(weights), weighted @ term.values + weights * values)
        start = start.stepped(_limited(-step))
    cost = landmark_term(body.model, PosedBody(body, start, with_surface=False), seen).cost
    return cost + np.square((start.angles - USUAL) / SPREAD).sum(), start


def _first_poses(body: ShapedBody, frames: Sequence[FrameEvidence]) -> list[Articulation]:
    """Each frame starts from the one before, unless starting afresh is clearly better."""
    poses = list[Articulation]()
    for frame in frames:
        if (seen := frame.landmarks) is None:
            poses.append(poses[-1])
            continue
        afresh_cost, pose = _solved_alone(body, _facing(body, seen), seen, (30, 30, *_SLACKS))
        if poses and (followed := _solved_alone(body, poses[-1], seen, _SLACKS[2:]))[0] < 1.2 * afresh_cost:
            pose = followed[1]
        poses.append(pose)
    return poses


def _contacts(times: NDArray, points: NDArray) -> NDArray:
    """[frames - 1, points]: whether each is part of a sole that rests on the ground until the next frame."""
    middles = (times[1:] + times[:-1]) / 2
    before = (np.searchsorted(times, middles - _CONTACT_SECONDS, "right") - 1).clip(0)
    after = np.searchsorted(times, middles + _CONTACT_SECONDS).clip(max=len(times) - 1)
    speeds = np.linalg.norm(points[after] - points[before], axis=2) / (times[after] - times[before])[:, None]
    is_low = points[1:, :, 1] < np.quantile(points[:, _IS_ON_SOLE, 1].min(1), 0.2) + _CONTACT_HEIGHT
    return _IS_ON_SOLE & is_low & (speeds < _CONTACT_SPEED)


class BodyFit:
    def __init__(self, model: BodyModel, frames: Sequence[FrameEvidence]) -> None:
        self._model, self._frames, self._times = model, frames, np.array([frame.seconds for frame in frames])
        self._smoothed = np.repeat([model.names[name] for name in _SMOOTHED], 3)
        self.shape = np.zeros(model.shape_count)
        self.poses = _first_poses(ShapedBody(model, self.shape), frames)

    def _data(self, posed: PosedBody, frame: FrameEvidence, reach: float) -> list[Residuals]:
        terms = [landmark_term(self._model, posed, frame.landmarks)] if frame.landmarks else []
        if reach and len(frame.contours.ends):
            terms.append(silhouette_term(self._model, posed, frame.contours, reach))
        if reach and len(frame.splats):
            terms.append(splat_term(self._model, posed, frame.splats, reach))
        return terms

    def _add_motion(self, system: TakeSystem, points: NDArray, jacobians: list[NDArray], with_contacts: bool) -> None:
        """A penalty on acceleration looks both ways in time, so it adds no lag."""
        gaps = np.diff(self._times)
        for first in range(len(gaps) - 1):
            span, (early, late) = slice(first, first + 3), gaps[first : first + 2]
            factors = np.array([1 / early, -1 / early - 1 / late, 1 / late]) * 2 / (early + late)
            values = np.tensordot(factors, points[span], 1)
            weights = 1 / (_ACCELERATION**2 + np.square(values).sum(1) / 4)  # a real jolt is not smoothed away
            system.add(first, list(factors[:, None, None] * jacobians[span]), values.ravel(), weights.repeat(3))
            angles = factors @ list(map(_parameters, self.poses[span]))
            system.add_diagonal(first, factors.tolist(), angles, _IS_ANGLE / _ANGULAR_ACCELERATION**2)
        for first, is_resting in enumerate(_contacts(self._times, points) if with_contacts else ()):
            rows, moves = is_resting.repeat(3), (points[first + 1] - points[first]).ravel()
            weights = np.full(rows.sum(), (_SLIDING * gaps[first]) ** -2)
            system.add(first, [-jacobians[first][rows], jacobians[first + 1][rows]], moves[rows], weights)

    def _round(self, reach: float, with_contacts: bool) -> None:
        body, system = ShapedBody(self._model, self.shape), TakeSystem(len(self.poses), PARAMETERS, len(self.shape))
        points, jacobians, axes = [], [], np.tile(np.eye(3), (len(_SMOOTHED), 1))
        for index, (pose, frame) in enumerate(zip(self.poses, self._frames, strict=True)):
            posed = PosedBody(body, pose, with_surface=bool(reach))
            if terms := self._data(posed, frame, reach):
                rows, directions, values, weights = Residuals.joined(terms)
                system.add(index, [jacobian := posed.pose_jacobian(rows, directions)], values, weights)
                system.add_shape(index, jacobian, posed.shape_jacobian(rows, directions), values, weights)
            system.add_diagonal(index, [1], *_pose_prior(pose.angles))
            points.append(posed.points[self._smoothed[::3]])
            jacobians.append(posed.pose_jacobian(self._smoothed, axes))
        self._add_motion(system, np.array(points), jacobians, with_contacts)
        # The frames share their errors in shape, so the prior must not fade as they add up.
        steps, shape_step = system.solve(self.shape, len(self.poses))
        self.poses = [pose.stepped(_limited(step)) for pose, step in zip(self.poses, steps, strict=True)]
        self.shape = self.shape + shape_step

    def run(self) -> Iterator[float]:
        """Yields the fraction that is done."""
        for index, reach in enumerate(_REACHES):
            yield index / len(_REACHES)
            self._round(reach, index >= _FIRST_CONTACT_ROUND)
