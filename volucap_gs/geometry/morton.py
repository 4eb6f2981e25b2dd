"""Morton (Z-curve) order, which keeps neighbouring points together."""

import numpy as np
from numpy.typing import NDArray

_BITS = 21
_SPREADING = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def morton_order(points: NDArray) -> NDArray:
    """Row numbers along the Z curve through the points' bounding cube."""
    if not len(points):
        return np.zeros(0, np.int64)
    offsets = points - points.min(0).astype(np.float64)
    cells = (offsets * ((2**_BITS - 1) / (offsets.max() or 1))).astype(np.int64)
    for shift, mask in _SPREADING:
        cells = (cells | cells << shift) & mask
    return np.argsort(cells[:, 0] | cells[:, 1] << 1 | cells[:, 2] << 2, kind="stable")
