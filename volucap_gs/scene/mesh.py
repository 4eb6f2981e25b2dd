"""A triangle mesh."""

from typing import NamedTuple

from numpy.typing import NDArray


class Mesh(NamedTuple):
    vertices: NDArray  # [V, 3]
    triangles: NDArray  # [T, 3], anticlockwise from outside
