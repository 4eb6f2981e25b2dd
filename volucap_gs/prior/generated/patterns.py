"""Random colours and cloth patterns, as functions of a place on the body."""

import colorsys
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from volucap_gs.imaging.srgb import decode_srgb
from volucap_gs.synthetic.canvas import above, ripple

_CELLS = 32  # of the noise, which repeats
_EDGE = 0.15  # of a wave's height


def noise(points: NDArray, size: float | NDArray, rng: Generator) -> NDArray:
    """Smooth blotches of about this size, with mean 0 and a spread near 1."""
    values = 1.8 * rng.standard_normal((_CELLS,) * 3, np.float32)
    return map_coordinates(values, (points / size).T % (_CELLS - 1), order=1)


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def cloth_colour(rng: Generator) -> NDArray:
    """In linear light, as all colours here are."""
    return decode_srgb(np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.9), rng.uniform(0.12, 0.95)), "f4"))


def between(dark: tuple[float, ...], light: tuple[float, ...], rng: Generator) -> NDArray:
    """From two sRGB colours, with a slight tint."""
    colour = (dark + rng.random() * np.subtract(light, dark)) * rng.normal(1, 0.03, 3)
    return decode_srgb(colour.clip(0, 1).astype("f4"))


def mixed(colours: NDArray, colour: NDArray, cover: NDArray) -> NDArray:
    return colours + (colour - colours) * cover[:, None]


def _stripes(points: NDArray, rng: Generator) -> NDArray:
    waves = ripple(points[:, int(rng.random() < 0.75)] + rng.random(), log_uniform(0.03, 0.3, rng))
    return above(waves - rng.uniform(-0.3, 0.7), _EDGE)


def _checks(points: NDArray, rng: Generator) -> NDArray:
    return above(ripple(points + rng.random(3), log_uniform(0.04, 0.14, rng)) - 0.3, _EDGE).mean(1)


def _dots(points: NDArray, rng: Generator) -> NDArray:
    return above(ripple(points + rng.random(3), log_uniform(0.03, 0.09, rng)).sum(1) - 1.2, 2 * _EDGE)


def _blotches(points: NDArray, rng: Generator) -> NDArray:
    return above(noise(points, log_uniform(0.012, 0.08, rng), rng) - rng.uniform(0, 1), _EDGE)


def _logo(points: NDArray, rng: Generator) -> NDArray:
    """On one side only, so that what is unseen cannot always be inferred."""
    centre = points[rng.integers(len(points))]
    return _blotches(points, rng) * above(rng.uniform(0.06, 0.16) - np.linalg.norm(points - centre, axis=1))


_PATTERNS: tuple[Callable[[NDArray, Generator], NDArray], ...] = _stripes, _stripes, _checks, _dots, _blotches, _logo


def cloth(points: NDArray, patterns: int, rng: Generator) -> NDArray:
    """[N, 3]: a ground, with this many patterns printed on it."""
    colours = np.tile(cloth_colour(rng), (len(points), 1))
    for kind in rng.integers(len(_PATTERNS), size=patterns if len(points) else 0):
        colours = mixed(colours, cloth_colour(rng), _PATTERNS[kind](points, rng))
    grain = rng.uniform(0, 0.15) * noise(points, rng.uniform(0.004, 0.012, 3), rng) + 0.04 * noise(points, 0.06, rng)
    return colours * np.exp(grain)[:, None]
