"""Colour look-up tables in the `.cube` format, as Adobe specifies it and Resolve writes it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from volucap_gs.core.errors import UserError

_MAX_BYTES, _MAX_VALUE = 100_000_000, 1e6


class LutTable(NamedTuple):
    values: NDArray  # [size, 3], or [blue, green, red, 3]
    domain: NDArray  # [2, 3]: the input at the first entry and at the last

    def apply(self, colours: NDArray) -> NDArray:
        """[N, 3]. What lies outside the domain is clamped."""
        low, high = self.domain
        at = ((colours - low) / (high - low)).clip(0, 1).T * (len(self.values) - 1)
        places = [at[[channel]] if self.values.ndim == 2 else at[::-1] for channel in range(3)]
        return np.stack([map_coordinates(self.values[..., c], places[c], order=1, mode="nearest") for c in range(3)], 1)


def _tables(lines: list[str]) -> list[LutTable]:
    rows = [line.partition("#")[0].replace(",", ".").split() for line in lines]
    keywords = {row[0].upper(): row[1:] for row in rows if row and row[0][0].isalpha()}
    entries = [row for row in rows if row and not row[0][0].isalpha()]
    if any(len(row) != 3 for row in entries):
        raise ValueError("an entry is not three numbers")
    if keywords.keys() & {"LUT_IN_VIDEO_RANGE", "LUT_OUT_VIDEO_RANGE"}:
        raise ValueError("it is for video levels, and splats have full range")
    sizes = {axes: int(*keywords[f"LUT_{axes}D_SIZE"][:1]) for axes in (1, 3) if f"LUT_{axes}D_SIZE" in keywords}
    if not sizes or min(sizes.values()) < 2:
        raise ValueError("it states no LUT_3D_SIZE of 2 or more")
    if len(entries) != (count := sum(size**axes for axes, size in sizes.items())):
        raise ValueError(f"it has {len(entries):,} entries, where its size needs {count:,}")
    values, tables = np.array(entries, float), []
    for axes, size in sizes.items():
        ends = keywords.get("DOMAIN_MIN") or ["0"], keywords.get("DOMAIN_MAX") or ["1"]
        domain = np.array(keywords.get(f"LUT_{axes}D_INPUT_RANGE") or np.broadcast_arrays(*ends), float).reshape(2, -1)
        if not (
            (np.abs(np.append(values, domain)) < _MAX_VALUE).all()
            and domain.shape[1] in (1, 3)
            and np.less(*domain).all()
        ):
            raise ValueError("a value or its domain is out of range")
        own, values = np.split(values, [size**axes])
        tables.append(LutTable(own.reshape(*[size] * axes, 3), domain))
    return tables


def read_cube(path: Path) -> list[LutTable]:
    """To apply in turn: a 1D table, a 3D table, or both."""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise UserError(f"--lut {path} is not a file of at most 100 MB: give a .cube.")
    try:
        return _tables(path.read_text("utf-8-sig", errors="replace").splitlines())
    except ValueError as fault:
        raise UserError(f"--lut {path} is not a usable .cube ({fault}): export it again, as plain text.") from None
