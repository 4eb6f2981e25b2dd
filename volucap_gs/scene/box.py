"""An axis-aligned box on the stage."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError


class Box(NamedTuple):
    low: NDArray
    high: NDArray

    def holds(self, points: NDArray) -> NDArray:
        return np.all((points >= self.low) & (points <= self.high), axis=1)


def parse_box(flag: str, text: str) -> Box:
    """Two opposite corners. A comma is a decimal mark if spaces or semicolons separate the numbers."""
    bare = text.strip(" ()[]").replace("\N{MINUS SIGN}", "-")
    for parts in (re.split(r"\s*,\s*", bare), re.split(r"\s*;\s*|,?\s+", bare)):
        with suppress(ValueError):
            corners = np.array([float(part.replace(",", ".")) for part in parts]).reshape(2, 3)
            if (corners.min(0) < corners.max(0)).all():
                return Box(corners.min(0), corners.max(0))
    raise UserError(f"{flag} {text!r} is not a box: give two opposite corners in metres, Y up, like -1,0,-1,1,2,1.")
