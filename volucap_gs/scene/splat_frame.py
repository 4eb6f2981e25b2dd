"""One frame of a sequence, and matching splats between frames by id."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.splats import Splats

_ID_COUNTER_BITS = 26  # more than any frame's splats


@dataclass(frozen=True, eq=False)
class SplatFrame:
    number: int
    splats: Splats
    ids: NDArray | None = None  # [N] int64: one splat keeps one id, never reused; None if frames are unrelated
    is_key: bool = True  # a group of frames starts here

    def rows(self, chosen: NDArray) -> Self:
        """By index or by mask."""
        return replace(self, splats=self.splats.rows(chosen), ids=None if self.ids is None else self.ids[chosen])


def rows_of(wanted_ids: NDArray, ids: NDArray) -> NDArray:
    """The row of each wanted id in `ids`, or -1."""
    if not len(ids):
        return np.full(len(wanted_ids), -1)
    order = np.argsort(ids, kind="stable")
    rows = order[np.minimum(np.searchsorted(ids[order], wanted_ids), len(ids) - 1)]
    return np.where(ids[rows] == wanted_ids, rows, -1)


def content_hash(splats: Splats) -> str:
    return hashlib.sha256(np.ascontiguousarray(splats.means).data).hexdigest()[:16]


def new_ids(splats: Splats, number: int, count: int) -> NDArray:
    """Derived from the result's hash, so that no other frame, retrained frame or worker gives out the same."""
    serial = (int(content_hash(splats), 16) + number) % 2 ** (63 - _ID_COUNTER_BITS)
    return (serial << _ID_COUNTER_BITS) + np.arange(count, dtype=np.int64)
