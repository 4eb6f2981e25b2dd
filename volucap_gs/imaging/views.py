"""Cuts views out of photographs, and makes smaller ones."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.averaging import averaged
from volucap_gs.imaging.undistort import Warp, bounds, box_in_pixels, coverage, edge_rays
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import Box, View

# Empty pixels round the subject, where stray splats are seen and removed.
MARGIN_SHARE, MIN_MARGIN_PX = 0.03, 8
_FAINT = 16  # matte levels up to this do not widen the crop


def subject_window(lens: Lens, matte: NDArray, long_side: int | None, unknown: NDArray | None = None) -> Lens:
    """The part of the undistorted image that holds the subject; of no pixels if there is none."""
    pinhole = lens.capped(long_side).without_distortion()
    boxes = [box for box in (_box_above(matte, _FAINT, lens), _box_above(unknown, _FAINT, lens)) if box]
    if not boxes:  # outside the window, the stage counts as empty
        return pinhole.cropped(0, 0, 0, 0)
    rays = edge_rays(lens, bounds(np.reshape(boxes, (-1, 2))))
    left, top, right, bottom = box_in_pixels(bounds(rays), pinhole)
    margin = max(MIN_MARGIN_PX, MARGIN_SHARE * max(right - left, bottom - top))
    seen = box_in_pixels(coverage(lens).outer, pinhole)
    left, top = math.floor(max(left - margin, seen[0]) + 1e-6), math.floor(max(top - margin, seen[1]) + 1e-6)
    right, bottom = math.ceil(min(right + margin, seen[2]) - 1e-6), math.ceil(min(bottom + margin, seen[3]) - 1e-6)
    return pinhole.cropped(left, top, right - left, bottom - top)


def _box_above(levels: NDArray | None, faint: int, lens: Lens) -> Box | None:
    """In the sensor's pixels."""
    if levels is None or not len(rows := np.flatnonzero(levels.max(1) > faint)):
        return None
    columns = np.flatnonzero(levels[rows[0] : rows[-1] + 1].max(0) > faint)
    across, down = lens.width / levels.shape[1], lens.height / levels.shape[0]
    return columns[0] * across, rows[0] * down, (columns[-1] + 1) * across, (rows[-1] + 1) * down


def cut_view(
    camera: Camera,
    window: Lens,
    colour: NDArray,
    matte: NDArray | None,
    shrink: int = 1,
    unknown: NDArray | None = None,
) -> View:
    """`colour` holds one pixel for each `shrink` x `shrink` of the sensor's. With no matte, all is subject.

    `matte` and `unknown` are uint8 of any size that spans the sensor.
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
        valid &= warp.apply(unknown, cv2.INTER_LINEAR) < 128
    warped_colour = warp.apply(colour, cv2.INTER_CUBIC, (1 / shrink, 1 / shrink))
    return View(camera.with_lens(window), warped_colour, warped_matte, valid, seen_box, matte is not None)


def shrunk(view: View, factor: float) -> View:
    lens = view.camera.lens
    size = max(1, round(lens.width / factor)), max(1, round(lens.height / factor))
    if size == (lens.width, lens.height) or not view.matte.size:
        return view
    colour, matte, valid = averaged(view.colour, view.matte, view.valid, size)
    if plate := view.plate:  # the edge is then meant to be mixed with the studio
        full = np.full_like(view.matte, 255)
        colour, behind = (averaged(each, full, view.valid, size)[0] for each in (view.colour, plate.colour))
        plate = plate._replace(colour=behind)
    across, down = size[0] / lens.width, size[1] / lens.height
    left, top, right, bottom = view.seen_box
    seen_box = left * across, top * down, right * across, bottom * down
    camera = view.camera.with_lens(lens.resized(*size))
    return View(camera, colour, matte, valid, seen_box, view.is_masked, plate)


def shrunk_to(view: View, subject_pixels: float) -> View:
    """By the whole factor that leaves the subject about this many pixels."""
    return shrunk(view, max(1, round((view.subject_pixels / subject_pixels) ** 0.5)))
