"""What one coded frame changes, as integers, apart from how they are stored."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.layout import Plane


class DamagedData(Exception):
    """Corrupt data. The text is a clause, which the caller puts in a message that names the file."""


class Sparse(NamedTuple):
    """The entries of a plane, counted row by row, that may differ from zero."""

    indices: NDArray  # uint32, ascending
    values: NDArray  # int32

    @classmethod
    def of(cls, values: NDArray) -> Self:
        flat = values.astype(np.int32, copy=False).ravel()
        indices = np.flatnonzero(flat)
        return cls(indices.astype(np.uint32), flat[indices])

    def dense(self, rows: int, width: int) -> NDArray:
        values = np.zeros(rows * width, np.int32)
        values[self.indices] = self.values
        return values.reshape(rows, width)


@dataclass
class FrameDelta:
    """Parsing one needs no decoded splats, so it can run ahead while the previous frame is decoded."""

    dead_rows: NDArray = field(default_factory=lambda: np.zeros(0, np.int64))
    reassignments: Sparse | None = None  # None if no splat survives
    node_parts: list[NDArray] = field(default_factory=list)
    survivors: dict[Plane, Sparse] = field(default_factory=dict)
    births: dict[Plane, Sparse] = field(default_factory=dict)
    ids: NDArray | None = None
