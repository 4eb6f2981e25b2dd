"""Shows a run's events: a live bar on a terminal, and plain lines in a log."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.theme import Theme
from tqdm import tqdm

from volucap_gs.cli.json_output import add_warning
from volucap_gs.core.notices import relay_notices
from volucap_gs.core.parsing import size_text
from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Planned, Progressed, Warned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.report import Report, Totals
from volucap_gs.runs.verdict import Verdict

BAR_SECONDS, LOG_SECONDS = 0.2, 15
CAMERAS_NAMED, REASONS_NAMED, LOG_WIDTH = 5, 5, 200
_TONES = Theme({"good": "green", "warn": "yellow", "bad": "red"})


def plain(text: str) -> str:
    """Names come from users' files, and must not carry escape codes or bidirectional overrides to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text)


def number_text(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _quality_cells(scores: FrameRecord | Totals) -> tuple[str, str, str]:
    return number_text(scores.psnr, 2), number_text(scores.ssim, 3), number_text(scores.flicker, 2)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> Table:
    """Text columns come first, then numbers. Long cells fold, since a truncated name or number misleads."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


class Display:
    def __init__(self, can_resume: bool = True) -> None:
        self._can_resume = can_resume
        self._console = Console(markup=False, highlight=False, emoji=False, theme=_TONES)
        if not self._console.is_terminal:  # a log, where no table should wrap
            self._console.width = LOG_WIDTH
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[eta]}"),
        )
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=1, eta="")
        self._first: tuple[float, float] | None = None  # the time and fraction at which progress was first seen
        self._shown_at = 0.0
        self._shown_warnings: set[str] = set()
        self._notices = ExitStack()

    def __enter__(self) -> Self:
        self._notices.enter_context(relay_notices(self.warn))
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self._stop_bar()
        self._notices.close()
        if kind is KeyboardInterrupt:
            self.say("Stopped." + " Finished work is kept: run the same command to resume." * self._can_resume)

    def _stop_bar(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def start_job(self, title: str) -> None:
        """For a command that runs several, each with its own bar and warnings."""
        self._stop_bar()
        self._first, self._shown_warnings = None, set()
        self.say(title, "bold")

    def say(self, text: str, tone: str | None = None) -> None:
        self._console.print(plain(text), style=tone, soft_wrap=True)

    def warn(self, *warnings: str) -> None:
        for text in warnings:
            add_warning(text)
            self.say(f"Warning: {text}", "warn")

    def show_facts(self, lines: Mapping[str, str], warnings: Iterable[str] = ()) -> None:
        for heading, text in lines.items():
            self.say(f"{heading:<11}{text}")
        self.warn(*warnings)

    def show_table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
        self._console.print(_table(headings, rows, text_columns))

    def show_columns(self, columns: Mapping[str, Sequence[str]]) -> None:
        """At its full width even in a narrow terminal, where numbers would lose their last digits."""
        headings = ["\n".join(heading.rsplit(" ", 1)) for heading in columns]
        table = _table(headings, zip(*columns.values(), strict=True), text_columns=0)
        table.collapse_padding = True
        Console(markup=False, highlight=False, width=LOG_WIDTH).print(table)

    def show(self, event: Event) -> None:
        match event:
            case Planned(lines):
                self.show_facts(lines)
            case Warned(text):
                self.warn(text)
            case Progressed(doing, fraction):
                self._show_progress(doing, fraction)
            case FrameFinished(record):
                self._show_frame(record)
            case FrameFailed(frame, reason):
                self.say(f"Frame {frame} failed: {reason}.", "bad")

    def _show_progress(self, doing: str, fraction: float) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first, self._shown_at = (now, fraction), now
            self._bar.start()
        if now - self._shown_at < (BAR_SECONDS if self._console.is_terminal else LOG_SECONDS):
            return
        self._shown_at, (began, first_fraction) = now, self._first
        times = {"n": fraction, "total": 1, "elapsed": now - began, "initial": first_fraction}
        eta = tqdm.format_meter(**times, bar_format="{elapsed} so far, ETA {remaining}")  # type: ignore[arg-type]
        if self._console.is_terminal:
            self._bar.update(self._task, description=plain(doing), completed=fraction, eta=eta)
        else:
            self.say(f"{doing}: {fraction:.0%} of the job, {eta}")

    def _show_frame(self, record: FrameRecord) -> None:
        for warning in record.warnings:
            if warning not in self._shown_warnings:  # the report lists it for every frame
                self._shown_warnings.add(warning)
                add_warning(f"Frame {record.frame}: {warning}")
                self.say(f"Warning, frame {record.frame}: {warning}", "warn")
        for remark in record.extra_work:
            self.say(f"Frame {record.frame}: {remark}.")
        made = f"{record.splats:,} splats" if record.ply else f"{record.cameras} views, {record.points:,} points"
        self.say(f"Frame {record.frame} finished: {made}, {record.prepare_seconds + record.train_seconds:.0f} s")

    def show_report(self, report: Report, folder: Path) -> None:
        self._stop_bar()
        if not report.frames:
            return
        table = _table(("Frame", "Training", "Splats", "Size", "PSNR", "SSIM", "Flicker", "Births"), [], 0)
        for row in report.frames:
            name = f"key {row.frame}" if row.is_key and row.track_bytes else str(row.frame)
            size, births = size_text(row.ply.bytes if row.ply else 0), f"{row.births:,}" if row.parent else "-"
            table.add_row(name, f"{row.train_seconds:.1f} s", f"{row.splats:,}", size, *_quality_cells(row), births)
        totals = report.totals
        costs = tqdm.format_interval(totals.train_seconds), f"{totals.mean_splats:,}", size_text(totals.ply_bytes)
        table.add_row("Total", *costs, *_quality_cells(totals), f"{totals.births:,}", style="bold")
        self._console.print(table)
        advice = (
            f" ({', '.join(report.held_out)})" if report.held_out else "; add --holdout 4 to score on held-out cameras"
        )
        self.say(f"PSNR, SSIM and flicker are on {report.scored_on}{advice}.")
        if totals.quarter_size_psnr is not None:
            self.say(f"Rendered at a quarter of the size, the PSNR is {totals.quarter_size_psnr:.2f}.")
        plys = "The PLY files are" if report.settings["ply"] else "PLY files would be"
        self.say(f"{plys} {size_text(totals.ply_bytes)}; {report.take}.vgs is {size_text(totals.vgs_bytes or 0)}.")
        self._show_cameras(report)
        if report.verdict:
            self.show_verdict(report.verdict)
        self.say(f"The results and report.json are in {folder}")
        if (page := RunFolder(folder, report.take).page_path).is_file():
            self.say(f"For images and plots, open {page}")
        if (page := RunFolder(folder, report.take).player_path).is_file():
            self.say(f"To play the take, open {page}")

    def show_verdict(self, verdict: Verdict, title: str = "Verdict") -> None:
        self.say(f"{title}: {verdict.headline}.", verdict.tone)
        for reason in verdict.reasons[:REASONS_NAMED]:
            self.say(f"  {reason}")
        if len(verdict.reasons) > REASONS_NAMED:
            self.say(f"  The report has {len(verdict.reasons) - REASONS_NAMED} more.")

    def _show_cameras(self, report: Report) -> None:
        remarks = [f"Check camera {name}: {each.remark}" for name, each in report.cameras.items() if each.remark]
        for remark in remarks[:CAMERAS_NAMED]:
            self.say(remark, "warn")
        if len(remarks) > CAMERAS_NAMED:
            self.say(f"report.html names {len(remarks) - CAMERAS_NAMED} more cameras to check.", "warn")

    def show_comparison(self, reports: Mapping[str, Report]) -> None:
        table = _table(("Run", "Frames", "Training", ".vgs", "PSNR", "SSIM", "Flicker"), [])
        for column in table.columns[1:]:  # a long label folds before a number does
            column.no_wrap = True
        for label, report in reports.items():
            totals = report.totals
            costs = tqdm.format_interval(totals.train_seconds), size_text(totals.vgs_bytes) if totals.vgs_bytes else "-"
            table.add_row(plain(label), str(totals.frames), *costs, *_quality_cells(totals))
        self._console.print(table)
