"""`skeleton`: observes each frame, fits each performer, and writes the result."""

from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from volucap_gs.body.model import load_body
from volucap_gs.config.arguments import SourceArguments, TakeArguments, ViewArguments
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import Axes, MaskSource
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.io.media.images import write_image
from volucap_gs.io.skeletons.json_file import SUFFIX
from volucap_gs.pipeline.configure import open_named_take
from volucap_gs.runs.events import Listener, Planned, Progressed, Warned
from volucap_gs.runs.sequence import plan_of, require_outside_runs
from volucap_gs.scene.pose import Motion, part_along
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.sequences.opening import open_sequence
from volucap_gs.sequences.run_dataset import open_run_dataset
from volucap_gs.skeleton.motion import fit_motion
from volucap_gs.skeleton.networks import load_networks, require_litert
from volucap_gs.skeleton.observation_cache import ObservationCache
from volucap_gs.skeleton.observations import Observations, Observer
from volucap_gs.skeleton.outputs import skeleton_outputs, write_skeleton
from volucap_gs.skeleton.sheet import contact_sheet

_OBSERVING = 0.8  # of the time
_SPLATS = 3000


@dataclass(frozen=True)
class SkeletonOptions:
    out: Path | None = None
    axes: Axes = Axes.Y_UP
    sheet: Path | None = None
    models: Path | None = None


@dataclass(frozen=True)
class FoundSkeletons:
    files: list[Path]
    frames: list[int]
    performers: dict[int, list[int]]  # by id, their frames


@dataclass(frozen=True)
class _Source:
    dataset: Dataset
    settings: Settings
    folder: Path  # of the default output
    splats: SplatSequence | None = None


def _open_source(name: str, arguments: TakeArguments) -> _Source:
    if plan := plan_of(Path(name)):
        flags = [each for group in (SourceArguments, ViewArguments) for each in fields(group) if each.name != "root"]
        if given := next((each.name for each in flags if getattr(arguments, each.name) is not None), None):
            raise UserError(f"A run has its own input flags: leave out --{given.replace('_', '-')}, or give the take.")
        if not (dataset := open_run_dataset(Path(name))):
            raise UserError(f"The take of {name} is no longer readable at {plan.source}: give the take itself.")
        settings = Settings(
            **{key: plan.settings[key] for key in ("masks", "sam_model", "res") if key in plan.settings}
        )
        return _Source(dataset, settings, Path(name), open_sequence(Path(name)))
    opened = open_named_take(name, arguments)
    take, settings = opened.take, opened.settings
    if settings.masks is MaskSource.AUTO and not (take.masked or take.plates):
        settings = settings.model_copy(update={"masks": MaskSource.NONE})
    resolve_mask_source(take, settings.masks)
    return _Source(Dataset.of(take, arguments.device), settings, arguments.out_root / take.name)


def _observe(
    source: _Source, frames: list[int], store: ObservationCache, models: Path | None, listener: Listener
) -> dict[int, Observations]:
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


def find_skeletons(name: str, arguments: TakeArguments, options: SkeletonOptions, listener: Listener) -> FoundSkeletons:
    require_litert()
    source = _open_source(name, arguments)
    dataset, take = source.dataset, source.dataset.take
    frames, out = select_frames(arguments.frames, take.frames), options.out or source.folder / f"{take.name}{SUFFIX}"
    if options.sheet and options.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UserError(f"--sheet {options.sheet} is not a name for an image: end it in .jpg or .png.")
    sheet = [OutputSet.single(options.sheet)] if options.sheet else []
    for each in skeleton_outputs(out), *sheet:
        each.require_apart_from([take.calibration, *(shot.image for shot in take.shots[frames[0]].values())])
        require_outside_runs(each)
        each.require_free(arguments.overwrite)
    for warning in take.warnings:
        listener(Warned(warning))
    listener(Progressed("loading the models", 0))
    model = load_body(options.models)
    store = ObservationCache(arguments.out_root / take.name / "skeleton-cache", dataset, source.settings)
    with threadpool_limits(1):  # the matrices are small, and the networks use the cores
        observed = _observe(source, frames, store, options.models, listener)

        def on_progress(id: int, done: float) -> None:
            listener(Progressed(f"fitting performer {id}", _OBSERVING + (1 - _OBSERVING) * done))

        motion = fit_motion(model, observed, _splat_centres(source.splats, frames), take.fps, on_progress)
    for warning in _warnings(dataset, observed, motion):
        listener(Warned(warning))
    performers = defaultdict(list)
    for frame, poses in motion.items():
        for pose in poses:
            performers[pose.id].append(frame)
    if not performers:
        raise UserError(
            f"No person was found in {take.name}, frames {listed_ranges(frames)}. If there is one, "
            "it needs cameras from several sides, and the right up and scale: see `volucap-gs calib show`."
        )
    facts = SequenceFacts(take.name, take.fps, take.start_timecode, dataset.stage.from_calibration)
    (outputs := skeleton_outputs(out, len(performers))).require_free(arguments.overwrite)
    with outputs.publish() as temp_files:
        images = {frame: store.image_checksum(frame) for frame in motion}
        write_skeleton(temp_files, motion, facts.starting_later(min(motion) - take.frames[0]), options.axes, images)
    for each in sheet:
        with each.publish() as (temp_file,):
            write_image(temp_file, contact_sheet(dataset, motion))
    files = [path for each in (outputs, *sheet) for path in each.files]
    for id in sorted(performers):
        listener(Planned({"Performer": f"{id}: frames {listed_ranges(performers[id])}"}))
    listener(Planned({"Wrote": f"{', '.join(map(str, files))}; {options.axes}, in metres"}))
    return FoundSkeletons(files, list(motion), dict(sorted(performers.items())))
