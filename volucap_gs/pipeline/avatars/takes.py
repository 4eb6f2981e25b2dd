"""Opens the takes that an avatar is built from, and loads its footage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.avatar.likeness import has_same_proportions
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.body.armature import Armature, Posture
from volucap_gs.config.arguments import AvatarArguments, TakeArguments
from volucap_gs.core.checksums import file_checksum
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.io.takes.occlusion_masks import OcclusionMasks, find_occlusion_masks
from volucap_gs.pipeline.avatars.plan import MAX_POSES, TakePlan, plan_cameras, plan_frames
from volucap_gs.pipeline.avatars.views import PerformerViews
from volucap_gs.pipeline.performers import TakeSource, find_performer, open_source
from volucap_gs.retargeting.transfer import retargeted
from volucap_gs.runs.events import Listener, Progressed, RunLog, part_of
from volucap_gs.scene.pose import Pose


@dataclass(frozen=True, eq=False)
class CheckedTake:
    """All that can be refused without reading the images has been."""

    source: TakeSource
    frames: list[int]
    cameras: tuple[list[str], list[str]]  # to train on, and held out
    performer: int | None
    occlusion_masks: OcclusionMasks


@dataclass(frozen=True, eq=False)
class AvatarTake:
    views: PerformerViews
    poses: dict[int, Pose]
    plan: TakePlan

    @property
    def name(self) -> str:
        return self.views.source.dataset.take.name

    @property
    def rest(self) -> NDArray:
        return next(iter(self.poses.values())).rest

    def posture(self, frame: int, armature: Armature) -> Posture:
        return armature.posture(retargeted({frame: self.poses[frame]}, armature.rest)[frame])

    def fingerprint(self) -> list:
        """Every frame counts, since the body is fitted to them all."""
        views, plan = self.views, self.plan
        masks = (views.occlusion_masks.get(frame, {}).get(name) for frame in plan.frames for name in plan.cameras)
        given = set(filter(None, masks))
        inputs = list(map(views.source.observations.fingerprint, views.motion))
        return [
            inputs,
            vars(plan),
            views.performer,
            views.part,
            views.source.settings.over_plate,
            list(map(file_checksum, sorted(given))),
        ]


def _performers(text: str | None, takes: int) -> Sequence[int | None]:
    if text is None:
        return [None] * takes
    ids = text.replace(",", " ").replace(";", " ").split()
    if len(ids) not in (1, takes) or not all(each.isdecimal() for each in ids):
        raise UserError(f"--performer {text} is not usable: give an id such as 2, or one for each take, such as 2,1.")
    return list(map(int, ids)) * (takes // len(ids))


def check_takes(names: Sequence[str], arguments: TakeArguments, own: AvatarArguments, log: RunLog) -> list[CheckedTake]:
    """The skeleton is found from every camera, even those that --only-cameras keeps from the training."""
    if not names:
        raise UserError("An avatar is built from at least one take: name it.")
    if own.occlusion_masks and len(names) > 1:
        raise UserError("--occlusion-masks is for one take: put each take's in its own occlusions folder.")
    checked, warnings = list[CheckedTake](), list[str]()
    for name, performer in zip(names, _performers(own.performer, len(names)), strict=True):
        source = open_source(name, replace(arguments, only_cameras=None))
        take = source.dataset.take
        if any(take.folder.samefile(each.source.dataset.take.folder) for each in checked):
            raise UserError(f"{take.name} is given twice: name each take once.")
        if resolve_mask_source(take, source.settings.masks) is MaskSource.NONE:
            raise UserError(f"Training needs masks of {take.name}: add them or a clean plate, or choose --masks sam.")
        cameras = plan_cameras(source.dataset, arguments.only_cameras, arguments.holdout)
        masks = find_occlusion_masks(take, own.occlusion_masks, warnings)
        checked.append(CheckedTake(source, select_frames(arguments.frames, take.frames), cameras, performer, masks))
    log.warn(*warnings)
    return checked


def find_poses(
    takes: Sequence[CheckedTake], holds_out: bool, own: AvatarArguments, log: RunLog, listener: Listener
) -> list[AvatarTake]:
    found = list[AvatarTake]()
    for index, take in enumerate(takes):
        finding = part_of(listener, index / len(takes), (index + 1) / len(takes))
        poses, motion = find_performer(take.source, take.frames, take.performer, own.models, finding)
        id = next(iter(poses.values())).id
        views = PerformerViews(take.source, motion, id, own.models, log, take.occlusion_masks, own.part)
        frames = plan_frames(poses, max(1, MAX_POSES // len(takes)), holds_out)
        found.append(AvatarTake(views, poses, TakePlan(*frames, *take.cameras)))
        if not has_same_proportions(found[0].rest, found[-1].rest):
            raise UserError(
                f"{found[-1].name}'s performer has other proportions than {found[0].name}'s: check --performer."
            )
    return found


def load_footage(takes: Sequence[AvatarTake], armature: Armature, folder: Path, listener: Listener) -> Footage:
    footage, wanted = Footage(folder), [(at, frame) for at, take in enumerate(takes) for frame in take.plan.frames]
    for done, (index, frame) in enumerate(wanted):
        take = takes[index]
        listener(Progressed(f"reading {take.name}, frame {frame}", done / len(wanted)))
        views = take.views.load(frame, take.plan.cameras_in(frame), over_plate=True)
        footage.add_frame(index, frame, take.posture(frame, armature), views)
    if not footage.frames:
        raise UserError(
            "No chosen camera shows the performer: check the masks, any occlusion masks, --only-cameras and --frames."
        )
    return footage
