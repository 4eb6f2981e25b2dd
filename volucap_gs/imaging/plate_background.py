"""Turns a clean plate into a view's backdrop: where the photograph may overrule the matte, and where it may not.

Decisions are made on a copy with the subject at a set size, so that resolution changes neither them nor their cost.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.relighting import GAIN_STEPS, relit_or_own
from volucap_gs.scene.view import PlateBackground, View

SUBJECT_SIDE = 250  # on the coarse maps, of a square as large as the silhouette
# Weights of an error in alpha, beside one in colour. The weak one decides only where the photographs do not.
FIRM, MIDDLING, WEAK = 100, 50, 6
REACH = 0.3  # subject sides: how far outside the matte loose hair is looked for
_BROAD = 28  # coarse pixels: a change this wide is light or shadow, not hair
_SHADOW = 0.04  # of the plate's level
_UNLIKE = 20  # levels
_BURNT = 250
_STALE_SHARE = 0.15  # of the empty stage: if more is unlike the plate, the camera or the set has moved
_RINGING = 4  # coarse pixels round the matte, where JPEG leaves traces of its own
_MOST_EXCESS = 4  # coarse pixels
_FAINTEST_TRACE, _TRACE_NOISES = 4, 3.0


def _grown(region: NDArray, reach: int) -> NDArray:
    return cv2.dilate(region.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)


def _largest(image: NDArray) -> NDArray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])


def _sampled(image: NDArray, size: tuple[int, int]) -> NDArray:
    if image.shape[1] > 2 * size[0]:
        image = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def spanning(coarse: NDArray, view: View, interpolation: int = cv2.INTER_NEAREST_EXACT) -> NDArray:
    return cv2.resize(coarse, view.matte.shape[::-1], interpolation=interpolation)


def _weighed(image: NDArray, where: NDArray) -> NDArray:
    return cv2.copyTo(image, where.view(np.uint8)).astype(np.float32)


def _broad_gain(colour: NDArray, plate: NDArray, clear: NDArray) -> NDArray:
    """How the empty stage's light has changed since the plate was taken, carried on behind the subject."""
    shape = colour.shape[1::-1]
    small, width = (max(1, shape[0] // 4), max(1, shape[1] // 4)), (_BROAD // 4,) * 2
    now, then = (
        cv2.blur(cv2.blur(cv2.resize(_weighed(each, clear), small, interpolation=cv2.INTER_AREA), width), width)
        for each in (colour, plate)
    )
    usual = (now.sum((0, 1)) + 1) / (then.sum((0, 1)) + 1)
    # A few levels of the usual gain stand in where the plate is black or hidden.
    return cv2.resize((now + 2 * usual) / (then + 2), shape, interpolation=cv2.INTER_LINEAR)


def _contact_gain(colour: NDArray, plate: NDArray, outside: NDArray, broad: NDArray) -> NDArray:
    """Under a shoe the shadow deepens from one pixel to the next."""
    now, then = (cv2.GaussianBlur(_weighed(each, outside), (0, 0), 1) for each in (colour, plate))
    return (now + 0.01 * broad) / (then + 0.01)


def _relit(plate: NDArray, gain: NDArray) -> NDArray:
    steps = cv2.resize(cv2.convertScaleAbs(gain, alpha=GAIN_STEPS), plate.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.multiply(plate, steps, scale=1 / GAIN_STEPS)


def _traces(differences: NDArray, readable: NDArray) -> NDArray:
    noise = np.median(differences[readable][::7]) if readable.any() else 0
    shows = differences > max(_FAINTEST_TRACE, _TRACE_NOISES * noise)
    return np.where(shows, np.int8(1), np.int8(-1)) * readable


def _excess(matte: NDArray, differences: NDArray, clear: NDArray) -> int:
    """How many pixels too fat the matte is: its rings, from the outside in, that show nothing but the plate."""
    depths = cv2.distanceTransform((matte >= 128).view(np.uint8), cv2.DIST_L2, 5)
    near = (depths > 0) & (depths < _MOST_EXCESS + 4)
    rings, shown = np.ceil(depths[near] - 0.3), differences[near]
    if not clear.any() or not (rings > _MOST_EXCESS).any():
        return 0
    empty, full = np.median(differences[clear][::7]), np.median(shown[rings > _MOST_EXCESS])
    if full < empty + _UNLIKE / 2:  # the subject is the plate's own colour
        return 0
    levels = (np.median(shown[rings == ring]) for ring in range(1, _MOST_EXCESS + 1))
    return next((count for count, level in enumerate(levels) if level > empty + (full - empty) / 4), _MOST_EXCESS)


def _thinned(matte: NDArray, pixels: int) -> NDArray:
    return cv2.erode(matte, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)) if pixels else matte


def _away(matte: NDArray) -> NDArray:
    return cv2.distanceTransform((matte < 32).view(np.uint8), cv2.DIST_L2, 3)


def _masked_out(colour: NDArray, plate: NDArray, gain: NDArray, away: NDArray) -> NDArray:
    """What is too thick to be hair was left out of the matte on purpose: a stand, say."""
    # The local gain has taken on some of its colour.
    usual = cv2.transform(plate, np.diag(np.median(gain[::16, ::16], (0, 1))))
    unlike = ((_largest(cv2.absdiff(colour, usual)) > _UNLIKE) & (away > 2)).view(np.uint8)
    return _grown(cv2.erode(unlike, np.ones((7, 7), np.uint8)).view(bool), 5)


def _matte_weights(inside: NDArray, near_inside: NDArray, differences: NDArray, unsure: NDArray) -> NDArray:
    """Firm where the subject plainly hides the plate. `unsure` is where the plate itself is in doubt."""
    weights = np.full(inside.shape, WEAK, np.uint8)
    weights[unsure & near_inside] = MIDDLING
    weights[(cv2.medianBlur(differences, 5) > _UNLIKE) & ~_grown(~inside, 2)] = FIRM
    return weights


def over_plate(view: View, plate: NDArray) -> View:
    """`plate` is undistorted like the view. The view stays as it is if the plate no longer matches its stage."""
    height, width = view.matte.shape
    shrink = max(1.0, view.subject_pixels**0.5 / SUBJECT_SIDE)
    size, side = (max(1, round(width / shrink)), max(1, round(height / shrink))), view.subject_pixels**0.5 / shrink
    colour, empty_stage, matte = (_sampled(each, size) for each in (view.colour, plate, view.matte))
    valid, burnt = _sampled(view.valid.view(np.uint8), size) > 0, _grown(_largest(empty_stage) >= _BURNT, 1)
    away = _away(matte)
    clear = (away > 2) & valid & ~burnt

    gain = _broad_gain(colour, empty_stage, clear)
    gain[burnt] = 1
    level = cv2.transform(gain, np.full((1, 3), 1 / 3))
    shaded = (np.abs(level / (np.quantile(level[clear][::7], 0.6) if clear.any() else 1) - 1) > _SHADOW) & ~burnt
    differences = _largest(cv2.absdiff(colour, _relit(empty_stage, gain)))
    if np.count_nonzero(differences[clear & ~shaded] > _UNLIKE) > _STALE_SHARE * np.count_nonzero(clear & ~shaded):
        return view
    if excess := _excess(matte, differences, clear):
        view, matte = replace(view, matte=_thinned(view.matte, round(excess * shrink))), _thinned(matte, excess)
        away = _away(matte)
    if (rows := np.flatnonzero(shaded.any(1))).size:
        band = slice(rows[0], rows[-1] + 1)
        contact = _contact_gain(colour[band], empty_stage[band], ((away > 0) & valid & ~burnt)[band], gain[band])
        cv2.copyTo(contact, shaded[band].view(np.uint8), gain[band])

    inside, near_inside = matte >= 128, _grown(away == 0, 1)
    empty = (away > REACH * side) | ((shaded | _masked_out(colour, empty_stage, gain, away)) & ~near_inside)
    illegible = burnt & _grown(~inside, 2) & ~empty
    weights = _matte_weights(inside, near_inside, differences, illegible | shaded)
    traces = _traces(differences, clear & ~empty & (away > _RINGING))
    weights[empty], traces[empty & valid] = FIRM, -1
    # Where the stage is surely empty it is its own backdrop, shadows and noise included.
    behind = relit_or_own(plate, gain, view.colour, empty)
    return replace(view, plate=PlateBackground(behind, weights, ~illegible * np.uint8(255), traces))
