"""Finds a take's performers: observes each frame, and fits a body to each of them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from volucap_gs.body.model import load_body
from volucap_gs.config.arguments import OPENING_FLAGS, TakeArguments
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.pipeline.configure import open_named_take
from volucap_gs.retargeting.transfer import choose_performer
from volucap_gs.runs.events import Listener, Progressed, Warned
from volucap_gs.runs.sequence import plan_of
from volucap_gs.scene.pose import Motion, Pose, part_along
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.sequences.opening import open_sequence
from volucap_gs.sequences.run_dataset import open_run_dataset
from volucap_gs.skeleton.expression import FaceShapes
from volucap_gs.skeleton.motion import fit_motion
from volucap_gs.skeleton.networks import load_networks
from volucap_gs.skeleton.observation_cache import ObservationCache
from volucap_gs.skeleton.observations import Observations, Observer

_OBSERVING = 0.8  # of the time
_SPLATS = 3000


@dataclass(frozen=True)
class TakeSource:
    dataset: Dataset
    settings: Settings
    folder: Path  # of the default output
    out_root: Path
    splats: SplatSequence | None = None

    @cached_property
    def observations(self) -> ObservationCache:
        return ObservationCache(self.out_root / self.dataset.take.name / "skeleton-cache", self.dataset, self.settings)

    def facts_from(self, frame: int) -> SequenceFacts:
        take = self.dataset.take
        facts = SequenceFacts(take.name, take.fps, take.start_timecode, self.dataset.stage.from_calibration)
        return facts.starting_later(frame - take.frames[0])


def given_input_flag(arguments: TakeArguments) -> str | None:
    """One of those that say how to read a take. --root may come from the environment."""
    names = [name for name in OPENING_FLAGS if name != "root"]
    return next((f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name) is not None), None)


def open_source(name: str, arguments: TakeArguments) -> TakeSource:
    """A take, or a run's."""
    if plan := plan_of(Path(name)):
        if given := given_input_flag(arguments):
            raise UserError(f"A run has its own input flags: leave out {given}, or give the take.")
        if not (dataset := open_run_dataset(Path(name))):
            raise UserError(f"The take of {name} is no longer readable at {plan.source}: give the take itself.")
        kept = {key: plan.settings[key] for key in ("masks", "sam_model", "res", "over_plate") if key in plan.settings}
        settings = Settings.model_validate(
            kept | ({} if arguments.over_plate is None else {"over_plate": arguments.over_plate})
        )
        return TakeSource(dataset, settings, Path(name), arguments.out_root, open_sequence(Path(name)))
    opened = open_named_take(name, arguments)
    take, settings = opened.take, opened.settings
    if settings.masks is MaskSource.AUTO and not (take.masked or take.plates):
        settings = settings.model_copy(update={"masks": MaskSource.NONE})
    resolve_mask_source(take, settings.masks)
    return TakeSource(Dataset.of(take, arguments.device), settings, arguments.out_root / take.name, arguments.out_root)


def _observe(source: TakeSource, frames: list[int], models: Path | None, listener: Listener) -> dict[int, Observations]:
    store = source.observations
    observer, observed = Observer(source.dataset, source.settings, cache(lambda: load_networks(models))), {}
    for index, frame in enumerate(frames):
        listener(Progressed(f"finding the performers, frame {frame}", _OBSERVING * index / len(frames)))
        if (seen := store.read(frame)) is None:
            fingerprint = store.fingerprint(frame)
            try:
                store.write(frame, fingerprint, seen := observer.observe(frame))
            except FrameError as error:
                listener(Warned(f"Frame {frame} is left out: {error}."))
                continue
        observer.remember(frame, seen.people)
        observed[frame] = seen
    return observed


def _splat_centres(sequence: SplatSequence | None, frames: list[int]) -> dict[int, NDArray]:
    """A sample of the opaque ones, by frame."""
    centres = {}
    for frame in map(sequence.at, sorted({*frames} & {*sequence.frames})) if sequence else ():
        opaque = frame.splats.means[frame.splats.opacity_logits > 0]
        centres[frame.number] = opaque[np.random.default_rng(0).permutation(len(opaque))[:_SPLATS]]
    return centres


def _warnings(dataset: Dataset, observed: dict[int, Observations], motion: Motion) -> list[str]:
    """Each once, with its frames."""
    frames, centres = defaultdict(list), {camera.name: camera.centre for camera in dataset.cameras}
    for frame, seen in observed.items():
        parts = {name: part_along(centres[name], rays, motion[frame]) for name, rays in seen.missing.items()}
        for text in *seen.warnings, *(f"{name}'s mask lacks {part}." for name, part in parts.items() if part):
            frames[text].append(frame)
    return [f"Frame{'s' * (len(each) > 1)} {listed_ranges(each)}: {text}" for text, each in frames.items()]


def find_performer(
    source: TakeSource, frames: list[int], performer: int | None, models: Path | None, listener: Listener
) -> tuple[dict[int, Pose], Motion]:
    """Their poses in these frames, and everyone's. Ids are given from the take's start, so an id needs that too."""
    take = source.dataset.take
    followed = frames if performer is None else [frame for frame in take.frames if frame <= frames[-1]]
    motion = find_motion(source, followed, models, listener)
    return choose_performer({frame: motion[frame] for frame in frames if frame in motion}, performer, take.name), motion


def find_motion(source: TakeSource, frames: list[int], models: Path | None, listener: Listener) -> Motion:
    """It has at least one performer."""
    take = source.dataset.take
    for warning in take.warnings:
        listener(Warned(warning))
    listener(Progressed("loading the models", 0))
    model = load_body(models)
    with threadpool_limits(1):  # the matrices are small, and the networks use the cores
        observed = _observe(source, frames, models, listener)

        def on_progress(id: int, done: float) -> None:
            listener(Progressed(f"fitting performer {id}", _OBSERVING + (1 - _OBSERVING) * done))

        face, centres = cache(lambda: FaceShapes.load(models)), _splat_centres(source.splats, frames)
        motion = fit_motion(model, face, observed, centres, take.fps, on_progress)
    for warning in _warnings(source.dataset, observed, motion):
        listener(Warned(warning))
    if not any(motion.values()):
        raise UserError(
            f"No person was found in {take.name}, frames {listed_ranges(frames)}. If there is one, "
            "it needs cameras from several sides, and the right up and scale: see `volucap-gs calib show`."
        )
    return motion
