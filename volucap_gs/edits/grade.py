"""Colour grading. Splats hold sRGB, so exposure, white balance and saturation go through linear light."""

from dataclasses import replace

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.parsing import Colour
from volucap_gs.edits.options import TakeEdit
from volucap_gs.geometry.sh import DC
from volucap_gs.imaging.srgb import decode_srgb, encode_srgb
from volucap_gs.io.media.cube import read_cube
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.derived import DerivedSequence

_RGB_FROM_XYZ = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
_NEUTRAL_KELVIN, _TINT_PER_STOP = 6500.0, 100
_STEPS = 64  # the entries of the usual LUTs, of 17, 33 and 65 a side, all fall on these
_BLACK = 1e-3


def _black_body(kelvin: float) -> NDArray:
    """Linear sRGB, by Krystek's approximation of the Planckian locus in CIE 1960's u and v."""
    powers = kelvin ** np.arange(3)
    u = powers @ [0.860117757, 1.54118254e-4, 1.28641212e-7] / (powers @ [1, 8.42420235e-4, 7.08145163e-7])
    v = powers @ [0.317398726, 4.22806245e-5, 4.20481691e-8] / (powers @ [1, -2.89741816e-5, 1.61456053e-7])
    return _RGB_FROM_XYZ @ [3 * u, 2 * v, 4 - u - 10 * v]


def _gains(white: float | Colour | None, tint: float) -> NDArray:
    """They make `white` grey, and keep the brightness of grey."""
    if isinstance(white, tuple):
        gains = 1 / decode_srgb(np.array(white) / 255)
    else:
        gains = _black_body(_NEUTRAL_KELVIN) / _black_body(white or _NEUTRAL_KELVIN)
    gains[1] *= 2 ** (-tint / _TINT_PER_STOP)
    return gains / (gains @ _LUMINANCE)


def graded_colours(colours: NDArray, edit: TakeEdit) -> NDArray:
    """[N, 3] sRGB."""
    light = decode_srgb(colours) * _gains(edit.white_balance, edit.tint) * 2**edit.exposure
    grey = (light @ _LUMINANCE)[:, None]
    # Not clipped above: a see-through splat needs a colour brighter than white to show white.
    colours = encode_srgb(np.maximum(grey + edit.saturation * (light - grey), 0))
    for table in read_cube(edit.lut) if edit.lut else ():
        colours = table.apply(colours)
    return colours


@numba.njit(nogil=True, cache=True, fastmath=True)
def _grade(sh: NDArray, table: NDArray, graded: NDArray) -> None:
    """The base colour goes through the table, and the view-dependent part through the table's slope there.

    Interpolation is tetrahedral, which keeps greys grey. Beyond the table, its slope carries on.
    """
    strides, one = (3 * (_STEPS + 1) ** 2, 3 * (_STEPS + 1), 3), np.float32(1)
    for row in range(len(sh)):
        red = np.float32(_STEPS / 2) + np.float32(_STEPS * DC) * sh[row, 0, 0]
        green = np.float32(_STEPS / 2) + np.float32(_STEPS * DC) * sh[row, 0, 1]
        blue = np.float32(_STEPS / 2) + np.float32(_STEPS * DC) * sh[row, 0, 2]
        r, g, b = (
            min(max(int(red), 0), _STEPS - 1),
            min(max(int(green), 0), _STEPS - 1),
            min(max(int(blue), 0), _STEPS - 1),
        )
        below = min(red, 0 * one), min(green, 0 * one), min(blue, 0 * one)
        x, y, z = red - below[0] - np.float32(r), green - below[1] - np.float32(g), blue - below[2] - np.float32(b)
        first = r * strides[0] + g * strides[1] + b * strides[2]
        # The corner from which the path through the cell steps along each axis: the largest fraction goes first.
        from_x = first + (y > x) * strides[1] + (z > x) * strides[2]
        from_y = first + (x >= y) * strides[0] + (z > y) * strides[2]
        from_z = first + (x >= z) * strides[0] + (y >= z) * strides[1]
        for channel in range(3):
            dx = table[np.uint32(from_x + strides[0] + channel)] - table[np.uint32(from_x + channel)]
            dy = table[np.uint32(from_y + strides[1] + channel)] - table[np.uint32(from_y + channel)]
            dz = table[np.uint32(from_z + strides[2] + channel)] - table[np.uint32(from_z + channel)]
            value = table[np.uint32(first + channel)] + x * dx + y * dy + z * dz
            # Viewers draw a negative colour as black, so it stays negative only where black stays black.
            value += below[channel] * np.float32(1 / _STEPS) * np.float32(value < _BLACK)
            graded[row, 0, channel] = (value - np.float32(0.5)) * np.float32(1 / DC)
            for k in range(1, sh.shape[1]):
                graded[row, k, channel] = np.float32(_STEPS) * (
                    dx * sh[row, k, 0] + dy * sh[row, k, 1] + dz * sh[row, k, 2]
                )


def changes_colour(edit: TakeEdit) -> bool:
    return bool(edit.white_balance or edit.tint or edit.exposure or edit.saturation != 1 or edit.lut)


def grade_table(edit: TakeEdit) -> NDArray:
    """The whole grade as one flat 3D table."""
    colours = np.indices([_STEPS + 1] * 3, np.float32).reshape(3, -1).T / _STEPS
    return graded_colours(colours, edit).astype(np.float32).ravel()


class Graded(DerivedSequence):
    def __init__(self, source: SplatSequence, table: NDArray) -> None:
        super().__init__(source)
        self._table = table

    def at(self, frame: float) -> SplatFrame:
        found = self.source.at(frame)
        graded = np.empty(found.splats.sh.shape, np.float32)
        _grade(np.ascontiguousarray(found.splats.sh, np.float32), self._table, graded)
        return replace(found, splats=replace(found.splats, sh=graded))
