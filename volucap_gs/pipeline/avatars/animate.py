"""`avatar animate`: an avatar in the motion of a take or a file."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from volucap_gs.avatar.file import read_avatar
from volucap_gs.avatar.likeness import has_same_look, has_same_proportions
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import PoseFit
from volucap_gs.avatar.sequence import AnimatedAvatar
from volucap_gs.body.armature import Posture
from volucap_gs.config.arguments import MotionArguments, TakeArguments
from volucap_gs.core.choices import MaskSource, Part
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.frames import prefetch
from volucap_gs.io.takes.occlusion_masks import find_occlusion_masks
from volucap_gs.pipeline.avatars.views import PerformerViews
from volucap_gs.pipeline.performers import TakeSource, find_performer, given_input_flag, open_source
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.retargeting.motion_file import SUFFIXES, read_clip
from volucap_gs.retargeting.transfer import retargeted
from volucap_gs.runs.events import Listener, Planned, Progressed, RunLog, part_of
from volucap_gs.scene.pose import Motion, Pose, by_performer
from volucap_gs.scene.view import View
from volucap_gs.sequences.opening import sampling_rate
from volucap_gs.skeleton.detection import spread_out
from volucap_gs.skeleton.networks import require_litert

_POSES_FOUND = 0.6  # of the time
_CAMERAS, _LONG_SIDE = 24, 2048  # that a pose is fitted to


def _resampled(poses: dict[int, Pose], step: float) -> dict[int, Pose]:
    """Every `step` frames, numbered from 1."""
    (filled,) = by_performer({frame: [pose] for frame, pose in poses.items()}).values()
    places = np.arange(0, len(filled) - 1 + 1e-3, step).clip(max=len(filled) - 1)
    return {n: filled[math.floor(at)].towards(filled[math.ceil(at)], at % 1) for n, at in enumerate(places, 1)}


def _from_file(avatar: Avatar, path: Path, arguments: TakeArguments, own: MotionArguments) -> AnimatedAvatar:
    if given := given_input_flag(replace(arguments, fps=None)):
        raise UserError(f"{given} is for a take, and {path} is a file: leave it out.")
    clip = read_clip(path, avatar.armature.rest, own.performer, own.joint_map, own.animation)
    poses = {frame: clip.poses[frame] for frame in select_frames(arguments.frames, list(clip.poses))}
    facts = clip.facts.starting_later(min(poses) - min(clip.poses))
    if arguments.fps and (rate := sampling_rate(arguments.fps, facts.fps)) != facts.fps:
        poses, facts = _resampled(poses, facts.fps / rate), replace(facts, fps=rate, start_timecode=None)
    return AnimatedAvatar(avatar, poses, lambda frame: avatar.armature.posture(poses[frame]), facts)


def _refined(
    avatar: Avatar, poses: dict[int, Posture], views: PerformerViews, backend: Backend, listener: Listener
) -> Callable[[int], Posture] | None:
    """None if the first frame shows another outfit, whose pattern would mislead the fit.

    The others are fitted when a frame is first read, so that an export can refuse its --out before that.
    """
    dataset, (first, *others) = views.source.dataset, poses
    names = [each.name for each in spread_out(dataset.cameras, dataset.stage.focus, _CAMERAS)]
    pose_fit = PoseFit(avatar := avatar.to(backend.device), backend)

    def load(frame: int) -> list[View]:
        return sorted(views.load(frame, names), key=lambda view: names.index(view.camera.name))

    def fitted(frame: int, loaded: list[View]) -> Posture:
        listener(Progressed(f"fitting the avatar to frame {frame}", list(poses).index(frame) / len(poses)))
        with threadpool_limits(1):
            return pose_fit.from_skeleton(poses[frame], loaded)

    @cache
    def every_frame() -> dict[int, Posture]:
        return {first: posture} | {frame: fitted(frame, loaded()) for frame, loaded in prefetch(others, load)}

    posture = fitted(first, first_views := load(first))
    return (lambda frame: every_frame()[frame]) if has_same_look(avatar.posed(*posture), first_views, backend) else None


def _views_to_fit(
    source: TakeSource, motion: Motion, id: int, part: Part, models: Path | None, log: RunLog
) -> PerformerViews:
    settings, warnings = source.settings.model_copy(update={"res": min(source.settings.res, _LONG_SIDE)}), list[str]()
    masks = find_occlusion_masks(source.dataset.take, None, warnings)
    log.warn(*warnings)
    return PerformerViews(replace(source, settings=settings), motion, id, models, log, masks, part)


def _from_take(
    avatar: Avatar, part: Part, name: str, arguments: TakeArguments, own: MotionArguments, listener: Listener
) -> AnimatedAvatar:
    if own.joint_map or own.animation:
        raise UserError("--joint-map and --animation are for a BVH or a glTF: leave them out for a take.")
    require_litert()
    source = open_source(name, arguments)
    take, armature = source.dataset.take, avatar.armature
    frames, finding = select_frames(arguments.frames, take.frames), part_of(listener, 0, _POSES_FOUND)
    found, motion = find_performer(source, frames, own.performer, own.models, finding)
    poses = {frame: armature.posture(pose) for frame, pose in retargeted(found, armature.rest).items()}
    first, refined = next(iter(found.values())), None
    if own.refine and source.settings.masks is not MaskSource.NONE and has_same_proportions(first.rest, armature.rest):
        views = _views_to_fit(source, motion, first.id, part, own.models, RunLog(listener))
        refined = _refined(avatar, poses, views, open_backend(arguments.device), part_of(listener, _POSES_FOUND, 1))
    how = "fitted to its images, which show this performer and outfit" if refined else "from its skeleton"
    listener(Planned({"Motion": f"{take.name}'s, {how}"}))
    return AnimatedAvatar(avatar, poses, refined or poses.__getitem__, source.facts_from(min(poses)))


def animate_avatar(
    path: Path, motion: str, arguments: TakeArguments, own: MotionArguments, listener: Listener
) -> AnimatedAvatar:
    avatar, header = read_avatar(path)
    if (file := Path(motion)).is_file() or (file.suffix.lower() in SUFFIXES and not file.is_dir()):
        sequence = _from_file(avatar, file, arguments, own)
        sequence.paths = [path, file]
    else:
        sequence = _from_take(avatar, header.part, motion, arguments, own, listener)
        sequence.paths = [path]
    if not own.expression:  # only now, so that the poses are fitted with it
        with_face = sequence.posture_at
        sequence.posture_at = lambda frame: Posture(with_face(frame).bones)
    sequence.facts = replace(sequence.facts, name=header.name)
    return sequence
