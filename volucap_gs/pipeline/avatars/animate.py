"""`avatar animate`: an avatar in the motion of a take or a file."""

from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from volucap_gs.avatar.file import read_avatar
from volucap_gs.avatar.likeness import has_same_build, has_same_look
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_fit import FROM_SKELETON, PoseFit
from volucap_gs.avatar.sequence import AnimatedAvatar
from volucap_gs.body.armature import Bones
from volucap_gs.config.arguments import MotionArguments, TakeArguments
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.frames import prefetch
from volucap_gs.pipeline.avatars.views import PerformerViews
from volucap_gs.pipeline.performers import find_performer, open_footage
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.retargeting.motion_file import SUFFIXES, read_clip
from volucap_gs.retargeting.transfer import retargeted
from volucap_gs.runs.events import Listener, Planned, Progressed, RunLog, part_of
from volucap_gs.scene.view import View
from volucap_gs.skeleton.detection import spread_out
from volucap_gs.skeleton.networks import require_litert

_POSES_FOUND = 0.6  # of the time
_CAMERAS, _LONG_SIDE = 24, 2048  # that a pose is fitted to


def _from_file(avatar: Avatar, path: Path, frames: str | None, own: MotionArguments) -> AnimatedAvatar:
    clip = read_clip(path, avatar.armature.rest, own.performer, own.joint_map, own.animation)
    chosen = select_frames(frames, list(clip.poses))
    facts = clip.facts.starting_later(chosen[0] - min(clip.poses))
    return AnimatedAvatar(avatar, {frame: avatar.armature.bones(clip.poses[frame]) for frame in chosen}, facts)


def _refined(
    avatar: Avatar, poses: dict[int, Bones], views: PerformerViews, backend: Backend, listener: Listener
) -> dict[int, Bones] | None:
    """None if the first frame shows another outfit, whose pattern would mislead the fit."""
    dataset, refined = views.source.dataset, dict[int, Bones]()
    names = [each.name for each in spread_out(dataset.cameras, dataset.stage.focus, _CAMERAS)]
    pose_fit = PoseFit(avatar := avatar.to(backend.device), backend)

    def load(frame: int) -> list[View]:
        return sorted(views.load(frame, names), key=lambda view: names.index(view.camera.name))

    with threadpool_limits(1):
        for frame, loaded in prefetch(poses, load):
            listener(Progressed(f"fitting the avatar to frame {frame}", len(refined) / len(poses)))
            refined[frame] = pose_fit.refined(poses[frame], poses[frame], loaded(), FROM_SKELETON)
            if len(refined) == 1 and not has_same_look(avatar.posed(refined[frame]), loaded(), backend):
                return None
    return refined


def _from_take(
    avatar: Avatar, name: str, arguments: TakeArguments, own: MotionArguments, listener: Listener
) -> AnimatedAvatar:
    if own.joint_map or own.animation:
        raise UserError("--joint-map and --animation are for a BVH or a glTF: leave them out for a take.")
    require_litert()
    source = open_footage(name, arguments)
    take, armature, settings = source.dataset.take, avatar.armature, source.settings
    frames, finding = select_frames(arguments.frames, take.frames), part_of(listener, 0, _POSES_FOUND)
    found, motion = find_performer(source, frames, own.performer, own.models, finding)
    poses = {frame: armature.bones(pose) for frame, pose in retargeted(found, armature.rest).items()}
    first, refined = next(iter(found.values())), None
    if own.refine and settings.masks is not MaskSource.NONE and has_same_build(first.rest, armature.rest):
        smaller = replace(source, settings=settings.model_copy(update={"res": min(settings.res, _LONG_SIDE)}))
        views, backend = (
            PerformerViews(smaller, motion, first.id, own.models, RunLog(listener)),
            open_backend(arguments.device),
        )
        refined = _refined(avatar, poses, views, backend, part_of(listener, _POSES_FOUND, 1))
    how = "fitted to its images, which show this performer and outfit" if refined else "from its skeleton"
    listener(Planned({"Motion": f"{take.name}'s, {how}"}))
    return AnimatedAvatar(avatar, refined or poses, source.facts_from(min(poses)))


def animate_avatar(
    path: Path, motion: str, arguments: TakeArguments, own: MotionArguments, listener: Listener
) -> AnimatedAvatar:
    avatar, header = read_avatar(path)
    if (file := Path(motion)).is_file() or (file.suffix.lower() in SUFFIXES and not file.is_dir()):
        sequence = _from_file(avatar, file, arguments.frames, own)
        sequence.paths = [path, file]
    else:
        sequence = _from_take(avatar, motion, arguments, own, listener)
        sequence.paths = [path]
    sequence.facts = replace(sequence.facts, name=header.name)
    return sequence
