"""All that a batch knows of one take, and that take's log."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.estimates import Estimate, Throughput
from volucap_gs.batch.pending_frames import PendingFrames
from volucap_gs.batch.retries import Retries
from volucap_gs.batch.summary import State, TakeRow
from volucap_gs.batch.take_spec import QueueEntry, TakeSpec
from volucap_gs.batch.workers.results import Preflight, TakeDigest, TimingProbe
from volucap_gs.report.page import printable
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import mean_of_known

Say = Callable[[str, str | None], None]  # a line for the terminal, and its tone: good, warn or bad


class TakeStatus:
    def __init__(self, entry: QueueEntry, label: str, desk: BatchDir, say: Say) -> None:
        self.entry, self.label, self.desk, self._say = entry, printable(label), desk, say
        self.state = State.HELD
        self.reason: str | None = None
        self.order: TakeSpec | None = None
        self.sights: dict[str, TakeDigest | str] = {}  # by worker; text is why it has none
        self.sight: TakeDigest | None = None  # the one that counts
        self.survey: Preflight | None = None
        self.remaining: PendingFrames | None = None
        self.retries, self.pace = Retries(), Throughput()
        self.workers: list[str] = []
        self.warnings: list[str] = []
        self.log_path = desk.logs / f"{_file_name(label)}.log"
        self._unlogged: list[str] = []

    @property
    def is_open(self) -> bool:
        return self.state in (State.CHECKING, State.READY, State.RUNNING)

    @property
    def folder(self) -> RunFolder | None:
        return RunFolder(Path(self.survey.run), self.survey.name) if self.survey else None

    def is_seen_by(self, worker: str) -> bool:
        return self.sight is not None and self.sights.get(worker) == self.sight

    def log(self, text: str) -> None:
        stamp = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        self._unlogged += [f"{stamp}  {printable(line)}\n" for line in text.splitlines()]

    def tell(self, text: str, tone: str | None = None) -> None:
        self.log(text)
        self._say(f"{self.label}: {text}", tone)

    def warn(self, text: str) -> None:
        if (text := printable(text)) not in self.warnings:
            self.warnings.append(text)
            self.tell(text, "warn")

    def set(self, state: State, reason: str | None = None) -> None:
        self.state, self.reason = state, reason and printable(reason)

    def fail(self, reason: str) -> None:
        self.set(State.FAILED, reason)
        self.tell(f"Failed. {reason}", "bad")

    def adopt(self, survey: Preflight) -> None:
        self.survey, self.remaining = survey, PendingFrames(survey)
        self.log(f"Calibration {survey.calibration}; clean plate {survey.plates or 'none'}; output {survey.run}")
        for record in survey.records:
            self.pace.add(record)
        for warning in survey.warnings:
            self.warn(warning)
        self.set(State.DONE if survey.is_delivered else State.READY)

    def write_log(self) -> None:
        if self._unlogged:
            self.desk.logs.mkdir(exist_ok=True)
            with self.log_path.open("a", encoding="utf-8") as file:
                file.writelines(self._unlogged)
            self._unlogged.clear()

    def estimate(self, trials: Collection[TimingProbe]) -> Estimate | None:
        if not (self.survey and self.remaining):
            return None
        return self.pace.estimate(self.survey, len(self.remaining.to_do), not self.remaining.subjects, trials)

    def bytes_needed(self, may_be_split: bool) -> int:
        if not (self.survey and self.remaining and self.survey.to_do and self.state is not State.FAILED):
            return 0
        size = self.survey.bytes_if_split if may_be_split else self.survey.bytes_needed
        return round(size * len(self.remaining.to_do) / len(self.survey.to_do))

    def _link(self, path: Path) -> str:
        return printable(Path(os.path.relpath(path, self.desk.path)).as_posix())

    def row(self, trials: Collection[TimingProbe], may_be_split: bool) -> TakeRow:
        survey, folder, estimate = self.survey, self.folder, self.estimate(trials)
        known = self.remaining.records if self.remaining else {}
        records = [known[frame] for frame in survey.frames if frame in known] if survey else []
        is_delivered = bool(records) and not self.is_open and self.state is not State.STOPPED
        return TakeRow(
            take=self.label,
            state=self.state,
            reason=self.reason,
            actor=self.entry.actor,
            notes=self.entry.notes,
            frames=len(survey.frames) if survey else self.sight.frames if self.sight else 0,
            finished=len(records),
            failed_frames=sorted(self.retries.given_up),
            train_seconds=round(sum(record.train_seconds for record in records), 2),
            seconds_left=round(estimate.seconds, 1) if estimate else None,
            estimate_from=estimate.source if estimate else None,
            bytes_needed=self.bytes_needed(may_be_split),
            mean_splats=round(sum(record.splats for record in records) / len(records)) if records else None,
            ply_bytes=sum(record.ply.bytes for record in records if record.ply and record.keeps_ply),
            vgs_bytes=_size(folder.vgs_path) if folder and is_delivered else None,
            psnr=mean_of_known([record.psnr for record in records]),
            ssim=mean_of_known([record.ssim for record in records]),
            flicker=mean_of_known([record.flicker for record in records]),
            scored_on=survey.scored_on if survey and records else None,
            workers=self.workers,
            retries=[printable(text) for text in self.retries.history],
            warnings=self.warnings,
            source=printable(self.order.folder) if self.order else None,
            calibration=printable(survey.calibration) if survey else None,
            clean_plate=printable(survey.plates) if survey and survey.plates else None,
            folder=self._link(folder.path) if folder else None,
            report=self._link(folder.page_path) if folder and is_delivered and _size(folder.page_path) else None,
            log=self._link(self.log_path),
            cameras_left_out=[printable(name) for name in survey.left_out] if survey else [],
        )


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def _file_name(label: str) -> str:
    return re.sub(r"[^\w-]+", "_", label).strip("_")[:100] or "take"


def statuses_for(entries: Sequence[QueueEntry], desk: BatchDir, say: Say) -> list[TakeStatus]:
    """In the order to run them. A name that comes twice is numbered, so that each has a log of its own."""
    seen, ledgers = Counter[str](), []
    for entry in entries:
        seen[name := _file_name(entry.name).casefold()] += 1
        ledgers.append(TakeStatus(entry, entry.name + f" ({seen[name]})" * (seen[name] > 1), desk, say))
    return sorted(ledgers, key=lambda ledger: ledger.entry.rank)
