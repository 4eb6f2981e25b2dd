"""Tracked motion to initialise the field: image gradients cannot follow a hand that no longer overlaps itself."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from volucap_gs.dataset.frames import FrameData
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.transforms import normalized
from volucap_gs.metrics.scoring import sample_views
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.births import positions_of, survivors
from volucap_gs.tracking.error_map import ErrorMap
from volucap_gs.tracking.motion import MIN_SPLATS, solve_motion
from volucap_gs.tracking.options import TrackingOptions
from volucap_gs.train.model import NEIGHBOURS, splats_from_points
from volucap_gs.train.view_sampler import targets_of

_MAX_SAMPLES = 100_000  # splats; so many describe any motion that the planes can hold
_BIRTH_DISTANCE = 0.04  # subject sizes: hull this far from every splat is something new
_CONJUGATE = np.array([1, -1, -1, -1], np.float32)


class Trajectories(NamedTuple):
    """Where some of the canonical splats are at each frame."""

    positions: NDArray  # [M, 3], canonical
    translations: NDArray  # [M, T, 3]
    rotations_wxyz: NDArray  # [M, T, 4]
    present: NDArray  # [M, T] bool


@dataclass(frozen=True, eq=False)
class _Frontier:
    """The furthest frame that has been reached in one direction."""

    number: int
    splats: Splats
    canonical_rows: NDArray
    velocities: NDArray


class TrajectoryTracker:
    """Tracks the canonical splats outward from their frame. Splats born on the way join the canonical set."""

    def __init__(
        self, splats: Splats, number: int, size: float, max_splats: int, backend: Backend, rng: np.random.Generator
    ) -> None:
        self.canonical = replace(splats, quats_wxyz=normalized(splats.quats_wxyz))
        self._number, self._size, self._max_splats, self._backend, self._rng = number, size, max_splats, backend, rng
        self._options = TrackingOptions()
        self._is_sampled = rng.permutation(len(splats)) < _MAX_SAMPLES
        self._poses: dict[int, tuple[NDArray, NDArray, NDArray]] = {}  # rows, means and quaternions
        start = _Frontier(number, self.canonical, np.arange(len(splats)), np.zeros_like(splats.means))
        self._fronts = {False: start, True: start}  # by whether it runs forward
        self._record(start)

    def step(self, frame: FrameData) -> None:
        """Frames on each side come nearest first."""
        is_forward = frame.number > self._number
        front, targets = self._fronts[is_forward], targets_of(frame, self._backend)
        splats, velocities = self._moved(front, frame, targets)
        other = self._fronts[not is_forward]
        if front.number == other.number:  # the first step's velocities also start the other direction
            self._fronts[not is_forward] = replace(other, velocities=velocities)
        kept = survivors(torch.from_numpy(splats.means), frame, self._size, self._options.births).numpy()
        front = _Frontier(frame.number, splats.rows(kept), front.canonical_rows[kept], velocities[kept])
        front = self._with_births(front, frame, targets)
        self._fronts[is_forward] = front
        self._record(front)

    def _moved(self, front: _Frontier, frame: FrameData, targets: TargetCache) -> tuple[Splats, NDArray]:
        splats, gap, backend = front.splats, frame.number - front.number, self._backend
        if len(splats) < MIN_SPLATS:
            return splats, front.velocities
        start = (
            SplatTensors.of(splats, backend.device),
            gap * torch.tensor(front.velocities, dtype=torch.float32, device=backend.device),
        )
        moved = solve_motion(*start, frame, targets, self._size, backend, self._rng, self._options.motion).to_splats()
        return moved, (moved.means - splats.means) / gap

    def _with_births(self, front: _Frontier, frame: FrameData, targets: TargetCache) -> _Frontier:
        splats, parent_rows = front.splats, front.canonical_rows
        if not len(born := self._newborn(splats, frame.hull or frame.points, frame, targets)):
            return front
        rows, positions, velocities = len(self.canonical) + np.arange(len(born)), born.means, np.zeros_like(born.means)
        if len(splats):
            anchors = _anchors(born.means, splats.means, _BIRTH_DISTANCE * self._size)
            positions = positions + self.canonical.means[parent_rows[anchors]] - splats.means[anchors]
        self.canonical = Splats.joined(self.canonical, replace(born, means=positions))
        self._is_sampled = np.append(self._is_sampled, self._rng.permutation(len(born)) < _MAX_SAMPLES // 10)
        velocities = np.vstack([front.velocities, velocities])
        return _Frontier(front.number, Splats.joined(splats, born), np.append(parent_rows, rows), velocities)

    def _newborn(self, splats: Splats, hull: Points, frame: FrameData, targets: TargetCache) -> Splats:
        """On the hull, where no splat is near and the photographs show something that the render lacks."""
        wanted = np.arange(len(hull))
        if len(splats):
            gaps = KDTree(splats.means).query(hull.positions, distance_upper_bound=_BIRTH_DISTANCE * self._size)[0]
            births, backend = self._options.births, self._backend
            views = sample_views(frame.views, births.error_views)
            errors = ErrorMap(SplatTensors.of(splats, backend.device), views, targets, backend)
            fractions = errors.at(positions_of(hull, backend)).cpu().numpy()
            wanted = np.flatnonzero(np.isinf(gaps) & (fractions >= births.min_error_fraction))
        wanted = self._rng.permutation(wanted)[: max(0, self._max_splats - len(self.canonical))]
        distances = KDTree(hull.positions).query(hull.positions[wanted], NEIGHBOURS + 1)[0]
        return splats_from_points(Points(hull.positions[wanted], hull.colours[wanted]), splats.sh_degree, distances)

    def _record(self, front: _Frontier) -> None:
        sampled = front.splats.rows(chosen := self._is_sampled[front.canonical_rows])
        self._poses[front.number] = front.canonical_rows[chosen], sampled.means, sampled.quats_wxyz

    def trajectories(self) -> Trajectories:
        """For the frames that were followed, in order. An absent splat keeps its nearest known pose."""
        sampled, times = self.canonical.rows(self._is_sampled), np.arange(len(self._poses))
        poses = np.zeros((len(sampled), len(times), 7), np.float32)
        present = np.zeros(poses.shape[:2], bool)
        for time, (_, (rows, means, quats)) in enumerate(sorted(self._poses.items())):
            rows = np.cumsum(self._is_sampled)[rows] - 1
            rotations = quaternions.multiply(quats, sampled.quats_wxyz[rows] * _CONJUGATE)
            poses[rows, time], present[rows, time] = np.hstack([means - sampled.means[rows], rotations]), True
        first, last = present.argmax(1), times[-1] - present[:, ::-1].argmax(1)
        poses = np.take_along_axis(poses, times.clip(first[:, None], last[:, None])[..., None], 1)
        return Trajectories(sampled.means, poses[..., :3], poses[..., 3:], present)


def _anchors(positions: NDArray, known: NDArray, reach: float) -> NDArray:
    """For each point, the known point nearest to its cluster. One anchor a cluster keeps clusters from overlapping."""
    cells, cell_of = np.unique(np.floor(positions / reach), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(2, output_type="ndarray")
    clusters = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(cells),) * 2), False)[1][cell_of]
    gaps, nearest = KDTree(known).query(positions)
    order = np.argsort(gaps)
    return nearest[order[np.unique(clusters[order], return_index=True)[1]]][clusters]
