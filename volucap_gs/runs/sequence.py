"""A run's folder as a sequence. Each frame comes from its PLY, or else from the coded group that holds it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock

from volucap_gs.codec.decoder import GroupDecoder
from volucap_gs.codec.group import Group
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.errors import UserError
from volucap_gs.io.splats.stored_frames import look_up_frame
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import frame_from_ply
from volucap_gs.runs.groups import report_damage, run_facts, stored_groups
from volucap_gs.runs.records import FrameRecord, Plan
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame


def plan_of(path: Path) -> Plan | None:
    """None if `path` is not a run's folder."""
    stored = path / "run" / "plan.json"
    if not stored.is_file():
        return None
    plan = RunFolder(path, "").plan()
    if plan is None and (path / "run" / "frames").is_dir():
        raise UserError(f"{stored} is damaged, so the run's axes are unknown: give its .vgs, or run take again.")
    return plan


class RunSequence(SplatSequence):
    def __init__(self, path: Path, plan: Plan) -> None:
        self._folder = folder = RunFolder(path, plan.take)
        self._readers: dict[int, Callable[[], SplatFrame]] = {}
        self._decoders: dict[Path, GroupDecoder] = {}  # the latest alone
        self._lock = Lock()
        for stored, frames in stored_groups(path).items():
            self._readers |= {frame: partial(self._from_group, stored, frame) for frame in frames}
        for frame, record in folder.records().items():
            if folder.has_ply(record):
                self._readers[frame] = partial(self._from_ply, record)
        if vgs := self._delivered(folder.vgs_path):
            self._readers = {frame: partial(vgs.at, frame) for frame in vgs.frames} | self._readers
            self.sound = vgs.sound
        if not self._readers:
            raise UserError(f"{path} holds no trained frames: run take or train with it as --out.")
        self.frames = sorted(self._readers)
        self.facts, self.sh_degree = run_facts(plan, self.frames[0]), plan.settings["sh_degree"]

    def _delivered(self, path: Path) -> VgsSequence | None:
        try:
            return VgsSequence(path) if path.is_file() else None
        except UserError:
            if not self._readers:
                raise
            return None  # it is only a copy of what the run still has

    def at(self, frame: float) -> SplatFrame:
        found = look_up_frame(frame, self._readers, self._folder.path)()
        if found.splats.sh_degree == self.sh_degree:
            return found
        return replace(found, splats=found.splats.with_sh_degree(self.sh_degree))

    def _from_ply(self, record: FrameRecord) -> SplatFrame:
        return frame_from_ply(self._folder, self.facts.stage_from_calibration, record)[0]

    def _from_group(self, path: Path, frame: int) -> SplatFrame:
        with self._lock, report_damage(path):
            if path not in self._decoders:
                self._decoders = {path: GroupDecoder(Group.unpacked(path.read_bytes()))}
            decoder = self._decoders[path]
            return decoder.frame(
                look_up_frame(frame, {n: index for index, n in enumerate(decoder.group.numbers)}, path)
            )
