"""Each camera's clean plate, undistorted round where the subject is, and kept until the subject leaves that part."""

import math
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import box_in_pixels, coverage
from volucap_gs.scene.camera import Camera

KEPT_BYTES = 2_500_000_000
_MARGIN_SHARE = 0.08  # of the window's long side: how far the subject may move before the plate is read again
_WHOLE_PIXEL = 1e-6


class _Region(NamedTuple):
    sensor: Lens
    window: Lens
    colour: NDArray

    def cut(self, sensor: Lens, window: Lens) -> NDArray | None:
        """None unless `window` is a crop of this region."""
        own = self.window
        left, top = round(own.cx - window.cx), round(own.cy - window.cy)
        is_aligned = math.hypot(own.cx - window.cx - left, own.cy - window.cy - top) < _WHOLE_PIXEL
        is_inside = 0 <= left <= own.width - window.width and 0 <= top <= own.height - window.height
        if (sensor, window.fx, window.fy) != (self.sensor, own.fx, own.fy) or not (is_aligned and is_inside):
            return None
        return self.colour[top : top + window.height, left : left + window.width]


class PlateViews:
    """What is kept changes no pixel, so a resumed run sees the same plates as an unbroken one."""

    def __init__(self, undistorted: Callable[[Camera, Lens], NDArray], kept_bytes: int = KEPT_BYTES) -> None:
        self._undistorted, self._kept_bytes = undistorted, kept_bytes
        self._regions: dict[str, _Region] = {}
        self._lock = Lock()

    def at(self, camera: Camera, window: Lens) -> NDArray:
        """Not a copy, which would add half as much again to a frame's memory: do not write to it."""
        kept = self._regions.get(camera.name)
        if kept and (colour := kept.cut(camera.lens, window)) is not None:
            return colour
        wider = _widened(camera.lens, window)
        region = _Region(camera.lens, wider, self._undistorted(camera, wider))
        with self._lock:  # the first to come stay: cameras are asked for in turn, so dropping the oldest keeps none
            self._regions.pop(camera.name, None)
            if sum(each.colour.nbytes for each in (*self._regions.values(), region)) <= self._kept_bytes:
                self._regions[camera.name] = region
        colour = region.cut(camera.lens, window)
        assert colour is not None
        return colour


def _widened(sensor: Lens, window: Lens) -> Lens:
    """No further than the sensor sees."""
    margin = round(_MARGIN_SHARE * max(window.width, window.height))
    left, top, right, bottom = box_in_pixels(coverage(sensor).outer, window)
    room = -left, -top, right - window.width, bottom - window.height
    before, above, after, below = (min(margin, max(0, math.ceil(each))) for each in room)
    return window.cropped(-before, -above, before + window.width + after, above + window.height + below)
