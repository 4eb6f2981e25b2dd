"""From a take's observations to every performer's poses."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body.model import BodyModel
from volucap_gs.scene.humanoid import INDEX, IS_FINGER, NAMES, PARENTS
from volucap_gs.scene.pose import Motion, Pose
from volucap_gs.skeleton import landmarks
from volucap_gs.skeleton.detection import Detection
from volucap_gs.skeleton.expression import FaceShapes, expressions_through
from volucap_gs.skeleton.fit import BodyFit, FrameEvidence
from volucap_gs.skeleton.identity import Track, identify
from volucap_gs.skeleton.observations import MAX_LOST_SECONDS, Observations

# The landmarks that show a joint which has none of its own.
_SHOWN_BY = {"pelvis": landmarks.HIPS, "neck": landmarks.SHOULDERS, "head": [0, *landmarks.EARS]}
_SHOWN_BY |= {"left_toes": landmarks.TOE_TIPS[:1], "right_toes": landmarks.TOE_TIPS[1:]}


def _confidence(seen: Detection | None) -> NDArray:
    """By joint. The rest of the trunk takes its parent's."""
    confidence = np.full(len(NAMES), np.nan if seen else 0)
    if seen is None:
        return confidence
    for landmark, name in landmarks.ON_BODY.items():  # a finger's own landmark comes after the body's rough one
        if name in INDEX and (IS_FINGER[INDEX[name]] or landmark < landmarks.BODY):
            confidence[INDEX[name]] = seen.confidence[landmark]
    for name, shown_by in _SHOWN_BY.items():
        confidence[INDEX[name]] = seen.confidence[shown_by].mean()
    for joint in np.flatnonzero(np.isnan(confidence)):
        confidence[joint] = confidence[PARENTS[joint]]
    return confidence


def _frames_of(track: Track, observed: Mapping[int, Observations], fps: float) -> list[int]:
    """With those in which the performer is lost for only a moment."""
    found = np.array(list(track))
    inside = [
        frame
        for frame, seen in observed.items()
        if frame in track or (found[0] < frame < found[-1] and not seen.is_empty)
    ]
    gaps = found[np.searchsorted(found, inside)] - found[np.searchsorted(found, inside, "right") - 1]
    return [frame for frame, gap in zip(inside, gaps, strict=True) if gap <= MAX_LOST_SECONDS * fps]


def fit_motion(
    model: BodyModel,
    face: Callable[[], FaceShapes],
    observed: Mapping[int, Observations],
    splats: Mapping[int, NDArray],
    fps: float,
    on_progress: Callable[[int, float], None],
) -> Motion:
    """`splats` are centres by frame, if there are any. `on_progress` gets the performer, and the part that is done."""
    motion = {frame: list[Pose]() for frame in observed}
    tracks = identify({frame: seen.people for frame, seen in observed.items()}, fps)
    for index, track in enumerate(tracks):
        frames, none = _frames_of(track, observed, fps), np.zeros((0, 3))
        fit = BodyFit(
            model, [FrameEvidence(n / fps, track.get(n), observed[n].contours, splats.get(n, none)) for n in frames]
        )
        for done in fit.run():
            on_progress(index + 1, (index + done) / len(tracks))
        rest, faces = model.rest_joints(fit.shape), {n: each.face for n, each in track.items() if each.face is not None}
        expressions = expressions_through(frames, face(), faces, fps) if faces else {}
        for frame, pose in zip(frames, fit.poses, strict=True):
            quats = Rotation.from_matrix(pose.local_rotations).as_quat(scalar_first=True)
            confidence = _confidence(track.get(frame))
            motion[frame].append(Pose(index + 1, rest, pose.root, quats, confidence, expressions.get(frame)))
    return motion
