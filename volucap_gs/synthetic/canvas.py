"""A part's unrolled surface, to paint or emboss. Distances are in metres, so any resolution gives one design."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

EDGE_WIDTH = 0.001


@dataclass(frozen=True, eq=False)
class Canvas:
    angle: NDArray  # [1, W] round the part: 0 at the front, -pi and pi at the back
    along: NDArray  # [H, 1] over the surface, from the bottom
    height: NDArray  # [H, 1] above the floor, at rest
    half_width: NDArray  # [H, 1]
    girth: float
    length: float
    seed: int

    @property
    def around(self) -> NDArray:
        return self.angle * (self.girth / (2 * np.pi))

    @property
    def sideways(self) -> NDArray:
        """x as seen from the front. It stays at the outline's value round the back, so a face is painted once."""
        return self.half_width * np.sin(np.clip(self.angle, -np.pi / 2, np.pi / 2))

    def filled(self, colour: NDArray) -> NDArray:
        return np.tile(colour, (self.along.size, self.angle.size, 1))

    def noise(self, size_around: float, size_along: float) -> NDArray:
        """Smooth blotches of about this size, with mean 0 and a spread near 1."""
        cells = int(self.length / size_along) + 2, int(self.girth / size_around) + 2
        values = np.random.default_rng([self.seed, *cells]).standard_normal(cells, np.float32)
        values[:, -1] = values[:, 0]  # closes the seam at the back
        return cv2.resize(values, (self.angle.size, self.along.size), interpolation=cv2.INTER_CUBIC)


def above(distance: NDArray, width: float = EDGE_WIDTH) -> NDArray:
    """A smoothstep: 0 where `distance` is negative and 1 where it is positive."""
    fraction = np.clip(distance / width + 0.5, 0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def band(distance: NDArray, half_width: float) -> NDArray:
    return above(half_width - np.abs(distance))


def oval(x: NDArray, z: NDArray, half_width: float, half_height: float) -> NDArray:
    return above((1 - np.hypot(x / half_width, z / half_height)) * min(half_width, half_height))


def bump(x: NDArray, z: NDArray, width: float, height: float) -> NDArray:
    return np.exp(-np.minimum((x / width) ** 2 + (z / height) ** 2, 50))


def ripple(distance: NDArray, period: float) -> NDArray:
    return np.cos(distance * (2 * np.pi / period))


def zigzag(distance: NDArray, period: float) -> NDArray:
    """0 at every multiple of the period, rising straight to 1 between them."""
    return np.abs(2 * ((distance / period + 0.5) % 1) - 1)


def coat(image: NDArray, colour: NDArray, cover: NDArray) -> None:
    cover = np.broadcast_to(cover, image.shape[:2])
    rows = np.flatnonzero(cover.max(1) > 1e-3)
    if rows.size:
        touched = slice(rows[0], rows[-1] + 1)
        image[touched] += (colour - image[touched]) * cover[touched, :, None]


def shade(image: NDArray, change: NDArray) -> None:
    image *= np.maximum(1 + change, 0.1)[..., None]
