"""A downscaled, undistorted mask: the form in which cameras' masks are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.morphology import as_levels, bounding_slices
from volucap_gs.imaging.undistort import Warp, box_in_pixels, coverage
from volucap_gs.masks.matte import resize_to
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import MATTE_THRESHOLD, View

COARSE_SIDE = 400  # a finger is a pixel or two wide
_TOUCH_THRESHOLD = 24  # a rod thinner than a pixel must not count as empty in one view and as solid in the next
_NODE_STEP = 8
_MARGIN = 4
_CACHED_LENSES = 128
_MIN_FAULT_FRACTION, _MIN_FAULT_PIXELS = 0.004, 6  # of the subject's area: about a hand


def coarse_shape(lens: Lens) -> tuple[int, int]:
    small = lens.capped(COARSE_SIDE)
    return small.height, small.width


@lru_cache(maxsize=_CACHED_LENSES)
def _undistortion(lens: Lens) -> tuple[Lens, Warp, NDArray]:
    pinhole = lens.capped(COARSE_SIDE).without_distortion()
    warp = Warp(lens, pinhole)
    return pinhole, warp, warp.valid()


@lru_cache(maxsize=_CACHED_LENSES)
def _distortion_nodes(lens: Lens) -> NDArray:
    """Where a coarse grid on the small sensor lies in the undistorted image."""
    small = lens.capped(COARSE_SIDE)
    xs, ys = ((np.arange(-1, size // _NODE_STEP + 2) + 0.5) * _NODE_STEP for size in (small.width, small.height))
    rays = small.unproject(np.stack(np.meshgrid(xs, ys), -1))
    return np.nan_to_num(small.without_distortion().project(rays) - 0.5, nan=-1e4).astype(np.float32)


def to_sensor(region: NDArray, lens: Lens) -> NDArray:
    """A region on a coarse mask's pixels, distorted back to the downscaled sensor, as uint8."""
    (height, width), step = region.shape, _NODE_STEP
    places = cv2.resize(_distortion_nodes(lens), None, fx=step, fy=step)[step : step + height, step : step + width]
    return cv2.remap(as_levels(region), places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def to_coarse(image: NDArray, lens: Lens) -> NDArray:
    """A uint8 image of any size that spans the sensor, on a coarse mask's pixels."""
    _, warp, valid = _undistortion(lens)
    small = resize_to(image, valid.shape)
    return small if lens.is_pinhole else warp.apply(small, cv2.INTER_LINEAR)


@dataclass(frozen=True, eq=False)
class CoarseMask:
    sensor: Lens
    camera: Camera  # a small pinhole
    solid: NDArray  # [H, W] bool: mostly subject
    touched: NDArray  # [H, W] bool: any subject at all
    valid: NDArray  # [H, W] bool: on the sensor

    @classmethod
    def of(cls, camera: Camera, levels: NDArray) -> Self:
        """`levels` is a uint8 mask of any size that spans the sensor."""
        pinhole, _, valid = _undistortion(camera.lens)
        small = to_coarse(levels, camera.lens) * valid
        return cls(camera.lens, camera.with_lens(pinhole), small >= MATTE_THRESHOLD, small >= _TOUCH_THRESHOLD, valid)

    def with_region(self, region: NDArray) -> Self:
        """The same camera with another mask."""
        return replace(self, solid=region, touched=region)

    @property
    def name(self) -> str:
        return self.camera.name

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.solid))

    def view(self) -> View:
        """Cropped and colourless, for `Silhouettes`."""
        lens = self.camera.lens
        rows, columns = bounding_slices(self.touched, _MARGIN if self.touched.any() else 0)
        matte = as_levels(self.touched[rows, columns])
        window = lens.cropped(columns.start, rows.start, *matte.shape[::-1])
        left, top, right, bottom = box_in_pixels(coverage(self.sensor).inner, lens)
        seen = np.array([max(left, 0), max(top, 0), min(right, lens.width), min(bottom, lens.height)], float)
        left, top, right, bottom = (seen - (columns.start, rows.start) * 2).tolist()
        black = np.zeros((*matte.shape, 3), np.uint8)
        return View(self.camera.with_lens(window), black, matte, self.valid[rows, columns], (left, top, right, bottom))


def min_fault_area(coarse: Sequence[CoarseMask]) -> float:
    """The pixels of the smallest mask error or prop that is reported."""
    return max(_MIN_FAULT_PIXELS, _MIN_FAULT_FRACTION * float(np.median([each.area for each in coarse])))
