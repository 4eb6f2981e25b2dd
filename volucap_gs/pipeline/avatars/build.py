"""`avatar build`: finds the performer's poses, trains both stages, and writes the avatar and its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from volucap_gs.avatar.file import PriorRecord, TrainedOn, write_avatar
from volucap_gs.avatar.likeness import has_same_look
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.sequence import SUFFIX
from volucap_gs.avatar.training.coverage import Coverage
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.trainer import STAGES, AvatarTrainer, Stage
from volucap_gs.body.surface import load_surface
from volucap_gs.config.arguments import AvatarArguments, TakeArguments
from volucap_gs.config.budget import avatar_splats, avatar_steps
from volucap_gs.config.settings import Settings, resolve_arguments
from volucap_gs.core.choices import Part
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.parsing import size_text
from volucap_gs.core.publish import temp_folder
from volucap_gs.pipeline.avatars.checkpoint import Checkpoint
from volucap_gs.pipeline.avatars.evaluation import HeldOutViews, Scores, held_out_views, scores_of
from volucap_gs.pipeline.avatars.outputs import checked_outputs
from volucap_gs.pipeline.avatars.page import avatar_page
from volucap_gs.pipeline.avatars.takes import AvatarTake, check_takes, find_poses, load_footage
from volucap_gs.pipeline.avatars.with_prior import UsedPrior
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.report.page import write_page
from volucap_gs.runs.events import Listener, Planned, Progressed, RunLog, part_of
from volucap_gs.skeleton.detection import MIN_FACE_PIXELS_A_METRE
from volucap_gs.skeleton.networks import require_litert
from volucap_gs.train.callbacks import Progress
from volucap_gs.train.from_scratch import TrainOptions

_POSES_FOUND, _FOOTAGE_READ, _ADAPTED, _TRAINED = 0.12, 0.17, 0.3, 0.85  # of the time
_NOTABLY_UNSEEN = 0.1


@dataclass(frozen=True)
class BuiltAvatar:
    out: Path
    report: Path
    bytes: int
    splats: int
    scores: dict[str, dict[str, float | None]]  # PSNR by stage, on held_out_cameras and held_out_poses
    unseen: dict[str, float]  # by part of the body, the fraction that no camera saw


def _options(footage: Footage, settings: Settings, backend: Backend) -> TrainOptions:
    splats = avatar_splats(footage.subject_pixels, settings.splat_density, settings.max_splats)
    steps = settings.steps or avatar_steps(splats, footage.view_count, backend.device.type != "cpu")
    return TrainOptions(steps, splats, sh_degree=0)


def _plan_lines(takes: Sequence[AvatarTake]) -> list[Planned]:
    lines = []
    for take in takes:
        plan = take.plan
        cameras = f"{len(plan.cameras)} cameras" if plan.cameras[1:] else plan.cameras[0]
        lines.append(Planned({"Take": f"{take.name}: frames {listed_ranges(plan.frames)}, from {cameras}"}))
        frames = [f"frames {listed_ranges(plan.held_out_frames)}"] if plan.held_out_frames else []
        if held_out := [*frames, *plan.held_out_cameras]:
            lines.append(Planned({"Held out": listed(held_out)}))
    return lines


def _score_text(scores: Scores) -> str:
    parts = [f"{psnr:.2f} dB on {name.replace('_out_', '-out ')}" for name, psnr in scores._asdict().items() if psnr]
    return ", ".join(parts) or "nothing was held out"


def _inputs(takes: Sequence[AvatarTake], footage: Footage, options: TrainOptions, settings: Settings) -> list:
    chosen = options.steps, options.splats, settings.seed, settings.correct_cameras
    sizes = [view.matte.shape for frame in footage.frames for view in frame.small]
    return [chosen, sizes, [take.fingerprint() for take in takes]]


def _trained(
    trainer: AvatarTrainer,
    stages: Sequence[Stage],
    takes: Sequence[AvatarTake],
    checkpoint: Checkpoint,
    backend: Backend,
    listener: Listener,
) -> list[HeldOutViews]:
    """Trains the stages that are left, and scores each. Returns the views that the last was scored on."""
    ends = np.cumsum([0, *(stage.share for stage in stages)]) / sum(stage.share for stage in stages)
    done = list[HeldOutViews]()

    def on_progress(fraction: float) -> None:
        start, end = ends[trainer.stage : trainer.stage + 2]
        listener(Progressed(f"training the {stages[trainer.stage].name} stage", start + fraction * (end - start)))

    for index, stage in enumerate(stages):
        save = partial(checkpoint.save, trainer, index)
        if index >= trainer.stage:
            trainer.train_stage([Progress(on_progress)], save)
            save()
        if stage.name not in checkpoint.scores or stage is stages[-1]:
            done = list(held_out_views(avatar := trainer.model.avatar(), takes, trainer.footage, backend))
            checkpoint.scores[stage.name] = scores_of(avatar, done, backend)
            save()
        listener(Planned({"Score": f"{stage.name} stage: {_score_text(checkpoint.scores[stage.name])}"}))
    return done


def _warn_of_footage(trainer: AvatarTrainer, part: Part, log: RunLog) -> None:
    if part is Part.BODY and trainer.model.pose_space.has_still_arms:
        log.warn("The arms hardly move, so whatever they touch will move with them: add a range of motion.")
    if part is Part.HEAD and not trainer.footage.has_expressions:
        log.warn(
            "The face will not move, since no expression was found: that needs two cameras in front of it, "
            f"with at least {MIN_FACE_PIXELS_A_METRE} pixels to a metre."
        )


def _trained_on(
    avatar: Avatar, takes: Sequence[AvatarTake], footage: Footage, backend: Backend, log: RunLog
) -> list[TrainedOn]:
    """Warns of a take that the avatar does not match."""
    described = []
    for index, take in enumerate(takes):
        if not (frames := [frame for frame in footage.frames if frame.take == index]):
            log.warn(f"{take.name} is not used, since no chosen camera shows its performer.")
            continue
        if not has_same_look(avatar.posed(*frames[0].posture), frames[0].small, backend):
            log.warn(f"The avatar looks unlike {take.name}: check the report, and that every take shows one outfit.")
        described.append(TrainedOn.of(take.name, frames))
    return described


def build_avatar(
    names: Sequence[str], arguments: TakeArguments, own: AvatarArguments, listener: Listener
) -> BuiltAvatar:
    require_litert()
    (output, page), log = checked_outputs(arguments.out, SUFFIX, ".report.html", arguments.overwrite), RunLog(listener)
    prior = UsedPrior.open(own)
    settings, checked = resolve_arguments(arguments)[0], check_takes(names, arguments, own, log)
    backend, stages = open_backend(arguments.device), STAGES[:1] if own.coarse else STAGES
    takes = find_poses(checked, arguments.holdout != 0, own, log, part_of(listener, 0, _POSES_FOUND))
    for lines in _plan_lines(takes):
        listener(lines)
    surface, cache = load_surface(takes[0].rest, own.models), arguments.out_root / takes[0].name / "avatar-cache"
    if prior:
        prior.require_body(surface)
    with temp_folder(cache) as scratch:
        footage = load_footage(takes, surface.armature, scratch, part_of(listener, _POSES_FOUND, _FOOTAGE_READ))
        options = _options(footage, settings, backend)
        listener(Planned({"Training": f"{options.splats:,} splats, {options.steps:,} steps, on {backend.description}"}))
        checkpoint = Checkpoint(cache, [_inputs(takes, footage, options, settings), prior and prior.start_checksum])
        stored = checkpoint.latest(len(stages))
        adapting = part_of(listener, _FOOTAGE_READ, _ADAPTED)
        start = prior.learned_start(footage, stored is None, backend, settings.seed, adapting) if prior else None
        trainer = AvatarTrainer(
            surface, footage, options, backend, settings.seed, settings.correct_cameras, own.part, start
        )
        if stored:
            trainer.restore(stored)
            listener(Planned({"Resuming": f"from the checkpoint in {cache}"}))
        _warn_of_footage(trainer, own.part, log)
        enhances = prior is not None and prior.enhances
        training = part_of(listener, _ADAPTED if start else _FOOTAGE_READ, _TRAINED if enhances else 1)
        done = _trained(trainer, stages, takes, checkpoint, backend, training)
        scores = {stage.name: checkpoint.scores[stage.name] for stage in stages}
        if prior and enhances:
            prior.train_on_enhanced(
                trainer, scratch / "enhanced", backend, settings.seed, part_of(listener, _TRAINED, 1)
            )
            done = list(held_out_views(avatar := trainer.model.avatar(), takes, footage, backend))
            scores["enhanced"] = scores_of(avatar, done, backend)
            listener(Planned({"Score": f"enhanced stage: {_score_text(scores['enhanced'])}"}))
    trained_on = _trained_on(avatar := trainer.model.avatar(), takes, footage, backend, log)
    with output.publish() as (temp_file,):
        write_avatar(
            temp_file,
            avatar,
            output.out.stem,
            trained_on,
            own.part,
            PriorRecord(name=prior.path.name, use=prior.use) if prior else None,
        )
    coverage = Coverage.of(avatar, footage)
    figures = {name: each._asdict() for name, each in scores.items()}
    built = BuiltAvatar(output.out, page, output.out.stat().st_size, len(avatar.splats.means), figures, coverage.unseen)
    filled = f"guessed by {prior.path.name}" if prior else "filled from their surroundings"
    values = vars(built) | {"trained_on": trained_on, "filled": filled, "warnings": log.warnings}
    write_page(page, avatar_page(avatar, footage, coverage, done, backend, values))
    if not own.coarse:  # a coarse build's checkpoint lets a full one skip that stage
        checkpoint.remove()
    if parts := [f"{name} {fraction:.0%}" for name, fraction in built.unseen.items() if fraction >= _NOTABLY_UNSEEN]:
        listener(Planned({"Unseen": f"{filled}: {', '.join(parts)}"}))
    listener(Planned({"Wrote": f"{built.out}: {built.splats:,} splats, {size_text(built.bytes)}", "Report": str(page)}))
    return built
