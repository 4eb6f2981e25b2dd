"""The camera for each image of a render: an orbit, a camera of the rig, or a path."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.camera_path import CameraPath
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.viewpoint import Size, Upright, refitted
from volucap_gs.sequences.with_rig import SequenceWithRig, extent_of
from volucap_gs.video.options import VideoOptions
from volucap_gs.video.times import FROZEN_SECONDS, Timeline

DEFAULT_SIZE = 1920, 1080
MAX_DEGREES_PER_SECOND = 360 / FROZEN_SECONDS  # of an orbit without --degrees
_ANGLES_MEASURED, _FRAMES_MEASURED = 36, 16


class VideoCameras(NamedTuple):
    at: Callable[[int], Camera]  # by image index
    description: str


def _size(wanted: Size | int | None, default: Size, is_movie: bool) -> Size:
    """In a movie, a side that was not given is made even, so that every player accepts it."""
    if isinstance(wanted, tuple):
        return wanted
    long_side, step = wanted or min(max(default), DEFAULT_SIZE[0]), 2 if is_movie else 1
    width, height = (
        wanted if wanted and side == max(default) else step * max(1, round(side * long_side / max(default) / step))
        for side in default
    )
    return width, height


def rig_camera(source: SequenceWithRig, options: VideoOptions, is_movie: bool) -> VideoCameras:
    if not (cameras := source.cameras):
        raise UserError(f"--camera needs the rig, but {source.why_no_cameras}: use an orbit or --path.")
    try:
        (name,) = select_cameras(options.camera, list(cameras))
    except (UserError, ValueError):
        raise UserError(f"--camera {options.camera!r} is not one camera: choose from {listed(cameras)}.") from None
    upright = Upright(cameras[name], 0) if options.as_shot else Upright.of(cameras[name])
    lens = upright.camera.lens
    camera = upright.camera.with_lens(refitted(lens, _size(options.size, (lens.width, lens.height), is_movie)))
    return VideoCameras(lambda _: camera, f"{name}, without lens distortion" + ", turned upright" * bool(upright.turns))


def path_cameras(path: CameraPath, options: VideoOptions, timeline: Timeline, is_movie: bool) -> VideoCameras:
    size, keys = _size(options.size, DEFAULT_SIZE, is_movie), len(path.keys)
    description = f"{options.path}, {keys} key{'s' * (keys > 1)}"
    return VideoCameras(lambda index: path.at(timeline.path_seconds[index]).camera(size), description)


def orbit_cameras(sequence: SplatSequence, options: VideoOptions, timeline: Timeline, is_movie: bool) -> VideoCameras:
    size, count = _size(options.size, DEFAULT_SIZE, is_movie), len(timeline.moments)
    degrees = min(360, MAX_DEGREES_PER_SECOND * count / timeline.fps) if options.degrees is None else options.degrees
    angles = options.angle + degrees * np.arange(count) / count  # stops a step short, so that 360 degrees loop
    extent = extent_of(sequence, sorted(set(timeline.moments)), _FRAMES_MEASURED)
    measured = np.linspace(angles[0], angles[-1], min(count, _ANGLES_MEASURED))
    distance = options.distance or extent.distance(size[0] / size[1], measured, options.elevation)
    movement = f"an orbit of {degrees:.0f} degrees from" if count > 1 and degrees else "at"
    return VideoCameras(
        lambda index: extent.seen_from(distance, angles[index], options.elevation).camera(size),
        f"{movement} angle {options.angle:g}, elevation {options.elevation:g}, distance {distance:.2f} m",
    )
