"""The one owner of a run's results: which of an earlier run's frames still stand, and committing new ones."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import DiskFull, UserError
from volucap_gs.core.parsing import select_frames, size_text
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import FrameFiles, FrameSplats
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.groups import group_path, stored_groups
from volucap_gs.runs.records import CalibrationCheck, FrameRecord, Plan
from volucap_gs.runs.report import Report
from volucap_gs.runs.sequence import RunSequence
from volucap_gs.scene.splat_frame import SplatFrame


class RunStore:
    """Making one writes nothing. Hold the folder's lock, and call `begin`, before any method that writes."""

    def __init__(
        self, config: RunConfig, folder: RunFolder, plan: Plan, files: FrameFiles, fingerprint: Callable[[int], str]
    ) -> None:
        self.config, self.folder, self.plan, self.files, self.fingerprint = config, folder, plan, files, fingerprint
        self.timeline = Timeline(config.take.frames)
        self.records: dict[int, FrameRecord] = {}
        self.groups: dict[Path, list[int]] = {}  # the coded ones, with their frames
        self.earlier_plan: Plan | None = None  # unless its results are to be replaced
        self.must_clear = folder.has_results()
        self._decoded: RunSequence | None = None
        frames = select_frames(config.frames, config.take.frames)
        self._read_fingerprints(frames)
        if self.must_clear and (conflict := self._adopt_earlier_run()) and not config.overwrite:
            raise UserError(
                f"{folder.path} holds results {conflict}: add --overwrite to replace them, or choose another --out."
            )
        if not self.must_clear:
            self.earlier_plan = folder.plan()
        if self.records and plan.job == "train":
            self._forget_lost_frames()
            if config.settings.mode is Mode.FOUR_D:  # one model covers all that the folder holds
                self._read_fingerprints({*frames, *(self.records.keys() & config.take.shots)})

    def _read_fingerprints(self, frames: Iterable[int]) -> None:
        """Before any image is read, so that a file that changes meanwhile makes its frame out of date."""
        self.frames = sorted(frames)
        self.fingerprints = {frame: self.fingerprint(frame) for frame in self.frames}

    def changed_settings(self, earlier: Plan) -> list[str]:
        before = Settings(**earlier.settings).model_dump(mode="json")
        return [f"{name} {before[name]}, not {now}" for name, now in self.plan.settings.items() if before[name] != now]

    def _adopt_earlier_run(self) -> str | None:
        """Takes over the folder's finished frames, or says why they are not this run's."""
        earlier, plan = self.folder.plan(), self.plan
        if earlier is None:
            return "whose plan is damaged"
        if (earlier.job, earlier.take) != (plan.job, plan.take):
            return f"of a {earlier.job} job on {earlier.take}"
        if changes := self.changed_settings(earlier):
            return f"made with other settings ({'; '.join(changes)})"
        if earlier.held_out != plan.held_out:
            return f"that held out other cameras ({', '.join(earlier.held_out)})"
        if earlier.left_out and self.config.overwrite and not self.config.wants_calibration_check:
            return f"that left out {', '.join(earlier.left_out)}"
        records = self.folder.records()
        # Two days' takes may share a name. A take that was only moved still has some frame unchanged.
        if earlier.source != plan.source and not any(map(self.matches_input, records.values())):
            return f"of another take, {earlier.source}"
        self.plan = plan.model_copy(update={"gpu_schedule": earlier.gpu_schedule, "audio": plan.audio or earlier.audio})
        self.records, self.must_clear = records, False
        return None

    def _forget_lost_frames(self) -> None:
        """A frame with neither a PLY nor an intact group is lost, whatever its record says."""
        # PLYs first, since another process may be coding a group and then removing its PLYs.
        kept = {frame for frame in self.records if self.has_ply(frame)}
        self.groups = stored_groups(self.folder.path)
        kept.update(*self.groups.values())
        self.records = {frame: record for frame, record in self.records.items() if frame in kept}

    def use_calibration_check(self, check: CalibrationCheck) -> None:
        self.plan = self.plan.model_copy(update={"calibration_check": check})

    def matches_input(self, record: FrameRecord) -> bool:
        """For any frame of the take, asked for or not."""
        return record.frame in self.config.take.shots and record.fingerprint == self.fingerprint(record.frame)

    def is_current(self, frame: int) -> bool:
        return frame in self.records and self.records[frame].fingerprint == self.fingerprints[frame]

    def has_ply(self, frame: int) -> bool:
        return frame in self.records and self.folder.has_ply(self.records[frame])

    def is_finished(self, frame: int) -> bool:
        return self.is_current(frame) and (not self.config.outputs.ply or self.has_ply(frame))

    def has_model(self, frame: int) -> bool:
        """Whether the frame's COLMAP folder has all that is asked for now."""
        outputs, folder = self.config.outputs, self.folder.model_path(frame)
        has_cameras = (folder / "sparse" / "0" / ("cameras.txt" if outputs.text else "cameras.bin")).is_file()
        return has_cameras and (not outputs.keep_images or (folder / "images").is_dir())

    def is_published(self) -> bool:
        """Whether the last command on the folder ran to its end, with these frames and these outputs."""
        folder, outputs = self.folder, self.config.outputs
        try:
            report = Report.model_validate_json(folder.report_path.read_bytes())
            return (
                report.frames == self.sorted_records
                and outputs.model_dump(mode="json").items() <= report.settings.items()
                and not report.failures
                and any(record.splats for record in report.frames)
                and report.totals.vgs_bytes == folder.vgs_path.stat().st_size
                and folder.page_path.stat().st_mtime >= folder.report_path.stat().st_mtime
                and (folder.deformation_path.is_file() or self.config.settings.mode is not Mode.FOUR_D)
                and (not outputs.audio or folder.sound_path.stat().st_mtime >= outputs.audio.stat().st_mtime)
                and (not outputs.writes_models or all(map(self.has_model, self.frames)))
            )
        except (OSError, ValueError):
            return False

    @property
    def sorted_records(self) -> list[FrameRecord]:
        return [record for _, record in sorted(self.records.items())]

    def begin(self, bytes_needed: float) -> None:
        """Call once the work is known to be possible: only now are results of other settings removed."""
        free = shutil.disk_usage(self.folder.path).free + (self.folder.result_bytes() if self.must_clear else 0)
        if bytes_needed > free:
            raise DiskFull(
                f"{self.folder.path} needs about {size_text(bytes_needed)} but its disk has {size_text(free)} free: "
                "make room, or choose another --out."
            )
        if self.must_clear:
            self.folder.require_ticket()
            self.folder.clear()
            self.must_clear = False
        self.folder.write_plan(self.plan)

    def commit(self, record: FrameRecord) -> None:
        """Call once the frame's other files are written."""
        self.folder.write_record(record)
        self.records[record.frame] = record

    def plys_in_other_form(self) -> list[FrameRecord]:
        """Finished frames in other axes or padding, whatever range was asked for: a folder must play as one."""
        return [
            each for each in self.records.values() if self.files.is_in_other_form(each) and self.has_ply(each.frame)
        ]

    def update_plys(self) -> None:
        """Brings finished frames' PLYs into the form that is asked for now. They stay finished if this is stopped."""
        for record in self.plys_in_other_form():
            self.commit(record := self.files.rewrite(record))
            self.folder.commit_rewrite(record)
        for record in list(self.records.values()):
            if self.config.outputs.ply and not record.keeps_ply and self.has_ply(record.frame):
                self.commit(record.model_copy(update={"keeps_ply": True}))

    def read_delivered(self, frame: int) -> SplatFrame:
        """The cropped frame: from its PLY, or from its coded group once the PLY is gone."""
        if self.has_ply(frame):
            return self.files.read_ply(self.records[frame])
        self._decoded = self._decoded or RunSequence(self.folder.path, self.plan)
        return replace(self._decoded.at(frame), is_key=self.records[frame].is_key)

    def read(self, frame: int) -> FrameSplats:
        """With all that the next tracked frame needs. Once the PLY is gone, that is approximate."""
        if self.has_ply(frame):
            return self.files.read(self.records[frame])
        decoded = self.read_delivered(frame)
        return FrameSplats(decoded.splats, decoded.ids, np.zeros_like(decoded.splats.means))

    def commit_group(self, frames: list[int], blob: bytes, quality: float) -> None:
        path = group_path(self.folder.path, frames[0])
        with self.folder.publish(path) as temp:
            temp.write_bytes(blob)
        self.groups[path], self._decoded = frames, None
        for other in (group_path(self.folder.path, frame) for frame in frames[1:]):
            if other in self.groups and set(self.groups[other]) <= set(frames):
                other.unlink()
                del self.groups[other]
        for frame in frames:
            self.commit(self.records[frame].model_copy(update={"coded_quality": quality}))
