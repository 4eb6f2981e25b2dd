"""A batch's progress and results, as `summary.json`, `summary.csv` and `summary.html`."""

import csv
import io
import json
import re
import shutil
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.core.errors import UserError
from volucap_gs.core.exit_codes import ExitCode
from volucap_gs.core.lock import is_held
from volucap_gs.core.names import printable
from volucap_gs.core.parsing import size_text
from volucap_gs.report.page import duration_text, render_page, write_page
from volucap_gs.report.plots import bar_plot
from volucap_gs.runs.verdict import Level, Verdict

VERSION = 1
_LEASE_WATCH_SECONDS = 5
# Where the list separator is a semicolon, Excel also starts a cell after one, or on a new line, despite the quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+@-])')


class TakeState(StrEnum):
    HELD = "held back"
    CHECKING = "checking"
    READY = "ready"
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"
    DONE = "done"


TONES = {TakeState.DONE: "good", TakeState.FAILED: "bad", TakeState.HELD: "warn", TakeState.STOPPED: "warn"}


class WorkerRow(BaseModel):
    name: str
    device: str | None
    doing: str | None
    fault: str | None


class TakeRow(BaseModel):
    take: str
    state: TakeState
    reason: str | None
    actor: str
    notes: str
    frames: int
    finished: int
    failed_frames: list[int]
    train_seconds: float  # of all its finished frames, whichever command made them
    seconds_left: float | None  # for one worker
    estimate_from: str | None
    bytes_needed: int
    mean_splats: int | None
    ply_bytes: int  # of those that are kept
    vgs_bytes: int | None
    psnr: float | None
    ssim: float | None
    flicker: float | None
    scored_on: str | None
    workers: list[str]
    retries: list[str]
    warnings: list[str]
    source: str | None
    calibration: str | None
    clean_plate: str | None
    folder: str | None  # this and the next two are relative to the summary's folder
    report: str | None
    log: str
    cameras_left_out: list[str] = []
    verdict: Verdict | None = None  # its report's, once it has ended


class EarlierBatch(BaseModel):
    started: datetime
    headline: str
    takes: list[str]
    page: str  # beside the summary


class BatchSummary(BaseModel):
    version: int = VERSION
    is_running: bool
    reason: str | None  # why it ended early
    started: datetime
    updated: datetime
    until: datetime | None
    seconds_left: float | None
    bytes_needed: int
    bytes_free: int
    workers: list[WorkerRow]
    takes: list[TakeRow]
    earlier: list[EarlierBatch] = []  # in the same folder, the latest first

    def count(self, state: TakeState) -> int:
        return sum(take.state is state for take in self.takes)

    @property
    def headline(self) -> str:
        others = [f"{self.count(state)} {state}" for state in reversed(TakeState) if self.count(state)]
        done = f"{self.count(TakeState.DONE)} of {len(self.takes)} take{'s' * (len(self.takes) > 1)} done"
        doubtful = sum(
            bool(t.state is TakeState.DONE and t.verdict and t.verdict.level is not Level.GOOD) for t in self.takes
        )
        return ", ".join(
            [done, *[f"{doubtful} to look at"] * bool(doubtful), *others[bool(self.count(TakeState.DONE)) :]]
        )

    @property
    def exit_code(self) -> int:
        if self.count(TakeState.FAILED):
            return ExitCode.FAILED
        return ExitCode.DONE if self.count(TakeState.DONE) == len(self.takes) else ExitCode.UNFINISHED

    @property
    def dry_run_exit_code(self) -> int:
        if self.reason or self.count(TakeState.FAILED) or any(worker.fault for worker in self.workers):
            return ExitCode.FAILED
        return ExitCode.UNFINISHED if self.count(TakeState.HELD) else ExitCode.DONE


def _read(path: Path) -> BatchSummary:
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            raise UserError(f"{path} was written by a newer volucap-gs: upgrade.")
        return BatchSummary.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged: run the batch's command again, which rewrites it.") from None


def read_status(out: Path) -> tuple[BatchSummary, BatchDir]:
    """Read-only. A killed batch is recognised by its lease, which is no longer renewed."""
    batch_dir = BatchDir(out.parent if BatchDir(out.parent).path == out and not BatchDir(out).path.is_dir() else out)
    if not batch_dir.json_path.is_file():
        raise UserError(f"No batch has run in {out}: give the folder that was its --out, or else its --out-root.")
    is_alive = _read(batch_dir.json_path).is_running and is_held(batch_dir.lease_path, _LEASE_WATCH_SECONDS)
    summary = _read(batch_dir.json_path)
    if summary.is_running and not is_alive:
        summary.is_running, summary.seconds_left, summary.workers = False, None, []
        summary.reason = "The batch's process is no longer running. Run the same command to resume."
        for take in summary.takes:
            if take.state in (TakeState.CHECKING, TakeState.READY, TakeState.RUNNING):
                take.state = TakeState.STOPPED
    return summary, batch_dir


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    text = "; ".join(map(str, value)) if isinstance(value, list) else value
    return _FORMULA_START.sub("'", printable(text)) if isinstance(text, str) else text


def csv_text(summary: BatchSummary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*TakeRow.model_fields, "verdict_reasons", "version"])
    for take in summary.takes:
        verdict = {"verdict": take.verdict and take.verdict.headline, "reasons": take.verdict and take.verdict.reasons}
        writer.writerow([*map(_cell, (take.model_dump(mode="json") | verdict).values()), VERSION])
    return text.getvalue()


def page_text(summary: BatchSummary) -> str:
    trained = [take for take in summary.takes if take.finished]
    times = {take.take: take.train_seconds for take in trained}
    scores = {take.take: take.psnr for take in trained if take.psnr is not None}
    plots = []
    if len(trained) > 1 and not summary.is_running:
        plots.append(bar_plot("Training time", times, [duration_text(seconds) for seconds in times.values()]))
        plots.append(bar_plot("PSNR", scores, [f"{psnr:.2f} dB" for psnr in scores.values()]))
    values = {"batch": summary, "plots": plots, "tones": TONES, "size": size_text}
    return render_page("volucap_gs.batch", "summary.html", title=summary.headline, **values)


def keep_earlier_summary(batch_dir: BatchDir) -> list[EarlierBatch]:
    """Copies the last batch's summary to a name with its start time. Returns the batches that the folder has had."""
    last = None
    with suppress(UserError, FileNotFoundError):
        last = _read(batch_dir.json_path)
    stem = f"summary_{last.started if last else datetime.now():%Y-%m-%d_%H%M%S}"
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    stem = next(name for name in names if not any(batch_dir.path.glob(f"{name}.*")))
    for path in filter(Path.exists, (batch_dir.page_path, batch_dir.csv_path, batch_dir.json_path)):
        shutil.copyfile(path, path.with_stem(stem))
    if not last:
        return []
    takes = [take.take for take in last.takes]
    return [EarlierBatch(started=last.started, headline=last.headline, takes=takes, page=f"{stem}.html"), *last.earlier]


def write_summary(batch_dir: BatchDir, summary: BatchSummary, all_formats: bool) -> None:
    batch_dir.write(batch_dir.json_path, summary.model_dump_json(indent=2))
    if all_formats:
        write_page(batch_dir.page_path, page_text(summary), batch_dir.jobs)
        batch_dir.write(batch_dir.csv_path, csv_text(summary), "utf-8-sig")  # without a BOM, Excel assumes a code page
