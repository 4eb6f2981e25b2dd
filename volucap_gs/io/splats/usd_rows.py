"""Gives each splat a stable row, since USD interpolates equally long arrays row by row between samples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats

NO_ID = -1
_INVISIBLE = -1000.0  # as a logit or a log scale, exactly 0 once it is made linear

Neighbours = tuple[SplatFrame | None, SplatFrame, SplatFrame | None]


class Sample(NamedTuple):
    number: int
    splats: Splats
    ids: NDArray | None  # NO_ID in padding rows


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
    """One per run of related frames. Consecutive runs get different counts, so that hosts cannot interpolate them."""
    counts: list[int] = []
    for before, now, after in _with_neighbours(frames):
        ids = [each.ids for each in (before, now, after) if each and each.ids is not None]
        needed = 1 + np.count_nonzero(np.diff(np.sort(np.concatenate(ids)))) if len(ids) > 1 else len(now.splats)
        counts.append(int(max(needed, counts.pop()) if before else needed))
    for index in range(1, len(counts)):
        counts[index] += counts[index] == counts[index - 1]
    return counts


def _absent_splats(other: SplatFrame, now: SplatFrame, present_ids: NDArray) -> tuple[Splats, NDArray]:
    """The splats that only `other` has, made transparent and moved to `now` with their nearest neighbours."""
    assert other.ids is not None and now.ids is not None
    missing, rows_now = rows_of(other.ids, present_ids) < 0, rows_of(other.ids, now.ids)
    splats, shared = other.splats.rows(missing), rows_now >= 0
    if len(splats):
        anchors = other.splats.means[shared]
        motion = (now.splats.means[rows_now[shared]] - anchors)[
            cKDTree(anchors, balanced_tree=False, compact_nodes=False).query(splats.means)[1]
        ]
        splats = replace(splats, means=splats.means + motion, opacity_logits=np.full(len(splats), _INVISIBLE, "f4"))
    return splats, other.ids[missing]


def _padding_splat(like: Splats) -> Splats:
    arrays = (np.zeros((1, *array.shape[1:]), array.dtype) for array in vars(like).values())
    padding = Splats(*arrays)
    padding.means[:] = like.means[:1].sum(0)  # among the others, so that no bounding box grows
    padding.log_scales[:] = padding.opacity_logits[:] = _INVISIBLE
    padding.quats_wxyz[:, 0] = 1
    return padding


def usd_rows(frames: Iterable[SplatFrame], counts: Iterable[int]) -> Iterator[Sample]:
    """A splat has one row from the frame before its birth to the frame after its death, and fades in and out there."""
    remaining = iter(counts)
    row_ids, is_occupied, previous_quats = np.zeros(0, np.int64), np.zeros(0, bool), np.zeros((0, 4))
    for before, now, after in _with_neighbours(frames):
        splats, ids = now.splats, np.arange(len(now.splats)) if now.ids is None else now.ids
        for other in filter(None, (before, after)):
            absent, absent_ids = _absent_splats(other, now, ids)
            splats, ids = Splats.joined(splats, absent), np.concatenate([ids, absent_ids])
        sources = np.where(is_occupied, rows_of(row_ids, ids), -1) if before else np.full(next(remaining), -1)
        unassigned = np.delete(np.arange(len(ids)), sources[sources >= 0])
        sources[np.flatnonzero(sources < 0)[: len(unassigned)]] = unassigned
        splats = Splats.joined(splats, _padding_splat(splats)).rows(sources)
        if before:  # q and -q are one rotation, but not every host interpolates along the shorter arc
            splats.quats_wxyz[(splats.quats_wxyz * previous_quats).sum(1) < 0] *= -1
        row_ids, is_occupied, previous_quats = np.append(ids, NO_ID)[sources], sources >= 0, splats.quats_wxyz
        yield Sample(now.number, splats, None if now.ids is None else row_ids)
