"""Frames laid out for a host that blends equally long arrays row by row, as USD does between samples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.scene.matching import rows_of
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

NO_ID = -1
_VANISHING = -1000.0  # as a logit or a log scale, exactly 0 once it is made linear

Neighbours = tuple[SplatFrame | None, SplatFrame, SplatFrame | None]


class Sample(NamedTuple):
    number: int
    splats: Splats
    ids: NDArray | None  # NO_ID in spare rows


def _are_related(first: SplatFrame | None, second: SplatFrame | None) -> bool:
    if first is None or second is None or first.ids is None or second.ids is None:
        return False
    return second.number == first.number + 1 and bool((rows_of(first.ids, second.ids) >= 0).any())


def _with_neighbours(frames: Iterable[SplatFrame]) -> Iterator[Neighbours]:
    """Each frame between those before and after it; None for one that shares no splat with it."""
    before = now = None
    for after in chain(frames, [None]):
        related = _are_related(now, after)
        if now is not None:
            yield before, now, after if related else None
        before, now = now if related else None, after


def row_counts(frames: Iterable[SplatFrame]) -> list[int]:
    """For each run of related frames. Two runs in a row never have the same count, so hosts cannot blend them."""
    counts: list[int] = []
    for before, now, after in _with_neighbours(frames):
        ids = [each.ids for each in (before, now, after) if each and each.ids is not None]
        needed = len(np.unique(np.concatenate(ids))) if len(ids) > 1 else len(now.splats)
        counts.append(max(needed, counts.pop()) if before else needed)
    for index in range(1, len(counts)):
        counts[index] += counts[index] == counts[index - 1]
    return counts


def _unseen(other: SplatFrame, now: SplatFrame, present_ids: NDArray) -> tuple[Splats, NDArray]:
    """The splats that only `other` has, made transparent and carried to `now` by their nearest neighbours."""
    assert other.ids is not None and now.ids is not None
    missing, rows_now = rows_of(other.ids, present_ids) < 0, rows_of(other.ids, now.ids)
    splats, shared = other.splats.rows(missing), rows_now >= 0
    if len(splats):
        anchors = other.splats.means[shared]
        shifts = (now.splats.means[rows_now[shared]] - anchors)[cKDTree(anchors).query(splats.means)[1]]
        splats = replace(splats, means=splats.means + shifts, opacity_logits=np.full(len(splats), _VANISHING, "f4"))
    return splats, other.ids[missing]


def _spare(like: Splats) -> Splats:
    arrays = (np.zeros((1, *array.shape[1:]), array.dtype) for array in vars(like).values())
    spare = Splats(*arrays)
    spare.means[:] = like.means[:1].sum(0)  # among the others, so that no bounding box grows
    spare.log_scales[:] = spare.opacity_logits[:] = _VANISHING
    spare.quats_wxyz[:, 0] = 1
    return spare


def usd_rows(frames: Iterable[SplatFrame], counts: Iterable[int]) -> Iterator[Sample]:
    """A splat has one row from the frame before its birth to the frame after its death, and fades in and out there."""
    remaining = iter(counts)
    held_ids, is_held, held_quats = np.zeros(0, np.int64), np.zeros(0, bool), np.zeros((0, 4))
    for before, now, after in _with_neighbours(frames):
        splats, ids = now.splats, np.arange(len(now.splats)) if now.ids is None else now.ids
        for other in filter(None, (before, after)):
            unseen, unseen_ids = _unseen(other, now, ids)
            splats, ids = Splats.joined(splats, unseen), np.concatenate([ids, unseen_ids])
        sources = np.where(is_held, rows_of(held_ids, ids), -1) if before else np.full(next(remaining), -1)
        waiting = np.setdiff1d(np.arange(len(ids)), sources)
        sources[np.flatnonzero(sources < 0)[: len(waiting)]] = waiting
        splats = Splats.joined(splats, _spare(splats)).rows(sources)
        if before:  # q and -q are one rotation, but not every host blends them as one
            splats.quats_wxyz[(splats.quats_wxyz * held_quats).sum(1) < 0] *= -1
        held_ids, is_held, held_quats = np.append(ids, NO_ID)[sources], sources >= 0, splats.quats_wxyz
        yield Sample(now.number, splats, None if now.ids is None else held_ids)
