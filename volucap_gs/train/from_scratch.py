"""Trains one frame from its initial point cloud."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from volucap_gs.config.budget import INITIAL_SPLAT_FRACTION
from volucap_gs.config.settings import MAX_SPLATS
from volucap_gs.core.choices import StrategyName
from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.frames import FrameData
from volucap_gs.geometry.morton import morton_order
from volucap_gs.imaging.plate_background import SUBJECT_SIDE
from volucap_gs.metrics.scoring import mean_psnr, sample_views
from volucap_gs.render.backend import Backend
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View, mean_subject_pixels, subject_size
from volucap_gs.train import schedule as schedules
from volucap_gs.train.adc import Adc, AdcOptions
from volucap_gs.train.callbacks import AtStep, Callbacks
from volucap_gs.train.camera_refiner import CameraRefiner
from volucap_gs.train.loop import fit
from volucap_gs.train.mcmc import Mcmc, McmcOptions, add_by_relocation
from volucap_gs.train.model import (
    PUBLISHED_RATES,
    LearningRates,
    StaticModel,
    splats_from_hair_seeds,
    splats_from_points,
)
from volucap_gs.train.pruning import Pruner, PruningOptions
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.specularity import specularity_of
from volucap_gs.train.strategy import DEAD_OPACITY, DensifySchedule, Strategy
from volucap_gs.train.tile_sampler import TileOptions, TileSampler
from volucap_gs.train.view_sampler import ShuffledViews, ViewSampler, ViewStatistics, targets_of

MAX_LOGIT = 15.0
_MIN_STEPS_TO_IMPROVE = 200
_MIN_STEPS_TO_REFINE = 500  # before, the splats are too rough to judge a camera or a surface by
_REFINE_CAMERAS_AT = 0.03, 0.12, 0.4  # progress
_REFINE_UNCONVERGED_AT = 0.07, 0.19
_SPECULARITY_VIEWS = 21
_OPACITY_GAIN = 3  # on the paper's regulariser: it clears the hull's concavities, where few cameras object
_THINNEST_PX, _THINNEST_MINIFIED_PX = (0.25, 0.7), 0.175
_RATES = LearningRates(sh_dc=2e-2, others_decay=0.3, beta2=0.95)
# While the splats grow, error is everywhere. With fewer tiles, images that are sharp to the pixel lose detail.
_TILES = TileOptions(10_000, start=0.3, min_fraction=0.6)
_WIDEST = 0.025  # subject sizes
_WIDEST_IN_WIDTHS = 5  # or, when splats are few, this many of the width at which they would tile the subject


@dataclass(frozen=True)
class TrainOptions:
    steps: int
    splats: int  # the count before pruning
    max_splats: int = MAX_SPLATS  # tracked frames may exceed `splats`, but never this
    exact_count: bool = False
    strategy: StrategyName = StrategyName.MCMC
    sh_degree: int = 1
    ssim_weight: float = 0.2
    coarse_to_fine: bool = True
    on_gpu: bool = False  # small crops are then trained several a step
    as_published: bool = False  # 3DGS's own rates and schedule, to compare with
    rates: LearningRates = _RATES
    mcmc: McmcOptions = field(default_factory=McmcOptions)
    adc: AdcOptions = field(default_factory=AdcOptions)
    pruning: PruningOptions = field(default_factory=PruningOptions)

    def schedule(self, subject_pixels: float, is_masked: bool) -> Schedule:
        coarse = schedules.coarse_levels(subject_pixels) if self.coarse_to_fine else ()
        plain = Schedule(self.steps, self.sh_degree, self.ssim_weight, coarse)
        if self.as_published:
            return replace(plain, sh_complete=min(0.5, 3000 / self.steps))
        return replace(
            plain,
            sh_complete=0.2,
            alternates_ssim=True,
            crops_that_fit=schedules.crops_that_fit(subject_pixels, self.splats) if self.on_gpu else 0,
            minified=schedules.minified_levels(subject_pixels, is_masked),
            solid_from=0.5 if is_masked else math.inf,  # sooner, it would set a shape that is still wrong
        )

    def refinement(self, views: ViewStatistics, steps: int) -> Schedule:
        """For splats that are nearly right already."""
        whole = self.schedule(views.subject_pixels, views.are_masked)
        solid_from = 0.0 if whole.solid_from < 1 else math.inf
        return replace(whole, steps=steps, coarse=(), sh_complete=0.0, solid_from=solid_from)

    @property
    def prunes(self) -> bool:
        is_wanted = bool(self.pruning.min_sensitivity) and not (self.exact_count or self.as_published)
        return is_wanted and self.steps >= _MIN_STEPS_TO_REFINE

    def thinnest(self, views: Sequence[View], size: float) -> float:
        """A splat's least standard deviation. The thinner it is, the more a minified view's dilation enlarges it."""
        pixels = mean_subject_pixels(views)
        shrink = self.schedule(pixels, views[0].is_masked).most_minified
        return float(np.clip(_THINNEST_MINIFIED_PX * shrink, *_THINNEST_PX)) * size / pixels**0.5

    def widest(self, is_masked: bool, size: float) -> float:
        """Unchecked, a few huge splats fill the body and stand in for its skin. They stick out once it moves."""
        if self.as_published or not is_masked:
            return math.inf
        return size * max(_WIDEST, _WIDEST_IN_WIDTHS / self.splats**0.5)

    def strategy_for(
        self, model: StaticModel, densify: DensifySchedule, generator: torch.Generator, sampler: ViewSampler
    ) -> Strategy:
        if self.strategy is StrategyName.ADC:
            return Adc(model, densify, generator, self.adc)
        return Mcmc(model, densify, generator, self._regularisers(sampler))

    def tile_sampler(self, tiles: TileOptions, views: ViewStatistics, generator: torch.Generator) -> TileSampler | None:
        """ADC needs every splat's gradient. Without masks, the background's error would draw the tiles to it."""
        if self.as_published or self.strategy is StrategyName.ADC or not views.are_masked:
            return None
        return TileSampler(tiles, views.subject_pixels, generator)

    def _regularisers(self, sampler: ViewSampler) -> McmcOptions:
        mcmc = self.mcmc
        if not sampler.are_masked:  # a whole scene needs splats far larger than the usual, for its walls and sky
            return replace(mcmc, scale_weight=mcmc.scale_weight / 20)
        if self.as_published:
            return mcmc
        # Larger images resist them less: at 4K, the full weight on scale shrinks half of the splats to dots.
        shrink = self.schedule(sampler.subject_pixels, True).most_minified
        opacity_weight = mcmc.opacity_weight * max(1, _OPACITY_GAIN / shrink)
        return replace(mcmc, scale_weight=mcmc.scale_weight / shrink**2, opacity_weight=opacity_weight)


def train_frame(
    frame: FrameData,
    options: TrainOptions,
    backend: Backend,
    rng: np.random.Generator,
    callbacks: Callbacks = (),
    refiner: CameraRefiner | None = None,
) -> Splats:
    """With a `refiner`, camera corrections are learned on the way and left in it. An empty stage gives no splats."""
    views, points, hair_seeds = frame.views, frame.points, frame.hair_seeds
    if not len(points):
        return Splats.empty(options.sh_degree)
    chosen = rng.permutation(len(points))[: max(1, round(INITIAL_SPLAT_FRACTION * options.splats))]
    chosen = chosen[morton_order(points.positions[chosen])]  # neighbours then share the processor's cache
    start = splats_from_points(Points(points.positions[chosen], points.colours[chosen]), options.sh_degree)
    size = subject_size(views, points.positions)
    thinnest = options.thinnest(views, size)
    if hair_seeds:
        start = Splats.joined(start, splats_from_hair_seeds(hair_seeds, options.sh_degree, size / SUBJECT_SIDE))
    rates, gain = (PUBLISHED_RATES, 1) if options.as_published else (options.rates, schedules.rate_gain(options.steps))
    model = StaticModel(start, backend, rates, size, gain, thinnest, options.widest(views[0].is_masked, size))
    generator = backend.generator(int(rng.integers(2**62)))
    densify = DensifySchedule(len(model), options.splats, options.steps, options.exact_count)
    sampler, scored_views = ShuffledViews(views, targets_of(frame, backend), rng), sample_views(views, 2)
    schedule = options.schedule(sampler.subject_pixels, sampler.are_masked)
    if options.prunes:
        grown_at = max([options.pruning.start, *(until for until, _ in schedule.coarse)])
        densify = replace(densify, full_at=0.75 * grown_at, stop_at=grown_at)
        pruner = Pruner(model, sampler, backend, generator, options.pruning)
        callbacks = [*pruner.rounds(options.steps, grown_at), *callbacks]
    strategy = options.strategy_for(model, densify, generator, sampler)

    before = mean_psnr(model.splats(), scored_views, backend, sampler.targets)
    if options.steps >= _MIN_STEPS_TO_REFINE and not options.as_published:
        callbacks = [*_refinements(model, sampler, schedule, refiner, backend), *callbacks]
    fit(model, sampler, schedule, strategy, backend, rng, callbacks, options.tile_sampler(_TILES, sampler, generator))
    prune(model, frame.belongs)
    if options.exact_count:
        add_by_relocation(model, options.splats - len(model), generator)
    if refiner:
        refiner.finish(model.splats(), backend)
    after = mean_psnr(model.splats(), sample_views(sampler.views, 2), backend, sampler.targets)
    if not len(model) or (options.steps >= _MIN_STEPS_TO_IMPROVE and after < before + 0.1):
        raise FrameError("training did not improve on the starting points; check that the calibration is this take's")
    splats = model.splats().to_splats()
    return splats.rows(morton_order(splats.means))  # ids follow the rows, and take fewer bits in this order


def _refinements(
    model: StaticModel, sampler: ShuffledViews, schedule: Schedule, refiner: CameraRefiner | None, backend: Backend
) -> list[AtStep]:
    """Cameras are refined before the higher SH bands are trained, since those would absorb their differences."""

    def refine_cameras() -> None:
        assert refiner
        sampler.replace_views([])  # at 6K, two corrected copies are gigabytes
        sampler.replace_views(refiner.step(model.splats(), backend))

    def refine_unconverged() -> None:
        if refiner and not refiner.has_converged:
            refine_cameras()

    def find_specularity() -> None:
        model.set_specularity(specularity_of(model.splats(), sample_views(sampler.views, _SPECULARITY_VIEWS), backend))

    actions = [(progress, refine_cameras) for progress in _REFINE_CAMERAS_AT if refiner]
    actions += [(progress, refine_unconverged) for progress in _REFINE_UNCONVERGED_AT]
    actions += [(schedule.sh_complete, find_specularity)] * bool(schedule.sh_degree)
    return [AtStep(round(progress * schedule.steps), action) for progress, action in actions]


@torch.no_grad()
def prune(model: StaticModel, belongs: Callable[[np.ndarray], np.ndarray]) -> None:
    """Drops splats that are invisible, not finite, or outside the subject."""
    splats = model.splats()
    kept = splats.opacity_logits.sigmoid() > DEAD_OPACITY
    for part in splats:
        kept &= part.unsqueeze(-1).flatten(1).isfinite().all(1)
    kept &= torch.from_numpy(belongs(splats.means.detach().cpu().numpy())).to(model.device)
    splats.opacity_logits.clamp_(max=MAX_LOGIT)
    model.keep(kept)
