"""Builds a view's `PlateBackground`: the relit plate, and where the image may override the matte.

The analysis runs on a copy with the subject at a fixed size, so its results and cost do not depend on resolution.
"""

from dataclasses import replace

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import dilate, distance_to, erode, max_channel
from volucap_gs.scene.view import MATTE_THRESHOLD, PlateBackground, View

SUBJECT_SIDE = 250  # the square root of the silhouette's area, in coarse pixels
# Weights of the alpha loss relative to the colour loss. The weak one matters only where the images are ambiguous.
FIRM_WEIGHT, MEDIUM_WEIGHT, WEAK_WEIGHT = 100, 50, 6
HAIR_RANGE = 0.3  # in subject sides: how far outside the matte loose hair is searched for
_BROAD = 28  # coarse pixels: a change this wide is light or shadow, not hair
_SHADOW = 0.04  # of the plate's level
_MIN_DIFFERENCE = 20  # levels
_CLIPPED = 250
_MAX_CHANGED_FRACTION = 0.15  # of the background: if more differs from the plate, the camera or the set has moved
_RINGING = 4  # coarse pixels round the matte, where JPEG ringing looks like hair
_MAX_EXCESS = 4  # coarse pixels
_MIN_TRACE_LEVELS, _MIN_TRACE_NOISES = 4, 3.0
_EMPTY_MATTE = 32  # lower matte levels count as background
_GAIN_STEPS = 200  # the uint8 value of a gain of 1


def _downscale(image: NDArray, size: tuple[int, int]) -> NDArray:
    if image.shape[1] > 2 * size[0]:
        image = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def upsample_to(coarse: NDArray, view: View, interpolation: int = cv2.INTER_NEAREST_EXACT) -> NDArray:
    return cv2.resize(coarse, view.matte.shape[::-1], interpolation=interpolation)


def _masked(image: NDArray, where: NDArray) -> NDArray:
    return cv2.copyTo(image, where.view(np.uint8)).astype(np.float32)


def _broad_gain(colour: NDArray, plate: NDArray, clear: NDArray) -> NDArray:
    """The change of light since the plate was taken, as a smooth gain that is interpolated behind the subject."""
    shape = colour.shape[1::-1]
    small, width = (max(1, shape[0] // 4), max(1, shape[1] // 4)), (_BROAD // 4,) * 2
    now, then = (
        cv2.blur(cv2.blur(cv2.resize(_masked(each, clear), small, interpolation=cv2.INTER_AREA), width), width)
        for each in (colour, plate)
    )
    typical = (now.sum((0, 1)) + 1) / (then.sum((0, 1)) + 1)
    # A few levels of the global gain regularise it where the plate is black or hidden.
    return cv2.resize((now + 2 * typical) / (then + 2), shape, interpolation=cv2.INTER_LINEAR)


def _contact_gain(colour: NDArray, plate: NDArray, outside: NDArray, broad: NDArray) -> NDArray:
    """The gain at a fine scale, for contact shadows: under a shoe they deepen from one pixel to the next."""
    now, then = (cv2.GaussianBlur(_masked(each, outside), (0, 0), 1) for each in (colour, plate))
    return (now + 0.01 * broad) / (then + 0.01)


def _relight_coarse(plate: NDArray, gain: NDArray) -> NDArray:
    steps = cv2.resize(cv2.convertScaleAbs(gain, alpha=_GAIN_STEPS), plate.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.multiply(plate, steps, scale=1 / _GAIN_STEPS)


def _relight_full(plate: NDArray, gain: NDArray, image: NDArray, keep_image: NDArray) -> NDArray:
    """`plate` times `gain`, but `image` where `keep_image`, in one pass. The two maps have one coarse size."""
    size = plate.shape[1], len(gain)
    # Resized horizontally only, so that the kernel's inner loop vectorises.
    gains = cv2.resize(cv2.convertScaleAbs(gain, alpha=_GAIN_STEPS), size, interpolation=cv2.INTER_LINEAR)
    region = cv2.resize(keep_image.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    out, region = np.empty(plate.shape, np.uint8), cv2.merge([region] * 3)
    _relight_rows(*(each.reshape(len(each), -1) for each in (plate, gains, image, region, out)))
    return out


@njit(nogil=True, cache=True)
def _relight_rows(plate: NDArray, gains: NDArray, image: NDArray, region: NDArray, out: NDArray) -> None:
    for y in range(len(out)):
        place = (y + 0.5) * len(gains) / len(out)
        between = min(max(place - 0.5, 0), len(gains) - 1)
        above, below = gains[int(between)], gains[min(int(between) + 1, len(gains) - 1)]
        lower = np.float32(between % 1 / _GAIN_STEPS)
        upper, row, kept, is_kept = np.float32(1 / _GAIN_STEPS) - lower, out[y], image[y], region[int(place)]
        behind = np.ascontiguousarray(plate[y])
        for x in range(len(row)):
            level = np.float32(behind[x]) * (upper * np.float32(above[x]) + lower * np.float32(below[x]))
            relit, photographed = np.uint8(min(np.int32(level + np.float32(0.5)), np.int32(255))), kept[x]
            row[x] = photographed if is_kept[x] else relit


def _traces(differences: NDArray, usable: NDArray) -> NDArray:
    noise = np.median(differences[usable][::7]) if usable.any() else 0
    shows = differences > max(_MIN_TRACE_LEVELS, _MIN_TRACE_NOISES * noise)
    return np.where(shows, np.int8(1), np.int8(-1)) * usable


def _excess(matte: NDArray, differences: NDArray, clear: NDArray) -> int:
    """How many pixels too large the matte is: the number of its outer rings that match the plate."""
    depths = cv2.distanceTransform((matte >= MATTE_THRESHOLD).view(np.uint8), cv2.DIST_L2, 5)
    near = (depths > 0) & (depths < _MAX_EXCESS + 4)
    rings, shown = np.ceil(depths[near] - 0.3), differences[near]
    if not clear.any() or not (rings > _MAX_EXCESS).any():
        return 0
    empty, full = np.median(differences[clear][::7]), np.median(shown[rings > _MAX_EXCESS])
    if full < empty + _MIN_DIFFERENCE / 2:  # the subject is the plate's own colour
        return 0
    levels = (np.median(shown[rings == ring]) for ring in range(1, _MAX_EXCESS + 1))
    return next((count for count, level in enumerate(levels) if level > empty + (full - empty) / 4), _MAX_EXCESS)


def _masked_out(colour: NDArray, plate: NDArray, gain: NDArray, distance: NDArray) -> NDArray:
    """Foreground that is too thick to be hair, such as a stand, was left out of the matte on purpose."""
    # Uses the median gain, because the local gain has absorbed some of the object's colour.
    typical = cv2.transform(plate, np.diag(np.median(gain[::16, ::16], (0, 1))))
    differs = (max_channel(cv2.absdiff(colour, typical)) > _MIN_DIFFERENCE) & (distance > 2)
    return dilate(erode(differs, 3, square=True), 5, square=True)


def _matte_weights(inside: NDArray, near_inside: NDArray, differences: NDArray, unsure: NDArray) -> NDArray:
    """High where the subject clearly differs from the plate. `unsure` is where the plate is unreliable."""
    weights = np.full(inside.shape, WEAK_WEIGHT, np.uint8)
    weights[unsure & near_inside] = MEDIUM_WEIGHT
    weights[(cv2.medianBlur(differences, 5) > _MIN_DIFFERENCE) & erode(inside, 2, square=True)] = FIRM_WEIGHT
    return weights


def over_plate(view: View, plate: NDArray) -> View:
    """`plate` is undistorted like the view. If it no longer matches the background, the view is returned unchanged."""
    height, width = view.matte.shape
    shrink = max(1.0, view.subject_pixels**0.5 / SUBJECT_SIDE)
    size, side = (max(1, round(width / shrink)), max(1, round(height / shrink))), view.subject_pixels**0.5 / shrink
    colour, small_plate, matte = (_downscale(each, size) for each in (view.colour, plate, view.matte))
    valid, clipped = (
        _downscale(view.valid.view(np.uint8), size) > 0,
        dilate(max_channel(small_plate) >= _CLIPPED, 1, square=True),
    )
    distance = distance_to(matte >= _EMPTY_MATTE)
    clear = (distance > 2) & valid & ~clipped

    gain = _broad_gain(colour, small_plate, clear)
    gain[clipped] = 1
    level = cv2.transform(gain, np.full((1, 3), 1 / 3))
    shaded = (np.abs(level / (np.quantile(level[clear][::7], 0.6) if clear.any() else 1) - 1) > _SHADOW) & ~clipped
    differences = max_channel(cv2.absdiff(colour, _relight_coarse(small_plate, gain)))
    if np.count_nonzero(differences[clear & ~shaded] > _MIN_DIFFERENCE) > _MAX_CHANGED_FRACTION * np.count_nonzero(
        clear & ~shaded
    ):
        return view
    if excess := _excess(matte, differences, clear):
        view, matte = replace(view, matte=erode(view.matte, round(excess * shrink))), erode(matte, excess)
        distance = distance_to(matte >= _EMPTY_MATTE)
    if (rows := np.flatnonzero(shaded.any(1))).size:
        band = slice(rows[0], rows[-1] + 1)
        contact = _contact_gain(colour[band], small_plate[band], ((distance > 0) & valid & ~clipped)[band], gain[band])
        cv2.copyTo(contact, shaded[band].view(np.uint8), gain[band])

    inside, near_inside = matte >= MATTE_THRESHOLD, dilate(distance == 0, 1, square=True)
    empty = (distance > HAIR_RANGE * side) | (
        (shaded | _masked_out(colour, small_plate, gain, distance)) & ~near_inside
    )
    unusable = clipped & dilate(~inside, 2, square=True) & ~empty
    weights = _matte_weights(inside, near_inside, differences, unusable | shaded)
    traces = _traces(differences, clear & ~empty & (distance > _RINGING))
    weights[empty], traces[empty & valid] = FIRM_WEIGHT, -1
    # Where the stage is certainly empty, the image is its own background, shadows and noise included.
    behind = _relight_full(plate, gain, view.colour, empty)
    return replace(view, plate=PlateBackground(behind, weights, ~unusable * np.uint8(255), traces))
