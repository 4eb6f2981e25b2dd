"""The frames that a run has finished: their files, and how their input compares with the take's as it is now."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from volucap_gs.core.notices import notice
from volucap_gs.core.parsing import frames_text
from volucap_gs.io.takes.overrides import frames_of_folder
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.group_store import GroupStore
from volucap_gs.runs.inputs import InputDiff, Kind, TakeInputs, roles_text
from volucap_gs.runs.migration import assumed_inputs, with_checksums
from volucap_gs.runs.ply_state import PlyState, edit_notice, ply_state
from volucap_gs.runs.records import FrameInputs, FrameRecord, Plan
from volucap_gs.runs.verdict import Reason, lost_reason


class FinishedFrames:
    """It writes nothing. A frame is never made again from less, or over an edit, unless it is in `redo`."""

    def __init__(self, folder: RunFolder, take: TakeInputs, earlier: Plan | None) -> None:
        self._folder, self._take = folder, take
        self.left_out: Collection[str] = earlier.left_out if earlier else ()
        self.redo: Collection[int] = ()
        overrides = earlier.sources.get("overrides") if earlier else None
        # Where the folder still knows a frame, its overrides were deleted on purpose, and not archived.
        self._may_drop_overrides = frames_of_folder(Path(overrides), take.take) if overrides else set()
        # PLYs first, since another process may be coding a group and then removing its PLYs.
        stored = {n: with_checksums(folder, record) for n, record in folder.records().items()} if earlier else {}
        plys = {frame: ply_state(folder, record) for frame, record in stored.items()}
        self.groups = GroupStore(folder, stored.values())
        self.records = {n: self._refreshed(r, plys[n]) for n, r in stored.items() if self._is_held(r, plys[n])}
        self.lost = sorted(stored.keys() - self.records.keys())
        self.stored_records = stored
        self.inputs: dict[int, FrameInputs] = {}
        self.unsaved: set[int] = set()  # frames whose inputs are not in the folder yet
        self._diffs: dict[int, InputDiff] = {}
        for frame, record in self.records.items():
            if found := folder.inputs(record):
                self.inputs[frame] = found
            elif earlier and (found := assumed_inputs(folder, record, take, len(earlier.held_out))):
                self.inputs[frame] = found
                self.unsaved.add(frame)

    def _is_held(self, record: FrameRecord, ply: PlyState) -> bool:
        if not record.ply:
            return self._folder.model_path(record.frame).is_dir()
        return ply.is_readable or bool(self.groups.holder(record))

    def _refreshed(self, record: FrameRecord, ply: PlyState) -> FrameRecord:
        """A frame is to be coded again if its group is lost, or its PLY was edited or put back."""
        edit = self._folder.checksums.of(self._folder.ply_path(record.frame)) if ply is PlyState.EDITED else None
        if ply.is_readable and (edit != record.edit_checksum or not self.groups.holder(record)):
            return record.model_copy(update={"edit_checksum": edit, "coded_quality": None, "coded_checksum": None})
        return record.model_copy(update={"coded_checksum": self.groups.checksum(record)})

    def set_left_out(self, names: Collection[str]) -> None:
        self.left_out, self._diffs = names, {}

    def add(self, record: FrameRecord, inputs: FrameInputs) -> None:
        self.records[record.frame], self.inputs[record.frame] = record, inputs
        self.unsaved.discard(record.frame)
        self._diffs.pop(record.frame, None)
        self.redo = set(self.redo) - {record.frame}

    def diff(self, frame: int) -> InputDiff:
        if frame not in self._diffs:
            # With no inputs, all that is known is that some images are gone.
            stored = self.inputs[frame].checksums if frame in self.inputs else {Kind.IMAGE.role(""): ""}
            now = self._take.of(frame) if frame in self.inputs else {}
            self._diffs[frame] = InputDiff.between(stored, now, self.left_out, frame in self._may_drop_overrides)
        return self._diffs[frame]

    @property
    def unverified(self) -> list[int]:
        unknown = [frame for frame in self.records if frame not in self.inputs and frame in self._take.take.shots]
        return sorted([*unknown, *(frame for frame in self.unsaved if self.inputs[frame].are_assumed)])

    def ply_state(self, frame: int) -> PlyState:
        return ply_state(self._folder, self.records[frame]) if frame in self.records else PlyState.MISSING

    def is_edited(self, frame: int) -> bool:
        return bool(self.records[frame].edit_checksum) and self.ply_state(frame) is PlyState.EDITED

    def has_footage(self, frame: int) -> bool:
        """As much as the frame was made from."""
        is_less = frame in self.records and self.diff(frame).missing and frame not in self.redo
        return frame in self._take.take.shots and not is_less

    def may_make(self, frame: int) -> bool:
        return self.has_footage(frame) and (
            frame not in self.records or frame in self.redo or not self.is_edited(frame)
        )

    def stands(self, frame: int) -> bool:
        """Whether it is finished, and either up to date or not to be replaced."""
        if frame not in self.records or not self.may_make(frame):
            return frame in self.records
        diff, record = self.diff(frame), self.records[frame]
        if frame not in self.redo:
            return not diff.changed
        is_inexact = diff.missing or self.inputs[frame].are_assumed or (record.ply and record.ply.is_decoded)
        return not (diff.changed or is_inexact or record.edit_checksum)

    def reasons(self) -> Iterator[Reason]:
        """For the verdict: the frames that do not show their input as it is now."""
        frames = defaultdict(list)
        for frame in self.records:
            if changed := self.diff(frame).changed:
                why = "run take on it"
                if not self.has_footage(frame):
                    why = "restore the files that are gone, or let --redo make it from less"
                elif not self.may_make(frame):
                    why = "its PLY is edited, so only --redo makes it again"
                frames[f"Made before a change to {roles_text(changed)}: {why}."].append(frame)
            if self.records[frame].edit_checksum:
                frames["Its PLY was changed after training, so its scores are not this result's."].append(frame)
        yield from (Reason(text=text, frames=numbers) for text, numbers in frames.items())
        yield from lost_reason(sorted(set(self.lost) - self.records.keys()))

    def announce(self) -> None:
        """Says which frames are kept although their files are not as they were."""
        if self.lost:
            notice(f"Frames {frames_text(self.lost)} are lost: nothing in {self._folder.path} holds them intact.")
        if gone := [frame for frame in self.records if not self.has_footage(frame)]:
            what = roles_text(role for frame in gone if frame in self.inputs for role in self.diff(frame).missing)
            remedy = "; --redo makes them again from what is left" * any(n in self._take.take.shots for n in gone)
            notice(f"Frames {frames_text(gone)} are kept as they are, without some of their input ({what}){remedy}.")
        if assumed := [frame for frame in self.unverified if frame in self.inputs and self.stands(frame)]:
            notice(
                f"Frames {frames_text(assumed)} fit their images, and are kept, though the run has no checksums of "
                "them: if you have changed their files, add --redo."
            )
        if dropped := [
            n for n in self.records if set(Kind.OVERRIDE.among(self.diff(n).changed)) - self._take.of(n).keys()
        ]:
            notice(f"Overrides that frames {frames_text(dropped)} were made with are no longer in use.")
        for frame in self.records:
            if self.is_edited(frame) and frame not in self.redo:
                notice(edit_notice(self._folder.ply_path(frame)))
