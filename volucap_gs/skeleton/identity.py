"""Which detections are the same performer: by motion from frame to frame, and by bone lengths across an absence."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from volucap_gs.skeleton.detection import Detection
from volucap_gs.skeleton.landmarks import HIPS, bone_lengths, distance_between
from volucap_gs.skeleton.observations import MAX_LOST_SECONDS

Track = dict[int, Detection]  # by frame, in ascending order

_NOISE, _MAX_SPEED, _MAX_ACCELERATION = 0.3, 8.0, 12.0  # in metres and seconds
_SAME_LENGTHS = 0.07  # the mean relative difference; the detector alone gives about half of it
_LENGTH_NOISE, _WALKING_SPEED = 0.03, 0.5  # they weigh bone lengths against distance
_MIN_SECONDS = 0.1  # a shorter track in a long take is a false detection
_FAR = 1e3


def _hips(detection: Detection) -> NDArray:
    return np.nanmean(detection.points[HIPS], 0)


def _predicted(track: Track, frame: int) -> NDArray:
    *earlier, last = list(track)[-2:]
    velocity = (_hips(track[last]) - _hips(track[earlier[0]])) / (last - earlier[0]) if earlier else 0
    return track[last].points + velocity * (frame - last)


def _by_motion(people: Mapping[int, Sequence[Detection]], fps: float) -> list[Track]:
    tracks = list[Track]()
    for frame, found in people.items():
        live = [track for track in tracks if frame - max(track) <= MAX_LOST_SECONDS * fps]
        costs = np.full((len(live), len(found)), _FAR)
        for row, track in enumerate(live):
            seconds = (frame - max(track)) / fps
            reach = _NOISE + (_MAX_ACCELERATION * seconds**2 / 2 if len(track) > 1 else _MAX_SPEED * seconds)
            distances = np.array([distance_between(_predicted(track, frame), each.points) for each in found])
            costs[row] = np.where(distances < reach, distances, _FAR)
        matches = {
            column: row for row, column in zip(*linear_sum_assignment(costs), strict=True) if costs[row, column] < _FAR
        }
        for column, detection in enumerate(found):
            if column in matches:
                live[matches[column]][frame] = detection
            else:
                tracks.append({frame: detection})
    return tracks


def _rejoining_cost(earlier: Track, later: Track, fps: float) -> float:
    """Infinite if they cannot be one performer."""
    if earlier.keys() & later.keys():
        return np.inf
    with warnings.catch_warnings(action="ignore"):  # a bone may never have been seen
        lengths = [
            np.nanmedian([bone_lengths(each.points) for each in track.values()], (0, 2)) for track in (earlier, later)
        ]
        difference = np.nanmean(np.abs(np.log(lengths[0] / lengths[1])))
    left = max(frame for frame in earlier if frame < min(later))
    distance = np.linalg.norm(_hips(earlier[left]) - _hips(later[min(later)]))
    reach = _NOISE + _WALKING_SPEED * (min(later) - left) / fps
    return float(difference / _LENGTH_NOISE + distance / reach) if difference < _SAME_LENGTHS else np.inf


def identify(people: Mapping[int, Sequence[Detection]], fps: float) -> list[Track]:
    """One for each performer, in the order of their first frames, and from -X to +X among those who start together."""
    step = np.median(np.diff(list(people))) if len(people) > 1 else 1
    shortest, performers = min(_MIN_SECONDS * fps / step, len(people) / 4), list[Track]()
    tracks = [track for track in _by_motion(people, fps) if len(track) >= shortest]
    for track in sorted(tracks, key=lambda track: (min(track), _hips(track[min(track)])[0])):
        costs = [_rejoining_cost(each, track, fps) for each in performers]
        if min(costs, default=np.inf) < np.inf:
            best = int(np.argmin(costs))
            performers[best] = dict(sorted((performers[best] | track).items()))
        else:
            performers.append(track)
    return performers
