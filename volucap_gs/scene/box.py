"""An axis-aligned box on the stage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import parse_numbers


class Box(NamedTuple):
    low: NDArray
    high: NDArray

    def holds(self, points: NDArray) -> NDArray:
        return np.all((points >= self.low) & (points <= self.high), axis=1)

    @classmethod
    def between(cls, corners: Sequence[float]) -> "Box":
        """Two opposite corners, one after the other."""
        points = np.reshape(corners, (2, 3)).astype(float)
        return cls(points.min(0), points.max(0))


def parse_box(flag: str, typed: Any) -> Box:
    if (corners := parse_numbers(typed, 6)) and np.less(*(box := Box.between(corners))).all():
        return box
    raise UserError(f"{flag} {typed!r} is not a box: give two opposite corners in metres, Y up, like -1,0,-1,1,2,1.")
