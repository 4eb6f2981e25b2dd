"""The time in the take that each image of a render shows."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.scene.camera_path import CameraPath
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.timing import frame_at_position, looped, span_of
from volucap_gs.video.options import VideoOptions

FROZEN_SECONDS = 5.0


class Timeline(NamedTuple):
    fps: float
    moments: list[float]  # for each image, a frame number, which may be fractional
    path_seconds: Sequence[float]  # for each image, the time along the camera path
    description: str
    sound_frames: Sequence[int] = ()  # the frames played at normal speed, if any: only they can have sound
    plays: int = 1  # how many times those frames are played


def _select_frames(sequence: SplatSequence, options: VideoOptions) -> tuple[list[int], float | None]:
    """The selected frames, and the frozen time if there is one."""
    frames, freeze = list(sequence.frames), options.freeze
    if freeze is None:
        return frames, frames[0] if len(frames) == 1 else None
    if (moment := frame_at_position(freeze, frames, sequence.is_continuous)) != round(freeze, 6):
        raise UserError(f"--freeze {freeze:g} is not a frame: choose from {listed_ranges(frames)}.")
    return frames, moment


def _image_count(options: VideoOptions, path: CameraPath | None, fps: float, default_seconds: float) -> int:
    if options.seconds:
        return max(1, round(options.seconds * fps))
    if path and len(path.keys) > 1:
        return round(path.seconds * fps) + 1  # the last key has an image too
    return max(1, math.ceil(round(default_seconds * fps, 6)))


def _check_path_frames(sequence: SplatSequence, options: VideoOptions, path: CameraPath) -> None:
    if options.time_flags:
        raise UserError(f"The keys of {options.path} choose the frames: leave out {options.time_flags[0]}.")
    for number, key in enumerate(path.keys, 1):
        if key.frame is None or not sequence.frames[0] <= key.frame <= sequence.frames[-1]:
            frames = listed_ranges(sequence.frames)
            raise UserError(f"{options.path}, key {number} asks for frame {key.frame:g}: choose from {frames}.")


def plan_timeline(sequence: SplatSequence, options: VideoOptions, path: CameraPath | None, is_movie: bool) -> Timeline:
    fps, (frames, frozen) = options.fps or sequence.fps, _select_frames(sequence, options)
    if frozen is None:
        default_seconds = span_of(frames) / sequence.fps / options.speed
    else:  # a fixed camera at a frozen time gives only one image
        default_seconds = FROZEN_SECONDS if is_movie or not (options.camera or path) else 0
    count = _image_count(options, path, fps, default_seconds)
    along = (np.linspace(0, path.seconds, count) if path and options.seconds else np.arange(count) / fps).tolist()
    if path and path.steers_time:
        _check_path_frames(sequence, options, path)
        moments = [frame_at_position(path.frame_at(seconds), frames, sequence.is_continuous) for seconds in along]
        return Timeline(fps, moments, along, "as the path's keys say")
    if frozen is not None:
        return Timeline(fps, [frozen] * count, along, f"frozen at frame {frozen:g}")
    positions = [frames[0] + index * options.speed * sequence.fps / fps for index in range(count)]
    plays = math.floor((positions[-1] - frames[0]) / span_of(frames) + 1e-9) + 1
    if options.repeat:
        positions = [looped(position, frames) for position in positions]
    moments = [frame_at_position(position, frames, sequence.is_continuous) for position in positions]
    description = f"frames {listed_ranges(frames[: bisect_right(frames, max(moments))])}"
    description += f" at {options.speed:g} times their speed" * (options.speed != 1)
    description += (", looped" if options.repeat else ", and then the last one held") * (plays > 1)
    sound_frames = frames if options.speed == 1 else ()
    return Timeline(fps, moments, along, description, sound_frames, plays if options.repeat else 1)
