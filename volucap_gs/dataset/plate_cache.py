"""What lies behind the subject in each camera, read once for a take and kept within a bound."""

import math
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, TypeVar

import cv2
from numpy.typing import NDArray

from volucap_gs.core.sampling import spread
from volucap_gs.dataset.plate_views import PlateViews
from volucap_gs.dataset.sizes import fitted_lens, is_scaled, with_padding_of
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp
from volucap_gs.io.media.image_reader import ImageReader, shrink_for
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.outline import outline_shape
from volucap_gs.masks.plate import Plate, median
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles, Take

KEPT_BYTES = 700_000_000
MOTION_FRAMES = 9

Kept = TypeVar("Kept")


class PlateCache:
    def __init__(self, take: Take, reader: ImageReader) -> None:
        self._take, self._reader = take, reader
        self._kept: dict[tuple[str, str, tuple[int, int]], Any] = {}
        self._bytes = 0
        self._lock = Lock()
        self.views = PlateViews(self._undistorted)

    def plate(self, camera: Camera, size: tuple[int, int]) -> Plate:
        """At this width and height. Raises `UnreadableImage` if the camera has none that can be used."""

        def read() -> Plate:
            return Plate.of(self._each_plate(camera, lambda shot: self._read(camera, shot, size)))

        return self._remembered(("plate", camera.name, size), 4, read)

    def _undistorted(self, camera: Camera, window: Lens) -> NDArray:
        """By the same steps as a view's colour."""
        lens, warp = camera.lens, Warp(camera.lens, window)

        def read(shot: ImageFiles) -> NDArray:
            stored = self._reader.size(shot)
            fitted_lens(lens, stored, shot.image)
            if not is_scaled(lens, stored):
                return warp.apply(with_padding_of(lens, self._reader.colour(shot)), cv2.INTER_CUBIC)
            across, down = stored[0] / lens.width, stored[1] / lens.height
            shrink = shrink_for(across * lens.fx / window.fx)
            colour = self._reader.borrowed(shot, shrink, math.ceil(down * warp.rows_read()))
            shrink = shrink if colour.shape[1] < stored[0] else 1
            return warp.apply(colour, cv2.INTER_CUBIC, (across / shrink, down / shrink))

        return median(self._each_plate(camera, read))

    def _each_plate(self, camera: Camera, read: Callable[[ImageFiles], NDArray]) -> list[NDArray]:
        images, fault = [], UnreadableImage("it has no clean plate.")
        for shot in self._take.plates.get(camera.name, ()):
            try:
                images.append(read(shot))
            except UnreadableImage as error:
                fault = error
        if not images:
            raise fault
        return images

    def other_frames(self, camera: Camera) -> list[NDArray]:
        """Small images from all over the take, for finding what moves."""
        size = outline_shape(camera.lens)[::-1]

        def read() -> list[NDArray]:
            shots = [each[camera.name] for _, each in sorted(self._take.shots.items()) if camera.name in each]
            images = []
            for shot in spread(shots, MOTION_FRAMES):
                with suppress(UnreadableImage):  # named when its own frame is read
                    images.append(self._read(camera, shot, size))
            return images

        return self._remembered(("frames", camera.name, size), 3 * MOTION_FRAMES, read)

    def _read(self, camera: Camera, shot: ImageFiles, size: tuple[int, int]) -> NDArray:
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
