"""Each camera's clean plate, read once for a take and cached within a memory limit."""

import math
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import cv2
from numpy.typing import NDArray

from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.sizes import fitted_lens, is_scaled, with_padding_of
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp, box_in_pixels, coverage
from volucap_gs.io.media.image_reader import ImageReader, jpeg_reduction
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.masks.coarse_mask import coarse_shape
from volucap_gs.masks.matte import resize_to
from volucap_gs.masks.plate import Plate, median
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles, Take

MAX_BYTES = 700_000_000
MOTION_FRAMES = 9
MAX_VIEW_BYTES = 2_500_000_000
_MARGIN_FRACTION = 0.08  # of the window's long side: how far the subject may move before the plate is read again
_WHOLE_PIXEL = 1e-6
T = TypeVar("T")


class PlateCache:
    def __init__(self, take: Take, reader: ImageReader) -> None:
        self._take, self._reader = take, reader
        self._cache: dict[tuple[str, str, tuple[int, int]], Any] = {}
        self._bytes = 0
        self._lock = Lock()
        self.views = PlateViews(self._undistorted)

    def plate(self, camera: Camera, size: tuple[int, int]) -> Plate:
        """At this width and height. Raises `UnreadableImage` if the camera has no usable plate."""

        def read() -> Plate:
            return Plate.of(self._each_plate(camera, lambda files: self._read(camera, files, size)))

        return self._cached(("plate", camera.name, size), 4, read)

    def _undistorted(self, camera: Camera, window: Lens) -> NDArray:
        """Resampled by the same steps as a view's colour, so that the two match pixel for pixel."""
        lens, warp = camera.lens, Warp(camera.lens, window)

        def read(files: ImageFiles) -> NDArray:
            stored = self._reader.size(files)
            fitted_lens(lens, stored, files.image)
            if not is_scaled(lens, stored):
                return warp.apply(with_padding_of(lens, self._reader.colour(files)), cv2.INTER_CUBIC)
            across, down = stored[0] / lens.width, stored[1] / lens.height
            shrink = jpeg_reduction(across * lens.fx / window.fx)
            colour = self._reader.colour_in_buffer(files, shrink, math.ceil(down * warp.rows_read()))
            shrink = shrink if colour.shape[1] < stored[0] else 1
            return warp.apply(colour, cv2.INTER_CUBIC, (across / shrink, down / shrink))

        return median(self._each_plate(camera, read))

    def _each_plate(self, camera: Camera, read: Callable[[ImageFiles], NDArray]) -> list[NDArray]:
        images, last_error = [], UnreadableImage("it has no clean plate.")
        for files in self._take.plates.get(camera.name, ()):
            try:
                images.append(read(files))
            except UnreadableImage as error:
                last_error = error
        if not images:
            raise last_error
        return images

    def other_frames(self, camera: Camera) -> list[NDArray]:
        """Small images from all over the take, for motion detection."""
        size = coarse_shape(camera.lens)[::-1]

        def read() -> list[NDArray]:
            shots = [each[camera.name] for _, each in sorted(self._take.shots.items()) if camera.name in each]
            images = []
            for files in sample_evenly(shots, MOTION_FRAMES):
                with suppress(UnreadableImage):  # reported when its own frame is read
                    images.append(self._read(camera, files, size))
            return images

        return self._cached(("frames", camera.name, size), 3 * MOTION_FRAMES, read)

    def _read(self, camera: Camera, files: ImageFiles, size: tuple[int, int]) -> NDArray:
        stored = self._reader.size(files)
        fitted_lens(camera.lens, stored, files.image)
        if is_scaled(camera.lens, stored):
            return self._reader.resized(files, size)
        return resize_to(with_padding_of(camera.lens, self._reader.colour(files)), size[::-1])

    def _cached(self, key: tuple[str, str, tuple[int, int]], bytes_per_pixel: int, read: Callable[[], T]) -> T:
        """Nothing is evicted: cameras are read in a cycle, so an LRU cache would never hit."""
        if key in self._cache:
            return self._cache[key]
        value, cost = read(), bytes_per_pixel * key[2][0] * key[2][1]
        with self._lock:
            if self._bytes + cost <= MAX_BYTES:
                self._cache[key] = value
                self._bytes += cost
        return value


class _Region(NamedTuple):
    sensor: Lens
    window: Lens
    colour: NDArray

    def crop(self, sensor: Lens, window: Lens) -> NDArray | None:
        """None unless `window` is a crop of this region."""
        own = self.window
        left, top = round(own.cx - window.cx), round(own.cy - window.cy)
        is_aligned = math.hypot(own.cx - window.cx - left, own.cy - window.cy - top) < _WHOLE_PIXEL
        is_inside = 0 <= left <= own.width - window.width and 0 <= top <= own.height - window.height
        if (sensor, window.fx, window.fy) != (self.sensor, own.fx, own.fy) or not (is_aligned and is_inside):
            return None
        return self.colour[top : top + window.height, left : left + window.width]


class PlateViews:
    """Each camera's undistorted plate round the subject, cached until the subject leaves that region.

    Caching changes no pixel, so a resumed run sees the same plates as an uninterrupted one.
    """

    def __init__(self, undistorted: Callable[[Camera, Lens], NDArray], max_bytes: int = MAX_VIEW_BYTES) -> None:
        self._undistorted, self._max_bytes = undistorted, max_bytes
        self._regions: dict[str, _Region] = {}
        self._lock = Lock()

    def at(self, camera: Camera, window: Lens) -> NDArray:
        """A view into the cache, since copies would add half to a frame's memory. Do not write to it."""
        cached = self._regions.get(camera.name)
        if cached and (colour := cached.crop(camera.lens, window)) is not None:
            return colour
        wider = _widened(camera.lens, window)
        region = _Region(camera.lens, wider, self._undistorted(camera, wider))
        with self._lock:  # no other camera is evicted: they are read in a cycle, so LRU would never hit
            self._regions.pop(camera.name, None)
            if sum(each.colour.nbytes for each in (*self._regions.values(), region)) <= self._max_bytes:
                self._regions[camera.name] = region
        colour = region.crop(camera.lens, window)
        assert colour is not None
        return colour


def _widened(sensor: Lens, window: Lens) -> Lens:
    """The window with a margin, within what the sensor sees."""
    margin = round(_MARGIN_FRACTION * max(window.width, window.height))
    left, top, right, bottom = box_in_pixels(coverage(sensor).outer, window)
    room = -left, -top, right - window.width, bottom - window.height
    before, above, after, below = (min(margin, max(0, math.ceil(each))) for each in room)
    return window.cropped(-before, -above, before + window.width + after, above + window.height + below)
