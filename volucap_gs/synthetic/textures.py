"""Each part's painted colours at halving resolutions, so that threads finer than a pixel fade instead of aliasing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.synthetic.loft import Part

LEVELS = 10
WHITE = 65535


class Textures(NamedTuple):
    texels: NDArray  # [N, 3] uint16 linear colour: every level of every part, row by row
    layout: NDArray  # [parts, LEVELS, 3] first texel, width, height


def paint_textures(parts: Iterable[tuple[Part, int]], texel_size: float) -> Textures:
    """Each part comes with the seed of its noise."""
    levels = [level for part, seed in parts for level in _halvings(_painted(part, seed, texel_size))]
    sizes = np.array([level.shape[1::-1] for level in levels], np.int64)
    counts = sizes.prod(1)
    layout = np.column_stack([np.cumsum(counts) - counts, sizes]).reshape(-1, LEVELS, 3)
    return Textures(np.concatenate([level.reshape(-1, 3) for level in levels]), layout)


def _painted(part: Part, seed: int, texel_size: float) -> NDArray:
    width, height = round(part.loft.girth / texel_size), round(part.loft.length / texel_size)
    image = part.paint(part.loft.canvas((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height, seed))
    return (np.clip(image, 0, 1) * WHITE).astype(np.uint16)


def _halvings(image: NDArray) -> Iterator[NDArray]:
    for _ in range(LEVELS):
        yield image
        size = max(2, image.shape[1] // 2), max(2, image.shape[0] // 2)
        # Averaging alone would leave moire from the regular threads in the smaller levels.
        image = cv2.resize(cv2.GaussianBlur(image, (5, 5), 0.8), size, interpolation=cv2.INTER_AREA)
