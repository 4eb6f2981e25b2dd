"""A frame part of the way to another of a similar pose. Splats that both have move; the rest are warped and faded."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from volucap_gs.geometry import quaternions
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats, faded
from volucap_gs.scene.viewpoint import Extent

_ANCHORS, _NEIGHBOURS = 6000, 12
_MIN_SHARED = 0.25
_MAX_SLIDE = 1.0  # in a splat's own sizes, against its neighbours
_SMOOTHING = 400, 200, 100, 100, 50, 50, 25, 25, 12, 12  # neighbours, in each round of non-rigid ICP
_COLOUR_DISTANCE = 0.1  # in subject sizes, from black to white
_FADING_IN_SALT = 1 << 62


def _sample(count: int) -> slice:
    return slice(None, None, 1 + count // _ANCHORS)


def _interpolated(anchors: NDArray, values: NDArray, points: NDArray) -> NDArray:
    distances, nearest = cKDTree(anchors).query(points, range(1, 1 + min(_NEIGHBOURS, len(anchors))), workers=-1)
    weights = np.exp(-2 * (distances / (distances[:, -1:] + 1e-12)) ** 2)
    return np.einsum("nk,nkc->nc", weights, values[nearest]) / weights.sum(1, keepdims=True)


def _registered(own: Splats, other: Splats) -> tuple[NDArray, NDArray]:
    """Non-rigid ICP on position and colour, from stiff to supple. Returns points of `own`, and where they go."""
    own, other = (each.rows(each.areas >= np.median(each.areas)) for each in (own, other))
    own, other, weight = (
        own.rows(_sample(len(own))),
        other.rows(_sample(len(other))),
        _COLOUR_DISTANCE * Extent([own]).size,
    )
    targets = np.hstack([other.means, weight * other.base_colours])
    tree, moved = (
        cKDTree(targets),
        np.hstack([own.means + other.means.mean(0) - own.means.mean(0), weight * own.base_colours]),
    )
    neighbours = cKDTree(own.means).query(own.means, range(1, 1 + min(_SMOOTHING[0], len(own))), workers=-1)[1]
    for count in _SMOOTHING:
        # Each side pulls on its nearest in the other, or a limb that is far from its place would be left behind.
        pulls, pulled = other.means[tree.query(moved)[1]] - moved[:, :3], cKDTree(moved).query(targets)[1]
        np.add.at(pulls, pulled, other.means - moved[pulled, :3])
        counts = 1 + np.bincount(pulled, minlength=len(own))
        moved[:, :3] += pulls[neighbours[:, :count]].sum(1) / counts[neighbours[:, :count]].sum(1, keepdims=True)
    return own.means, moved[:, :3]


def _shared_rows(own: SplatFrame, other: SplatFrame) -> tuple[NDArray, NDArray]:
    rows = np.zeros(0, int) if own.ids is None or other.ids is None else rows_of(own.ids, other.ids)
    return np.flatnonzero(rows >= 0), rows[rows >= 0]


def _anchors(own: SplatFrame, other: SplatFrame) -> tuple[NDArray, NDArray]:
    mine, theirs = _shared_rows(own, other)
    if len(mine) < _MIN_SHARED * len(own.splats):
        return _registered(own.splats, other.splats)
    return own.splats.means[mine[_sample(len(mine))]], other.splats.means[theirs[_sample(len(mine))]]


def followed_ids(own: SplatFrame, other: SplatFrame) -> NDArray:
    """The splats that lie on the same spot of the surface in both. Over many frames, others slide."""
    mine, theirs = _shared_rows(own, other)
    if own.ids is None or not len(mine):
        return np.zeros(0, np.int64)
    (starts, ends), points = _anchors(own, other), own.splats.means[mine]
    slides = other.splats.means[theirs] - points - _interpolated(starts, ends - starts, points)
    return own.ids[mine[np.linalg.norm(slides, axis=1) < _MAX_SLIDE * np.exp(own.splats.log_scales[mine].max(1))]]


def _between(own: Splats, other: Splats, weight: float) -> Splats:
    quats = quaternions.nlerp(normalized(own.quats_wxyz), normalized(other.quats_wxyz), weight)
    mixed = Splats(*(a + weight * (b - a) for a, b in zip(vars(own).values(), vars(other).values(), strict=True)))
    return replace(mixed, quats_wxyz=quats)


def _leaving(frame: SplatFrame, staying: NDArray, starts: NDArray, ends: NDArray, weight: float) -> SplatFrame:
    frame = frame.rows(np.delete(np.arange(len(frame.splats)), staying))
    splats = frame.splats
    means = splats.means + weight * _interpolated(starts, ends - starts, splats.means)
    return replace(frame, splats=replace(splats, means=means, opacity_logits=faded(splats.opacity_logits, 1 - weight)))


def morph(own: SplatFrame, other: SplatFrame, weight: float, followed: NDArray) -> SplatFrame:
    """`weight` is the part of the way to `other`."""
    if not (len(own.splats) and len(other.splats)):
        return own if weight < 0.5 else replace(other, number=own.number)
    (starts, ends), (mine, theirs) = _anchors(own, other), _shared_rows(own, other)
    if own.ids is not None:
        mine, theirs = np.stack([mine, theirs])[:, np.isin(own.ids[mine], followed)]
    going, coming = _leaving(own, mine, starts, ends, weight), _leaving(other, theirs, ends, starts, 1 - weight)
    splats = Splats.joined(
        _between(own.splats.rows(mine), other.splats.rows(theirs), weight), going.splats, coming.splats
    )
    if own.ids is None or going.ids is None or coming.ids is None:
        return SplatFrame(own.number, splats)
    return replace(own, splats=splats, ids=np.concatenate([own.ids[mine], going.ids, coming.ids ^ _FADING_IN_SALT]))
