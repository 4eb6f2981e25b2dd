"""The one owner of a run's results: it takes over finished frames, repairs their files, and commits new ones."""

import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from volucap_gs.codec.decoder import GroupDecoder
from volucap_gs.codec.delta import DamagedData
from volucap_gs.codec.group import Group
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import DiskFull, FrameError, UserError
from volucap_gs.core.manifest import Ownership, set_aside
from volucap_gs.core.notices import notice
from volucap_gs.core.parsing import frames_text, select_frames, size_text
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.finished_frames import FinishedFrames
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import FrameFiles, FrameSplats
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.identity import frames_of_another_take
from volucap_gs.runs.inputs import Kind, TakeInputs
from volucap_gs.runs.migration import claim_frame_files, claim_take_files, with_checksums
from volucap_gs.runs.plans import changed_settings, continued_plan, is_same_stage
from volucap_gs.runs.ply_state import PlyState, ply_state
from volucap_gs.runs.records import VERSION, CalibrationCheck, CellLevels, FrameInputs, FrameRecord, Plan
from volucap_gs.runs.report import read_report
from volucap_gs.runs.sequence import RunSequence
from volucap_gs.scene.splat_frame import SplatFrame


class RunStore:
    """Making one writes no result. Hold the folder's lock, and call `begin`, before any method that writes."""

    def __init__(
        self,
        config: RunConfig,
        folder: RunFolder,
        plan: Plan,
        files: FrameFiles,
        inputs: TakeInputs,
        fits: Callable[[Self, int], bool | None],
    ) -> None:
        """`fits` says whether a finished frame shows the take's images, for a run that has no checksums of them."""
        self.config, self.folder, self.files, self.inputs = config, folder, files, inputs
        self.plan = plan.model_copy(update={"image_bytes": inputs.image_bytes()})
        self.earlier_plan = folder.plan()
        self.must_clear = folder.has_results()
        self._decoded: RunSequence | None = None
        if self.must_clear and (conflict := self._adopt_earlier_run(fits)):
            if not config.overwrite:
                raise UserError(f"{folder.path} holds results {conflict}")
        else:
            self.must_clear = False
        if self.must_clear or not folder.has_results():
            self.finished = FinishedFrames(folder, inputs, None)
        known = sorted({*config.take.frames, *self.records})
        if not known:
            raise UserError(f"{config.take.folder} has no frames left, and {folder.path} holds none: restore the take.")
        self.frames = select_frames(config.frames, known)
        if config.settings.mode is Mode.FOUR_D:  # one model covers all that the folder holds
            self.frames = sorted({*self.frames, *self.records})
        uses_overrides = any(shot.override for shots in config.take.shots.values() for shot in shots.values())
        self.plan = continued_plan(self.plan, self.earlier_plan, known, self.frames, bool(self.records), uses_overrides)
        self.timeline = Timeline(sorted({*known, self.plan.first_frame or 0}))
        self.finished.announce()
        folder.checksums.save(folder.scratch)

    @property
    def records(self) -> dict[int, FrameRecord]:
        return self.finished.records

    @property
    def sorted_records(self) -> list[FrameRecord]:
        return [record for _, record in sorted(self.records.items())]

    def _adopt_earlier_run(self, fits: Callable[[Self, int], bool | None]) -> str | None:
        """Takes over the folder's finished frames, or says why they are not this run's, and what to do."""
        earlier, plan, config = self.earlier_plan, self.plan, self.config
        remedy = "add --overwrite to replace them, or choose another --out."
        if earlier is None:
            return f"whose plan is damaged: {remedy}"
        if (earlier.job, earlier.take) != (plan.job, plan.take):
            return f"of a {earlier.job} job on {earlier.take}: {remedy}"
        if changes := changed_settings(earlier, plan.settings):
            return f"made with other settings ({'; '.join(changes)}): {remedy}"
        if earlier.left_out and config.overwrite and not config.wants_calibration_check:
            return f"that left out {', '.join(earlier.left_out)}: {remedy}"
        self.finished = finished = FinishedFrames(self.folder, self.inputs, earlier)
        if config.redo:
            finished.redo = select_frames(config.redo, sorted({*config.take.frames, *self.records}), "--redo")
        diffs = {frame: finished.diff(frame) for frame in self.records}
        others = frames_of_another_take(earlier, plan, finished.inputs, diffs, finished.unverified, partial(fits, self))
        if self.records and (others := [frame for frame in others if frame not in finished.redo]):
            which = frames_text(others).replace(" ", "")
            return (
                f"of another take than {plan.source} is now, by the images of frames {which}: choose another --out, "
                f"or add --overwrite to replace them all. If it is the same take, corrected, add --redo {which}."
            )
        if not is_same_stage(earlier, plan) and (kept := [n for n in self.records if not finished.may_make(n)]):
            return (
                f"made with another calibration, and frames {frames_text(kept)} are edited or lack input, so they "
                f"cannot follow: restore that calibration or their input, or {remedy}"
            )
        return None

    def use_calibration_check(self, check: CalibrationCheck | None) -> None:
        self.plan = self.plan.model_copy(update={"calibration_check": check})
        self.finished.set_left_out(self.plan.left_out)

    def fingerprint(self, frame: int) -> str:
        """Names the input of the frame's result: the one that it has, or the one that it is going to get."""
        if self.finished.stands(frame):
            return self.records[frame].fingerprint
        return "".join([self.inputs.fingerprint(frame), *self.plan.left_out])

    def has_ply(self, frame: int) -> bool:
        return self.finished.ply_state(frame).is_readable

    def needs_ply(self, frame: int) -> bool:
        """Whether a frame that stands is trained again, because its PLY or its track file is lost."""
        is_lost = self.finished.ply_state(frame) not in (PlyState.WHOLE, PlyState.EDITED)
        return self.config.outputs.ply and is_lost and self.finished.stands(frame) and self.finished.may_make(frame)

    def require_as_many_views(self, frame: int, views: int) -> None:
        """A changed file may be there and yet be unusable."""
        finished = self.finished
        if frame not in self.records or frame in finished.redo or not (changed := finished.diff(frame).changed):
            return
        was_left_out = Kind.LEFT_OUT.among(finished.inputs[frame].checksums)
        excused = max(0, len(self.plan.left_out) - len(was_left_out)) + len(Kind.OFFSET.among(changed))
        if views + excused < self.records[frame].cameras:
            raise FrameError(
                f"only {views} of the {self.records[frame].cameras} views that it was made from are usable now, so its "
                f"finished result is kept; restore its files, or add --redo {frame}"
            )

    def has_model(self, frame: int) -> bool:
        """Whether the frame's COLMAP folder has all that is asked for now."""
        outputs, folder = self.config.outputs, self.folder.model_path(frame)
        wanted = [folder / "sparse" / "0" / ("cameras.txt" if outputs.text else "cameras.bin")]
        wanted += [folder / "images"] * outputs.keep_images
        wanted += [path for path in self.folder.manifest(frame).paths if folder in path.parents]
        return all(path.exists() for path in wanted)

    def is_published(self) -> bool:
        """Whether the last command on the folder ran to its end, with these frames and these outputs."""
        folder, outputs, finished = self.folder, self.config.outputs, self.finished
        results = [folder.report_path, folder.vgs_path]
        results += [folder.deformation_path] * (self.config.settings.mode is Mode.FOUR_D)
        report, manifest = read_report(folder.report_path), folder.manifest()
        return (
            report is not None
            and self.plan == self.earlier_plan
            and report.frames == self.sorted_records
            and outputs.model_dump(mode="json").items() <= report.settings.items()
            and not (report.failures or finished.unsaved or finished.groups.recovered)
            and any(record.splats for record in report.frames)
            and all(manifest.ownership(path) is Ownership.OURS for path in results)
            and report.totals.vgs_bytes == folder.vgs_path.stat().st_size
            and folder.page_path.is_file()
            and folder.page_path.stat().st_mtime >= folder.report_path.stat().st_mtime
            and (not self.plan.audio or folder.sound_path.is_file())
            and (not outputs.ply or all(map(self.has_ply, self.frames)))
            and (not outputs.writes_models or all(map(self.has_model, filter(finished.has_footage, self.frames))))
        )

    def begin(self, bytes_needed: float, frames: Collection[int] | None = None) -> None:
        """Call once the work is known to be possible: only now are results of other settings removed.

        `frames` are this process's, if others write to the run too.
        """
        folder, earlier = self.folder, self.earlier_plan
        free = shutil.disk_usage(folder.path).free + (folder.result_bytes() if self.must_clear else 0)
        if bytes_needed > free:
            raise DiskFull(
                f"{folder.path} needs about {size_text(bytes_needed)} but its disk has {size_text(free)} free: "
                "make room, or choose another --out."
            )
        folder.require_ticket()
        if self.must_clear:
            self._clear()
        elif earlier:
            claim_take_files(folder, earlier)
            self._save_finished(self.finished.stored_records.keys() if frames is None else frames)
        if frames is None:
            self.finished.groups.save_recovered()
        self.earlier_plan = self.plan
        folder.write_plan(self.plan)

    def _clear(self) -> None:
        earlier = self.earlier_plan
        folder = RunFolder(self.folder.path, earlier.take if earlier else self.plan.take)
        folder.scratch, folder.checksums = self.folder.scratch, self.folder.checksums
        if earlier:
            claim_take_files(folder, earlier)
        for record in folder.records().values():
            claim_frame_files(folder, with_checksums(folder, record))
        if (gone := sorted(folder.records().keys() - self.config.take.shots)) and folder.vgs_path.is_file():
            set_aside(
                folder.vgs_path, folder.path, f"holds frames {frames_text(gone)}, which the take cannot give again"
            )
        folder.clear()
        self.must_clear, self.finished = False, FinishedFrames(self.folder, self.inputs, None)
        self.finished.set_left_out(self.plan.left_out)

    def _save_finished(self, frames: Collection[int]) -> None:
        """Stores what was migrated or recovered when the folder was read."""
        finished, folder = self.finished, self.folder
        for frame in sorted(finished.stored_records.keys() & frames):
            claim_frame_files(folder, stored := finished.stored_records.pop(frame))
            if ply_state(folder, stored) is PlyState.DAMAGED:
                set_aside(folder.ply_path(frame), folder.path, "is damaged")
            is_new_edit = frame in self.records and self.records[frame].edit_checksum and not stored.edit_checksum
            if is_new_edit and (holder := finished.groups.holder(stored)):  # it may be damage that looks like an edit
                with folder.publish(folder.original_path(frame)) as temp:
                    temp.write_bytes(finished.groups.read(holder))
            if frame in finished.unsaved:
                folder.write_inputs(frame, finished.inputs[frame])
                finished.unsaved.remove(frame)
            if frame in self.records:
                self.update(self.records[frame], version=VERSION)

    def commit(self, record: FrameRecord, levels: dict[str, CellLevels]) -> None:
        """For a frame that was just made. Call once its other files are written."""
        checksums = self.inputs.of(record.frame) | {Kind.LEFT_OUT.role(name): "" for name in self.plan.left_out}
        inputs = FrameInputs(fingerprint=record.fingerprint, checksums=checksums, levels=levels)
        self.folder.write_inputs(record.frame, inputs)
        self.folder.write_record(record)
        self.finished.add(record, inputs)

    def update(self, record: FrameRecord, **changes: object) -> None:
        self.folder.write_record(record := record.model_copy(update=changes))
        self.records[record.frame] = record

    def plys_in_other_form(self) -> list[FrameRecord]:
        """Finished frames in other axes or padding, whatever range was asked for: a folder must play as one."""
        return [
            each for each in self.records.values() if self.files.is_in_other_form(each) and self.has_ply(each.frame)
        ]

    def update_plys(self) -> None:
        """Brings finished frames' PLYs into the form that is asked for now. They stay finished if this is stopped."""
        for record in self.plys_in_other_form():
            if self.finished.is_edited(record.frame):
                notice(f"{self.folder.ply_path(record.frame)} is edited, so it keeps its form: export converts it.")
            else:
                self.update(record := self.files.rewrite(record))
                self.folder.commit_rewrite(record)
        if not self.config.outputs.ply:
            return
        if decoded := [
            n for n in self.frames if n in self.records and not self.has_ply(n) and not self.finished.may_make(n)
        ]:
            notice(f"Frames {frames_text(decoded)} lack their footage, so their PLYs are decoded from the .vgs.")
        for frame in decoded:
            original = self._unedited(frame)
            record = self.files.write(self.records[frame], original or self.read(frame))
            record = record.model_copy(update={"coded_quality": None, "coded_checksum": None} if original else {})
            assert record.ply
            self.update(record, ply=record.ply.model_copy(update={"is_decoded": True}), edit_checksum=None)
        for record in list(self.records.values()):
            if not record.keeps_ply and self.has_ply(record.frame):
                self.update(record, keeps_ply=True)

    def _unedited(self, frame: int) -> FrameSplats | None:
        with suppress(OSError, DamagedData, ValueError):
            if self.records[frame].edit_checksum:
                group = Group.unpacked(self.folder.original_path(frame).read_bytes())
                decoded = GroupDecoder(group).frame(group.numbers.index(frame))
                return FrameSplats(decoded.splats, decoded.ids, np.zeros_like(decoded.splats.means))
        return None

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

    def commit_group(self, blob: bytes, quality: float) -> None:
        self._decoded = None
        for frame, coded in self.finished.groups.write(blob).items():
            self.update(self.records[frame], coded_quality=quality, coded_checksum=coded)
