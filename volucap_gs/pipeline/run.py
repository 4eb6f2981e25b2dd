"""What `take`, `train` and `prepare` share: an output folder that is safe to write to, and resumes."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from volucap_gs.calibration.preflight import checked_fingerprint
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import DiskFull, UserError
from volucap_gs.core.parsing import select_frames, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.plates import uses_plates
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import FrameFailed, FrameFinished, Listener, Warned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_plan import Timeline
from volucap_gs.runs.groups import stored_groups
from volucap_gs.runs.records import CalibrationCheck, FrameRecord, Plan

_ELSEWHERE = "add --overwrite to replace them, or choose another --out"


class Run:
    """Making one writes nothing. To write, get it from `open_run`."""

    def __init__(self, request: RunConfig, dataset: Dataset, folder: RunFolder, plan: Plan, listener: Listener) -> None:
        self.request, self.dataset, self.folder, self.plan, self.tell = request, dataset, folder, plan, listener
        self.frames = select_frames(request.frames, request.take.frames)
        self.timeline = Timeline(request.take.frames)
        self._fingerprint = partial(dataset.fingerprint, with_plates=uses_plates(request.take, request.settings))
        self.fingerprints = {frame: self._fingerprint(frame) for frame in self.frames}
        self.failures: dict[int, str] = {}
        self.records: dict[int, FrameRecord] = {}
        self.newly_finished: list[int] = []
        self._must_clear = folder.has_results()
        if self._must_clear and (conflict := self._adopt_earlier_run()) and not request.overwrite:
            raise UserError(f"{folder.path} holds results {conflict}: {_ELSEWHERE}.")
        if check := self._earlier_check() or request.calibration_check:
            self.follow(check)
        self.stored_groups: dict[Path, list[int]] = {}
        if self.records and plan.job == "train":
            self._forget_lost_frames()

    def _earlier_check(self) -> CalibrationCheck | None:
        earlier = None if self._must_clear else self.folder.plan()
        if not (earlier and (check := earlier.calibration_check)):
            return None
        if not self.records and (self._changes_from(earlier) or not self._wants_check):
            return None
        shots, fingerprint = self.request.take.shots, partial(checked_fingerprint, self.request, self.dataset)
        unchanged = [fingerprint(frame) == was for frame, was in check.fingerprints.items() if frame in shots]
        if check.left_out and self._wants_check and not all(unchanged) and not all(map(self.is_current, self.frames)):
            return None  # a fixed mask or plate may bring a camera back
        return check if any(unchanged) or (check.left_out and any(map(self.is_current, self.frames))) else None

    @property
    def _wants_check(self) -> bool:
        return self.request.checks_calibration or self.request.calibration_check is not None

    @property
    def needs_check(self) -> bool:
        is_due = self.request.checks_calibration and not self.plan.calibration_check
        return is_due and not all(map(self.is_current, self.frames))

    def follow(self, check: CalibrationCheck) -> None:
        """Call before a job is made for the run."""
        self.plan = self.plan.model_copy(update={"calibration_check": check})
        self.dataset = self.dataset.without(check.left_out)

    @property
    def warnings(self) -> list[str]:
        """About the whole take."""
        check = self.plan.calibration_check
        return [*self.request.take.warnings, *(check.warnings if check else ())]

    def _changes_from(self, earlier: Plan) -> list[str]:
        before = Settings(**earlier.settings).model_dump(mode="json")
        return [f"{name} {before[name]}, not {now}" for name, now in self.plan.settings.items() if before[name] != now]

    def _forget_lost_frames(self) -> None:
        """A frame with neither a PLY nor a sound group is lost, whatever its record says."""
        # In this order, since another worker may be coding a group and then removing its PLYs.
        kept = {frame for frame, record in self.records.items() if self.folder.has_ply(record)}
        self.stored_groups = stored_groups(self.folder.path)
        kept.update(*self.stored_groups.values())
        self.records = {frame: record for frame, record in self.records.items() if frame in kept}

    def _adopt_earlier_run(self) -> str | None:
        """Takes over the folder's finished frames, or says why they are not this run's."""
        earlier, plan = self.folder.plan(), self.plan
        if earlier is None:
            return "whose plan is damaged"
        if (earlier.job, earlier.take) != (plan.job, plan.take):
            return f"of a {earlier.job} job on {earlier.take}"
        if changes := self._changes_from(earlier):
            return f"made with other settings ({'; '.join(changes)})"
        if earlier.held_out != plan.held_out:
            return f"that held out other cameras ({', '.join(earlier.held_out)})"
        if earlier.left_out and self.request.overwrite and not self._wants_check:
            return f"that left out {', '.join(earlier.left_out)}"
        records = self.folder.records()
        # Two days' takes may share a name. A take that was only moved still has some frame unchanged.
        if earlier.source != plan.source and not any(
            frame in self.request.take.shots and record.fingerprint == self._fingerprint(frame)
            for frame, record in records.items()
        ):
            return f"of another take, {earlier.source}"
        self.plan = plan.model_copy(update={"gpu_schedule": earlier.gpu_schedule, "audio": plan.audio or earlier.audio})
        self.records, self._must_clear = records, False
        return None

    def include(self, frames: Iterable[int]) -> None:
        """Adds frames of the take to those that were asked for."""
        self.frames = sorted({*self.frames, *frames})
        self.fingerprints = {frame: self._fingerprint(frame) for frame in self.frames}

    def is_current(self, frame: int) -> bool:
        return frame in self.records and self.records[frame].fingerprint == self.fingerprints[frame]

    def begin(self, bytes_needed: float) -> None:
        """Call once the work is known to be possible: only now are results of other settings removed."""
        free = shutil.disk_usage(self.folder.path).free + (self.folder.result_bytes() if self._must_clear else 0)
        if bytes_needed > free:
            raise DiskFull(
                f"{self.folder.path} needs about {size_text(bytes_needed)} but its disk has {size_text(free)} free: "
                "make room, or choose another --out."
            )
        if self._must_clear:
            self.folder.require_ticket()
            self.folder.clear()
            self._must_clear = False
        self.folder.write_plan(self.plan)

    def amend(self, record: FrameRecord) -> None:
        self.folder.finish(record)
        self.records[record.frame] = record

    def finish(self, record: FrameRecord) -> None:
        if remark := self.request.share.remarks.get(record.frame):
            record = record.model_copy(update={"extra_work": [*record.extra_work, remark]})
        self.amend(record)
        self.newly_finished.append(record.frame)
        self.tell(FrameFinished(record))

    def fail(self, frame: int, error: UserError) -> None:
        self.failures[frame] = str(error).rstrip(".")
        self.tell(FrameFailed(frame, self.failures[frame]))


@contextmanager
def open_run(request: RunConfig, dataset: Dataset, label: str, plan: Plan, listener: Listener) -> Iterator[Run]:
    select_frames(request.frames, request.take.frames)  # a mistyped range should leave no folder behind
    folder = RunFolder(request.out_folder(label), request.take.name)
    if ticket := request.share.ticket:
        folder.write_with(ticket, request.share.wait_for_storage)
    with nullcontext() if ticket else folder.locked():
        run = Run(request, dataset, folder, plan, listener)
        for warning in run.warnings:
            listener(Warned(warning))
        yield run
