"""Tracked motion for the field to start from: images alone cannot teach it a hand that has left its own outline."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from volucap_gs.geometry import quaternions
from volucap_gs.geometry.transforms import normalized
from volucap_gs.metrics.scoring import spread_sample
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.births import BIRTH_TROUBLE, TrackedSplats, survivors
from volucap_gs.tracking.error_map import ErrorMap
from volucap_gs.tracking.moment import Moment
from volucap_gs.tracking.motion import MIN_SPLATS, MotionOptions, move
from volucap_gs.train.model import splats_from_points

_MOST_WATCHED = 100_000  # splats; so many describe any motion that the planes can hold
_APART = 0.04  # subject sizes: hull this far from every splat is something new
_WITNESSES = 21
_CONJUGATE = np.array([1, -1, -1, -1], np.float32)


class Trajectories(NamedTuple):
    """Where some of the canonical splats are at each frame."""

    places: NDArray  # [M, 3], canonical
    shifts: NDArray  # [M, T, 3]
    turns_wxyz: NDArray  # [M, T, 4]
    present: NDArray  # [M, T] bool


@dataclass(frozen=True, eq=False)
class _Frontier:
    """The furthest frame that has been reached in one direction."""

    number: int
    population: TrackedSplats  # its origins are canonical rows
    velocities: NDArray


class TrajectoryTracker:
    """Follows the canonical splats outward from their frame. What appears on the way joins them."""

    def __init__(
        self, splats: Splats, number: int, size: float, ceiling: int, backend: Backend, rng: np.random.Generator
    ) -> None:
        self.canonical = replace(splats, quats_wxyz=normalized(splats.quats_wxyz))
        self._number, self._size, self._ceiling, self._backend, self._rng = number, size, ceiling, backend, rng
        self._is_watched = rng.permutation(len(splats)) < _MOST_WATCHED
        self._poses: dict[int, tuple[NDArray, NDArray, NDArray]] = {}  # rows, means and quaternions
        start = _Frontier(number, TrackedSplats(self.canonical, np.arange(len(splats))), np.zeros_like(splats.means))
        self._fronts = {False: start, True: start}  # by whether it runs forward
        self._note(start)

    def follow(self, moment: Moment) -> None:
        """Frames on each side come nearest first."""
        is_forward = moment.number > self._number
        front = self._fronts[is_forward]
        population, velocities = self._moved(front, moment)
        other = self._fronts[not is_forward]
        if front.number == other.number:  # the first step one way says how the other way begins
            self._fronts[not is_forward] = replace(other, velocities=velocities)
        kept = survivors(TrackedSplats(population.splats, np.arange(len(velocities))), moment, self._size).origins
        front = self._with_newcomers(_Frontier(moment.number, population.rows(kept), velocities[kept]), moment)
        self._fronts[is_forward] = front
        self._note(front)

    def _moved(self, front: _Frontier, moment: Moment) -> tuple[TrackedSplats, NDArray]:
        splats, gap = front.population.splats, moment.number - front.number
        if len(splats) < MIN_SPLATS:
            return front.population, front.velocities
        arguments = moment.views, moment.hull, self._size, self._backend, self._rng, MotionOptions()
        moved = move(splats, gap * front.velocities, *arguments)
        return TrackedSplats(moved, front.population.origins), (moved.means - splats.means) / gap

    def _with_newcomers(self, front: _Frontier, moment: Moment) -> _Frontier:
        splats, origins = front.population.splats, front.population.origins
        if not len(born := self._newborn(splats, moment.hull or moment.points, moment)):
            return front
        rows, places, velocities = len(self.canonical) + np.arange(len(born)), born.means, np.zeros_like(born.means)
        if len(splats):
            hosts = _hosts(born.means, splats.means, _APART * self._size)
            places = places + self.canonical.means[origins[hosts]] - splats.means[hosts]
        self.canonical = Splats.joined(self.canonical, replace(born, means=places))
        self._is_watched = np.append(self._is_watched, self._rng.permutation(len(born)) < _MOST_WATCHED // 10)
        population = TrackedSplats(Splats.joined(splats, born), np.append(origins, rows))
        return _Frontier(front.number, population, np.vstack([front.velocities, velocities]))

    def _newborn(self, splats: Splats, hull: Points, moment: Moment) -> Splats:
        """On the hull, where no splat is near and the photographs show something that the render lacks."""
        wanted = np.arange(len(hull))
        if len(splats):
            gaps = KDTree(splats.means).query(hull.positions, distance_upper_bound=_APART * self._size)[0]
            views = spread_sample(moment.views, _WITNESSES)
            trouble = ErrorMap(SplatTensors.of(splats, self._backend.device), views, self._backend)
            wanted = np.flatnonzero(np.isinf(gaps) & (trouble.at(hull.positions) >= BIRTH_TROUBLE))
        wanted = self._rng.permutation(wanted)[: max(0, self._ceiling - len(self.canonical))]
        return splats_from_points(Points(hull.positions[wanted], hull.colours[wanted]), splats.sh_degree, hull)

    def _note(self, front: _Frontier) -> None:
        watched = front.population.rows(self._is_watched[front.population.origins])
        self._poses[front.number] = watched.origins, watched.splats.means, watched.splats.quats_wxyz

    def guide(self) -> Trajectories:
        """For the frames that were followed, in order. While a splat is absent, it waits where it is nearest seen."""
        watched, times = self.canonical.rows(self._is_watched), np.arange(len(self._poses))
        poses = np.zeros((len(watched), len(times), 7), np.float32)
        present = np.zeros(poses.shape[:2], bool)
        for time, (_, (rows, means, quats)) in enumerate(sorted(self._poses.items())):
            rows = np.cumsum(self._is_watched)[rows] - 1
            turns = quaternions.multiply(quats, watched.quats_wxyz[rows] * _CONJUGATE)
            poses[rows, time], present[rows, time] = np.hstack([means - watched.means[rows], turns]), True
        first, last = present.argmax(1), times[-1] - present[:, ::-1].argmax(1)
        poses = np.take_along_axis(poses, times.clip(first[:, None], last[:, None])[..., None], 1)
        return Trajectories(watched.means, poses[..., :3], poses[..., 3:], present)


def _hosts(places: NDArray, known: NDArray, reach: float) -> NDArray:
    """For each place, the known point nearest to its clump. Kept beside that, a clump lands in no other's place."""
    cells, cell_of = np.unique(np.floor(places / reach), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(2, output_type="ndarray")
    clumps = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(cells),) * 2), False)[1][cell_of]
    gaps, nearest = KDTree(known).query(places)
    order = np.argsort(gaps)
    return nearest[order[np.unique(clumps[order], return_index=True)[1]]][clumps]
