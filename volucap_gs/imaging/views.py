"""Crops undistorted views out of images, and downscales them."""

import math

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp, bounds, box_in_pixels, coverage, edge_rays
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import MATTE_THRESHOLD, Rect, View

# Empty pixels round the subject, so that training sees floaters there and removes them.
MARGIN_FRACTION, MIN_MARGIN_PX = 0.03, 8
_FAINT = 16  # matte levels up to this do not widen the crop
_EPSILON = 1e-6


def subject_window(lens: Lens, matte: NDArray, long_side: int | None, unknown: NDArray | None = None) -> Lens:
    """The window of the undistorted image that holds the subject; of size zero if there is none."""
    pinhole = lens.capped(long_side).without_distortion()
    boxes = [box for box in (_box_above(matte, _FAINT, lens), _box_above(unknown, _FAINT, lens)) if box]
    if not boxes:  # outside the window, the stage counts as empty
        return pinhole.cropped(0, 0, 0, 0)
    rays = edge_rays(lens, bounds(np.reshape(boxes, (-1, 2))))
    left, top, right, bottom = box_in_pixels(bounds(rays), pinhole)
    margin = max(MIN_MARGIN_PX, MARGIN_FRACTION * max(right - left, bottom - top))
    seen = box_in_pixels(coverage(lens).outer, pinhole)
    left, top = math.floor(max(left - margin, seen[0]) + 1e-6), math.floor(max(top - margin, seen[1]) + 1e-6)
    right, bottom = math.ceil(min(right + margin, seen[2]) - 1e-6), math.ceil(min(bottom + margin, seen[3]) - 1e-6)
    return pinhole.cropped(left, top, right - left, bottom - top)


def _box_above(levels: NDArray | None, faint: int, lens: Lens) -> Rect | None:
    """In the sensor's pixels."""
    if levels is None or not len(rows := np.flatnonzero(levels.max(1) > faint)):
        return None
    columns = np.flatnonzero(levels[rows[0] : rows[-1] + 1].max(0) > faint)
    across, down = lens.width / levels.shape[1], lens.height / levels.shape[0]
    return columns[0] * across, rows[0] * down, (columns[-1] + 1) * across, (rows[-1] + 1) * down


def cut_view(
    camera: Camera,
    window: Lens,
    colour: NDArray | None,
    matte: NDArray | None,
    shrink: int = 1,
    unknown: NDArray | None = None,
) -> View:
    """`colour` holds one pixel for each `shrink` x `shrink` of the sensor's. With none, the view is black.

    `matte` and `unknown` are uint8 of any size that spans the sensor. With no matte, all is subject.
    """
    seen_box = box_in_pixels(coverage(camera.lens).inner, window)
    if not window.width or not window.height:
        nothing = np.zeros((0, 0), np.uint8)
        return View(camera.with_lens(window), np.zeros((0, 0, 3), np.uint8), nothing, nothing > 0, seen_box)
    warp = Warp(camera.lens, window)
    valid = warp.valid()
    warped_matte = np.full(valid.shape, 255, np.uint8) if matte is None else warp.apply(matte, cv2.INTER_LINEAR)
    warped_matte *= valid.view(np.uint8)
    if unknown is not None:
        valid &= warp.apply(unknown, cv2.INTER_LINEAR) < MATTE_THRESHOLD
    if colour is None:
        warped_colour = np.zeros((*valid.shape, 3), np.uint8)
    else:
        warped_colour = warp.apply(colour, cv2.INTER_CUBIC, (1 / shrink, 1 / shrink))
    return View(camera.with_lens(window), warped_colour, warped_matte, valid, seen_box, matte is not None)


def window_round(camera: Camera, points: NDArray, margin: float) -> tuple[int, int, int, int]:
    """The left, top, width and height of what is within `margin`, a length, of these points."""
    lens, (pixels, depths) = camera.lens, camera.project(points)
    if depths.min() < margin:  # they reach behind the camera
        return 0, 0, lens.width, lens.height
    reach = (margin * lens.fx / depths)[:, None]
    corners = np.clip([(pixels - reach).min(0), (pixels + reach).max(0)], 0, (lens.width, lens.height))
    (left, top), (right, bottom) = corners.astype(int).tolist()
    return left, top, right - left, bottom - top


def cropped_round(view: View, points: NDArray, margin: float) -> View:
    """To `window_round` them. The view has no plate background yet."""
    left, top, width, height = window = window_round(view.camera, points, margin)
    colour, matte, valid = (
        each[top : top + height, left : left + width].copy() for each in (view.colour, view.matte, view.valid)
    )
    camera, (x0, y0, x1, y1) = view.camera.with_lens(view.camera.lens.cropped(*window)), view.seen_box
    return View(camera, colour, matte, valid, (x0 - left, y0 - top, x1 - left, y1 - top), view.is_masked)


def downscale(view: View, factor: float) -> View:
    lens = view.camera.lens
    size = max(1, round(lens.width / factor)), max(1, round(lens.height / factor))
    if size == (lens.width, lens.height) or not view.matte.size:
        return view
    colour, matte, valid = area_average(view.colour, view.matte, view.valid, size)
    if plate := view.plate:  # over a plate, edge pixels should stay mixed with the background
        full = np.full_like(view.matte, 255)
        colour, behind = (area_average(each, full, view.valid, size)[0] for each in (view.colour, plate.colour))
        plate = plate._replace(colour=behind)
    across, down = size[0] / lens.width, size[1] / lens.height
    left, top, right, bottom = view.seen_box
    seen_box = left * across, top * down, right * across, bottom * down
    camera = view.camera.with_lens(lens.resized(*size))
    return View(camera, colour, matte, valid, seen_box, view.is_masked, plate)


def downscale_to(view: View, subject_pixels: float) -> View:
    """Downscaled by the integer factor that leaves the subject about this many pixels."""
    return downscale(view, max(1, round((view.subject_pixels / subject_pixels) ** 0.5)))


def area_average(
    colour: NDArray, matte: NDArray, valid: NDArray, size: tuple[int, int]
) -> tuple[NDArray, NDArray, NDArray]:
    """Area-averages in one pass. Colour is weighted by the matte, so that the background does not bleed into edges.

    A pixel is valid if all its source pixels are. `size` is width and height.
    """
    shape = size[::-1]
    small = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint8), np.ones(shape, bool)
    rows = np.ascontiguousarray(colour).reshape(len(colour), -1)
    _average(rows, np.ascontiguousarray(matte), np.ascontiguousarray(valid).view(np.uint8), *small)
    return small


@njit(inline="always")
def _covered(index: int, ratio: float) -> range:
    return range(int(index * ratio + _EPSILON), math.ceil((index + 1) * ratio - _EPSILON))


@njit(inline="always")
def _overlap(index: int, ratio: float, source: int) -> np.float32:
    return np.float32((min(source + 1, (index + 1) * ratio) - max(source, index * ratio)) / ratio)


@njit(nogil=True, cache=True, fastmath=True)
def _add_row(colour: NDArray, matte: NDArray, overlap: np.float32, sums: tuple) -> None:
    red, green, blue, cover = sums
    for x in range(len(matte)):
        weight = overlap * np.float32(matte[x])
        red[x] += weight * np.float32(colour[3 * x])
        green[x] += weight * np.float32(colour[3 * x + 1])
        blue[x] += weight * np.float32(colour[3 * x + 2])
        cover[x] += weight


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _average(
    colour: NDArray, matte: NDArray, valid: NDArray, small_colour: NDArray, small_matte: NDArray, small_valid: NDArray
) -> None:
    (height, width), source_width = small_matte.shape, matte.shape[1]
    down, across = len(matte) / height, source_width / width
    sums, is_valid = np.empty((4, source_width), np.float32), np.empty(source_width, np.uint8)
    for y in range(height):
        sums[:], is_valid[:] = 0, 1
        for row in _covered(y, down):
            _add_row(colour[row], matte[row], _overlap(y, down, row), (sums[0], sums[1], sums[2], sums[3]))
            for column in range(source_width):
                is_valid[column] &= valid[row, column]
        for x in range(width):
            red = green = blue = cover = np.float32(0)
            all_valid = 1
            for each in _covered(x, across):
                at = np.uint64(each)
                all_valid &= is_valid[at]
                if sums[3, at]:
                    overlap = _overlap(x, across, each)
                    red, green = red + overlap * sums[0, at], green + overlap * sums[1, at]
                    blue, cover = blue + overlap * sums[2, at], cover + overlap * sums[3, at]
            small_valid[y, x] = all_valid
            if cover >= 0.5:
                small_matte[y, x] = min(int(cover + 0.5), 255)
                for channel, total in enumerate((red, green, blue)):
                    small_colour[y, x, channel] = min(int(total / cover + 0.5), 255)
