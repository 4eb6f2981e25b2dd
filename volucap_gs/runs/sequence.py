"""A run's folder as a sequence. Each frame comes from its PLY, or else from the coded group that holds it."""

from dataclasses import replace
from pathlib import Path
from threading import Lock

from volucap_gs.codec.decoder import GroupDecoder
from volucap_gs.codec.group import Group
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.core.notices import notice
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import frames_text
from volucap_gs.io.splats.stored_frames import look_up_frame
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import frame_from_ply
from volucap_gs.runs.group_store import GroupStore, delivered_groups
from volucap_gs.runs.groups import coded_frames, report_damage, run_facts
from volucap_gs.runs.ply_state import PlyState, edit_notice, ply_state
from volucap_gs.runs.records import Plan
from volucap_gs.scene.sequence import Sound, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame


def plan_of(path: Path) -> Plan | None:
    """None if `path` is not a run's folder."""
    folder = RunFolder(path, "")
    if (plan := folder.plan()) is None and folder.has_results():
        raise UserError(
            f"The plan of {path} and its copy are damaged, so the run's axes are unknown: "
            "give its .vgs, or train it again with --overwrite."
        )
    return plan


def require_outside_runs(outputs: OutputSet) -> None:
    """An output may go into a run's folder, but not among the run's own files."""
    first = absolute(outputs.files[0])
    for run in first.parents:
        is_inside = any(first.parent.resolve().is_relative_to((run / own).resolve()) for own in RunFolder.OWN_FOLDERS)
        if is_inside and plan_of(run):
            raise UserError(f"{outputs.out} is among the files of the run {run}: choose another --out.")


class RunSequence(SplatSequence):
    def __init__(self, path: Path, plan: Plan) -> None:
        self._folder = folder = RunFolder(path, plan.take)
        folder.checksums = ChecksumCache()  # a PLY is checked when it is read, whatever its times say
        self._decoders: dict[Path, GroupDecoder] = {}  # the latest alone
        self._lock = Lock()
        records = {frame: record for frame, record in folder.records().items() if record.ply}
        self._groups = GroupStore(folder, records.values())
        self._records = {n: r for n, r in records.items() if self._groups.holder(r) or folder.ply_path(n).is_file()}
        self._vgs = self._delivered(folder.vgs_path)
        frames = {*self._records, *(self._vgs.frames if self._vgs else ())}
        if not frames:
            raise UserError(f"{path} holds no trained frames: run take or train with it as --out.")
        if lost := sorted(records.keys() - frames):
            notice(f"Frames {frames_text(lost)} of {path} are lost: run take again.")
        self.frames = sorted(frames)
        self.facts, self.sh_degree = run_facts(plan, self.frames[0]), plan.settings["sh_degree"]
        self.sound = self._vgs.sound if self._vgs else None
        if plan.sidecar_first_frame is not None and folder.sound_path.is_file():
            self.sound = Sound(folder.sound_path, plan.sidecar_first_frame)
        elif plan.audio and not self.sound:
            notice(f"{folder.sound_path} is missing, so there is no sound: take cuts it again.")

    def _delivered(self, path: Path) -> VgsSequence | None:
        try:
            return VgsSequence(path) if path.is_file() else None
        except UserError:
            if not self._records:
                raise
            return None  # it is only a copy of what the run still has

    def current_vgs(self) -> VgsSequence | None:
        """The run's `.vgs`, unless a frame has been trained or edited since it was written."""
        if not (self._vgs and self._vgs.frames == self.frames):
            return None
        held = {frame: each for blob in delivered_groups(self._vgs.path) for frame, each in coded_frames(blob).items()}
        for frame, record in self._records.items():
            content = self._folder.checksums.of(self._folder.ply_path(frame))
            is_edit = content != record.edit_checksum and ply_state(self._folder, record) is PlyState.EDITED
            is_undone = record.edit_checksum and content not in (None, record.edit_checksum)
            if is_edit or is_undone or held.get(frame, "") != self._groups.checksum(record):
                return None
        return self._vgs

    def at(self, frame: float) -> SplatFrame:
        found = self._read(look_up_frame(frame, {each: each for each in self.frames}, self._folder.path))
        return replace(found, splats=found.splats.with_sh_degree(self.sh_degree))

    def _read(self, frame: int) -> SplatFrame:
        record, path = self._records.get(frame), self._folder.ply_path(frame)
        state = ply_state(self._folder, record) if record else PlyState.MISSING
        if state is PlyState.EDITED:
            notice(edit_notice(path))
        if record and state.is_readable:
            return frame_from_ply(self._folder, self.facts.stage_from_calibration, record)[0]
        if state is PlyState.DAMAGED:
            notice(f"{path} is damaged, so its compressed frame is used: take makes it again.")
        if record and (holder := self._groups.holder(record)):
            return self._from_group(holder, frame)
        if self._vgs and frame in self._vgs.frames:
            return self._vgs.at(frame)
        raise UserError(f"{path} is damaged, and nothing else holds frame {frame}: run take again.")

    def _from_group(self, path: Path, frame: int) -> SplatFrame:
        with self._lock, report_damage(path):
            if path not in self._decoders:
                self._decoders = {path: GroupDecoder(Group.unpacked(self._groups.read(path)))}
            decoder = self._decoders[path]
            return decoder.frame(
                look_up_frame(frame, {n: index for index, n in enumerate(decoder.group.numbers)}, path)
            )
