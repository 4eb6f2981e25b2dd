"""A batch's state for one take, and that take's log."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.estimates import Estimate, Throughput
from volucap_gs.batch.pending_frames import PendingFrames
from volucap_gs.batch.summary import TakeRow, TakeState
from volucap_gs.batch.take_spec import QueueEntry, TakeSpec
from volucap_gs.batch.workers.channel import JobFault, JobResult
from volucap_gs.batch.workers.results import Preflight, TakeDigest, TimingProbe
from volucap_gs.core.names import printable
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import mean_of_known
from volucap_gs.runs.verdict import Verdict

ATTEMPTS = 3
LOST_IN_A_ROW = 3  # consecutive frames given up before the whole take is
Say = Callable[[str, str | None], None]  # a line for the terminal, and its tone: good, warn or bad


@dataclass
class RetryState:
    history: list[str] = field(default_factory=list)
    given_up: dict[int, str] = field(default_factory=dict)  # by frame
    remarks: dict[int, str] = field(default_factory=dict)  # for the frames' records
    failed_workers: set[str] = field(default_factory=set)  # avoided for this take, if another is free
    needs_largest_gpu: bool = False
    failure: str | None = None  # set when the take is given up
    _attempts: Counter[int | None] = field(default_factory=Counter)
    _lost_in_a_row: int = 0

    def record_progress(self) -> None:
        self._lost_in_a_row = self._attempts[None] = 0

    def record_failure(self, result: JobResult, worker: str, frame: int | None) -> str:
        """Returns a line for the log. `frame` is the one that the job was working on."""
        frame = None if result.fault is JobFault.USER_ERROR else frame
        what = f"{worker} {result.fault}" + ("" if frame is None else f" on frame {frame}")
        event = f"{what}: {result.text.rstrip('.')}" if result.text else what
        self._attempts[frame] += 1
        self.failed_workers.add(worker)
        self.needs_largest_gpu |= result.fault is JobFault.OUT_OF_MEMORY
        if self._attempts[frame] < ATTEMPTS:
            if frame is not None:
                self.remarks[frame] = f"{worker} {result.fault}, so it was made again with the same settings"
            self.history.append(f"{event}. It is tried again with the same settings.")
            return self.history[-1]
        self._lost_in_a_row += 1
        if frame is not None:
            self.given_up[frame] = f"after {ATTEMPTS} tries, {event}"
        if frame is None or self._lost_in_a_row >= LOST_IN_A_ROW:
            self.failure = result.text if result.fault is JobFault.USER_ERROR else f"After {ATTEMPTS} tries, {event}."
        self.history.append(f"{event}. That was the last of {ATTEMPTS} tries.")
        return self.history[-1]


class TakeStatus:
    def __init__(self, entry: QueueEntry, label: str, batch_dir: BatchDir, say: Say) -> None:
        self.entry, self.label, self.batch_dir, self._say = entry, printable(label), batch_dir, say
        self.state = TakeState.HELD
        self.reason: str | None = None
        self.spec: TakeSpec | None = None
        self.digests: dict[str, TakeDigest | str] = {}  # by worker; text is the error that it got instead
        self.digest: TakeDigest | None = None  # the majority's
        self.preflight: Preflight | None = None
        self.pending: PendingFrames | None = None
        self.retries, self.throughput = RetryState(), Throughput()
        self.verdict: Verdict | None = None
        self.workers: list[str] = []
        self.warnings: list[str] = []
        self.log_path = batch_dir.logs / f"{_file_name(label)}.log"
        self._unlogged: list[str] = []

    @property
    def is_open(self) -> bool:
        return self.state in (TakeState.CHECKING, TakeState.READY, TakeState.RUNNING)

    @property
    def folder(self) -> RunFolder | None:
        return RunFolder(Path(self.preflight.run), self.preflight.name) if self.preflight else None

    def is_visible_to(self, worker: str) -> bool:
        return self.digest is not None and self.digests.get(worker) == self.digest

    def log(self, text: str) -> None:
        stamp = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        self._unlogged += [f"{stamp}  {printable(line)}\n" for line in text.splitlines()]

    def announce(self, text: str, tone: str | None = None) -> None:
        self.log(text)
        self._say(f"{self.label}: {text}", tone)

    def warn(self, text: str) -> None:
        if (text := printable(text)) not in self.warnings:
            self.warnings.append(text)
            self.announce(text, "warn")

    def set(self, state: TakeState, reason: str | None = None) -> None:
        self.state, self.reason = state, reason and printable(reason)

    def fail(self, reason: str) -> None:
        self.set(TakeState.FAILED, reason)
        self.announce(f"Failed. {reason}", "bad")

    def set_preflight(self, preflight: Preflight) -> None:
        self.preflight, self.pending = preflight, PendingFrames(preflight)
        self.log(
            f"Calibration {preflight.calibration}; clean plate {preflight.plates or 'none'}; output {preflight.run}"
        )
        for record in preflight.records:
            self.throughput.add(record)
        for warning in preflight.warnings:
            self.warn(warning)
        self.verdict = preflight.verdict if preflight.is_up_to_date else None
        self.set(TakeState.DONE if preflight.is_up_to_date else TakeState.READY)

    def write_log(self) -> None:
        if self._unlogged:
            self.batch_dir.logs.mkdir(exist_ok=True)
            with self.log_path.open("a", encoding="utf-8") as file:
                file.writelines(self._unlogged)
            self._unlogged.clear()

    def estimate(self, timings: Collection[TimingProbe]) -> Estimate | None:
        if not (self.preflight and self.pending):
            return None
        return self.throughput.estimate(self.preflight, len(self.pending.to_do), not self.pending.non_empty, timings)

    def bytes_needed(self, may_be_split: bool) -> int:
        if not (self.preflight and self.pending and self.preflight.to_do and self.state is not TakeState.FAILED):
            return 0
        size = self.preflight.bytes_if_split if may_be_split else self.preflight.bytes_needed
        return round(size * len(self.pending.to_do) / len(self.preflight.to_do))

    def _link(self, path: Path) -> str:
        return printable(Path(os.path.relpath(path, self.batch_dir.path)).as_posix())

    def row(self, timings: Collection[TimingProbe], may_be_split: bool) -> TakeRow:
        preflight, folder, estimate = self.preflight, self.folder, self.estimate(timings)
        known = self.pending.records if self.pending else {}
        records = [known[frame] for frame in preflight.frames if frame in known] if preflight else []
        is_up_to_date = bool(records) and not self.is_open and self.state is not TakeState.STOPPED
        return TakeRow(
            take=self.label,
            state=self.state,
            reason=self.reason,
            actor=self.entry.actor,
            notes=self.entry.notes,
            frames=len(preflight.frames) if preflight else self.digest.frames if self.digest else 0,
            finished=len(records),
            failed_frames=sorted(self.retries.given_up),
            train_seconds=round(sum(record.train_seconds for record in records), 2),
            seconds_left=round(estimate.seconds, 1) if estimate else None,
            estimate_from=estimate.source if estimate else None,
            bytes_needed=self.bytes_needed(may_be_split),
            mean_splats=round(sum(record.splats for record in records) / len(records)) if records else None,
            ply_bytes=sum(record.ply.bytes for record in records if record.ply and record.keeps_ply),
            vgs_bytes=_size(folder.vgs_path) if folder and is_up_to_date else None,
            psnr=mean_of_known([record.psnr for record in records]),
            ssim=mean_of_known([record.ssim for record in records]),
            flicker=mean_of_known([record.flicker for record in records]),
            scored_on=preflight.scored_on if preflight and records else None,
            workers=self.workers,
            retries=[printable(text) for text in self.retries.history],
            warnings=self.warnings,
            source=printable(self.spec.folder) if self.spec else None,
            calibration=printable(preflight.calibration) if preflight and preflight.calibration else None,
            clean_plate=printable(preflight.plates) if preflight and preflight.plates else None,
            folder=self._link(folder.path) if folder else None,
            report=self._link(folder.page_path) if folder and is_up_to_date and _size(folder.page_path) else None,
            log=self._link(self.log_path),
            cameras_left_out=[printable(name) for name in preflight.left_out] if preflight else [],
            verdict=self.verdict,
        )


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def _file_name(label: str) -> str:
    return re.sub(r"[^\w-]+", "_", label).strip("_")[:100] or "take"


def make_statuses(entries: Sequence[QueueEntry], batch_dir: BatchDir, say: Say) -> list[TakeStatus]:
    """In the order to run them. A name that comes twice is numbered, so that each has a log of its own."""
    seen, statuses = Counter[str](), []
    for entry in entries:
        seen[name := _file_name(entry.name).casefold()] += 1
        statuses.append(TakeStatus(entry, entry.name + f" ({seen[name]})" * (seen[name] > 1), batch_dir, say))
    return sorted(statuses, key=lambda status: status.entry.rank)
