"""What lies behind the subject in each camera, read once for a take and kept within a bound."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, TypeVar

import cv2
from numpy.typing import NDArray

from volucap_gs.formats.images import UnreadableImage
from volucap_gs.formats.shot_reader import ShotReader, shrink_for
from volucap_gs.formats.take_plates import spread
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.outline import outline_shape
from volucap_gs.masks.plate import Plate
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import Shot, Take
from volucap_gs.stages.sizes import fitted_lens, is_scaled, with_padding_of

KEPT_BYTES = 700_000_000
MOTION_FRAMES = 9

Kept = TypeVar("Kept")


class Backgrounds:
    def __init__(self, take: Take, reader: ShotReader) -> None:
        self._take, self._reader = take, reader
        self._kept: dict[tuple[str, str, tuple[int, int]], Any] = {}
        self._bytes = 0
        self._lock = Lock()

    def plate(self, camera: Camera, size: tuple[int, int]) -> Plate:
        """At this width and height. Raises `UnreadableImage` if the camera has none that can be used."""

        def read() -> Plate:
            pictures, fault = [], UnreadableImage("it has no clean plate.")
            for shot in self._take.plates.get(camera.name, ()):
                try:
                    pictures.append(self._read(camera, shot, size))
                except UnreadableImage as error:
                    fault = error
            if not pictures:
                raise fault
            return Plate.of(pictures)

        return self._remembered(("plate", camera.name, size), 4, read)

    def plate_view(self, camera: Camera, window: Lens) -> NDArray:
        """As `plate`, but undistorted into a window."""
        lens, shrink = camera.lens, shrink_for(camera.lens.fx / window.fx)
        plate = self.plate(camera, (lens.width // shrink, lens.height // shrink))
        return Warp(lens, window).apply(plate.colour, cv2.INTER_CUBIC)

    def other_frames(self, camera: Camera) -> list[NDArray]:
        """Small pictures from all over the take, for finding what moves."""
        size = outline_shape(camera.lens)[::-1]

        def read() -> list[NDArray]:
            shots = [each[camera.name] for _, each in sorted(self._take.shots.items()) if camera.name in each]
            pictures = []
            for shot in spread(shots, MOTION_FRAMES):
                with suppress(UnreadableImage):  # named when its own frame is read
                    pictures.append(self._read(camera, shot, size))
            return pictures

        return self._remembered(("frames", camera.name, size), 3 * MOTION_FRAMES, read)

    def _read(self, camera: Camera, shot: Shot, size: tuple[int, int]) -> NDArray:
        stored = self._reader.size(shot)
        fitted_lens(camera.lens, stored, shot.image)
        if is_scaled(camera.lens, stored):
            return self._reader.resized(shot, size)
        return fitted(with_padding_of(camera.lens, self._reader.colour(shot)), size[::-1])

    def _remembered(self, key: tuple[str, str, tuple[int, int]], bytes_a_pixel: int, read: Callable[[], Kept]) -> Kept:
        """The first to come stay: cameras are asked for in turn, so dropping the oldest would keep none."""
        if key in self._kept:
            return self._kept[key]
        value, cost = read(), bytes_a_pixel * key[2][0] * key[2][1]
        with self._lock:
            if self._bytes + cost <= KEPT_BYTES:
                self._kept[key] = value
                self._bytes += cost
        return value
