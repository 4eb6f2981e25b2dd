"""Makes a frame from its neighbour: motion, births and a short refinement, and more whenever it falls behind."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.metrics.scoring import mean_psnr, spread_sample
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import subject_size
from volucap_gs.tracking.births import TrackedSplats, most_splats, protruding, survivors, with_births
from volucap_gs.tracking.model import NEWBORN, TemporalRegularization, TrackedModel
from volucap_gs.tracking.moment import Moment, TrackState
from volucap_gs.tracking.motion import MIN_SPLATS, MotionOptions, move
from volucap_gs.train.from_scratch import remove_useless, train_from_scratch
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import grow_by_sharing
from volucap_gs.train.strategy import DensifySchedule, NoDensification, Strategy
from volucap_gs.train.view_sampler import ShuffledViews

_ID_COUNTER_BITS = 26  # more than any frame's splats
_WATCHED_VIEWS = 14
_SCRATCH_FLATTERY = 1.0  # dB: a frame from scratch also fits its own cameras' noise


@dataclass(frozen=True)
class TrackingOptions:
    motion: MotionOptions = field(default_factory=MotionOptions)
    reluctance: TemporalRegularization = field(default_factory=TemporalRegularization)
    step_share: float = 0.065  # of a frame from scratch
    key_step_share: float = 0.13
    # How many dB under the standard a frame must be to get another round, to become a key frame, to start afresh.
    behind: float = 0.7
    far_behind: float = 1.2
    lost: float = 3.0
    many_births: float = 0.06  # of the splats: this many make a key frame


@dataclass(frozen=True, eq=False)
class Outcome:
    state: TrackState
    is_key: bool
    from_scratch: bool
    steps: int
    births: int
    deaths: int
    remarks: list[str]  # why it got more than the usual work


def token_of(splats: Splats) -> str:
    """Names this very result, for the frames that are made from it."""
    return hashlib.sha256(np.ascontiguousarray(splats.means).data).hexdigest()[:16]


def new_ids(splats: Splats, number: int, count: int) -> NDArray:
    """Drawn from the result itself, so that no other frame, redone frame or second worker gives out the same."""
    serial = (int(token_of(splats), 16) + number) % 2 ** (63 - _ID_COUNTER_BITS)
    return (serial << _ID_COUNTER_BITS) + np.arange(count, dtype=np.int64)


def usual_steps(scratch_steps: int, share: float) -> int:
    return max(1, round(share * scratch_steps))


class Tracker:
    """Makes one frame. The frame that it starts from may lie before or after it."""

    def __init__(
        self,
        moment: Moment,
        backend: Backend,
        rng: np.random.Generator,
        on_progress: Callable[[float], None],
        options: TrackingOptions | None = None,
    ) -> None:
        self._moment, self._backend, self._rng, self._on_progress = moment, backend, rng, on_progress
        self._options = options or TrackingOptions()
        self._steps = 0
        self._remarks: list[str] = []

    def make(self, start: TrackState | None, is_key: bool) -> Outcome:
        moment, options = self._moment, self._options
        if start is None or len(start.splats) < MIN_SPLATS or not len(moment.points):
            return self._afresh(start)
        self._size = subject_size(moment.views, moment.points.positions)
        gap = moment.number - start.number
        arguments = moment.views, moment.hull, self._size, self._backend, self._rng, options.motion
        moved = move(start.splats, gap * start.velocities, *arguments)
        velocities = (moved.means - start.splats.means) / gap
        population = survivors(TrackedSplats(moved, np.arange(len(moved))), moment, self._size)
        if len(population.splats) < max(MIN_SPLATS, 0.2 * moment.recipe.splats):
            self._remarks.append("little of the frame before is left, so it was trained from scratch")
            return self._afresh(start)

        population, looseness = with_births(population, moment, self._size, self._backend)
        if not is_key and population.births > options.many_births * len(population.splats):
            self._remarks.append(f"{population.births:,} splats were born, so it is a key frame")
            is_key = True
        population = self._refined(population, looseness, is_key, self._on_progress)
        quality = self._quality(population.splats)
        standard = quality if start.standard is None else start.standard
        for limit, as_key, remedy in (
            (options.behind, False, "it got another round"),
            (options.far_behind, True, "it became a key frame"),
        ):
            if quality < standard - limit:
                self._remarks.append(f"it was {standard - quality:.1f} dB behind, so {remedy}")
                population = self._refined(
                    *with_births(population, moment, self._size, self._backend), as_key, self._waiting
                )
                quality, is_key = self._quality(population.splats), is_key or as_key
        if quality < standard - options.lost:
            fresh = self._afresh(start, self._waiting)
            if (fresh.state.standard or 0) > quality + options.far_behind:
                fresh.remarks.append(f"it was still {standard - quality:.1f} dB behind, so it was trained from scratch")
                return fresh
        standard += 0.3 * max(0.0, quality - standard)
        if self._remarks:  # what extra work could not fix is a harder pose, and must not cost extra ever after
            standard = min(standard, quality + options.behind / 2)
        return self._outcome(start, population, velocities, standard, is_key)

    def _waiting(self, share: float) -> None:
        self._on_progress(1.0)

    def _quality(self, splats: Splats) -> float:
        tensors = SplatTensors.of(splats, self._backend.device)
        return mean_psnr(tensors, spread_sample(self._moment.views, _WATCHED_VIEWS), self._backend)

    def _refined(
        self, population: TrackedSplats, looseness: NDArray, as_key: bool, on_progress: Callable[[float], None]
    ) -> TrackedSplats:
        """A key frame also lets the strategy recycle faded splats and fill the budget."""
        moment, backend, recipe, options = self._moment, self._backend, self._moment.recipe, self._options
        steps = usual_steps(recipe.steps, options.key_step_share if as_key else options.step_share)
        targets, generator = ShuffledViews(moment.views, backend.device, self._rng), backend.generator(self._seed())
        sizes = self._size, recipe.thinnest(moment.views, self._size), recipe.widest(targets.are_masked, self._size)
        model = TrackedModel(population.splats, population.origins, looseness, *sizes, backend, options.reluctance)
        strategy: Strategy = NoDensification()
        if as_key:
            growth = DensifySchedule(len(model), recipe.splats, steps, recipe.exact_count, full_by=0.1, settled_by=0.5)
            # An opacity reset would show as a pop.
            steady = replace(recipe, adc=replace(recipe.adc, reset_at=()))
            strategy = steady.strategy_for(model, growth, generator, targets)
        schedule = recipe.refinement(targets, steps)
        if not as_key:  # frame after frame, it would fill the gaps that some rough masks close
            schedule = replace(schedule, solid_from=math.inf)
        fit(model, targets, schedule, strategy, backend, self._rng, on_progress)
        remove_useless(model, moment.belongs)
        model.keep(torch.from_numpy(~protruding(model.splats().to_splats(), moment, self._size)).to(backend.device))
        if recipe.exact_count:
            grow_by_sharing(model, most_splats(moment) - len(model), generator)
        self._steps += steps
        return TrackedSplats(model.splats().to_splats(), model.origins())

    def _seed(self) -> int:
        return int(self._rng.integers(2**62))

    def _afresh(self, start: TrackState | None, on_progress: Callable[[float], None] | None = None) -> Outcome:
        moment, recipe = self._moment, self._moment.recipe
        splats, standard = Splats.empty(recipe.sh_degree), None
        if len(moment.points):
            arguments = moment.belongs, recipe, self._backend, self._rng, on_progress or self._on_progress
            splats = train_from_scratch(moment.views, moment.points, *arguments, moment.hair_seeds, moment.alignment)
            if moment.alignment:
                self._moment = replace(moment, views=[moment.alignment.corrected(view) for view in moment.views])
            standard = self._quality(splats) - _SCRATCH_FLATTERY
            self._steps += recipe.steps
        ids = new_ids(splats, moment.number, len(splats))
        state = TrackState(moment.number, splats, ids, np.zeros_like(splats.means), standard)
        return Outcome(state, True, True, self._steps, len(splats), len(start.ids) if start else 0, list(self._remarks))

    def _outcome(
        self, start: TrackState, population: TrackedSplats, velocities: NDArray, standard: float, is_key: bool
    ) -> Outcome:
        splats, origins, births = population.splats, population.origins, population.births
        is_new = origins == NEWBORN
        ids, velocities = start.ids[origins], velocities[origins]
        ids[is_new] = new_ids(splats, self._moment.number, births)
        velocities[is_new] = _borrowed(splats.means[is_new], splats.means[~is_new], velocities[~is_new], self._size)
        state = TrackState(self._moment.number, splats, ids, velocities, standard)
        return Outcome(state, is_key, False, self._steps, births, len(start.ids) - len(ids) + births, self._remarks)


def _borrowed(places: NDArray, known_places: NDArray, known: NDArray, size: float) -> NDArray:
    """A newborn moves like the splat beside it; with none near, it stands still."""
    rows = KDTree(known_places, balanced_tree=False).query(places, distance_upper_bound=0.1 * size)[1]
    return np.vstack([known, np.zeros(3)])[rows]
