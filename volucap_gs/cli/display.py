"""Shows a job's events: a live bar on a terminal, and plain lines in a log."""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table
from tqdm import tqdm

from volucap_gs.core.parsing import size_text
from volucap_gs.runs.events import Event, FrameFailed, FrameFinished, Planned, Progressed, Warned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.report import Report

BAR_SECONDS, LOG_SECONDS = 0.2, 15
CAMERAS_NAMED = 5


def plain(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text)


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


class Display:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[eta]}"),
        )
        self._bar = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._task = self._bar.add_task("", total=1, eta="")
        self._first: tuple[float, float] | None = None  # the time and share at which progress was first seen
        self._shown_at = 0.0
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stop_bar()
        if kind is KeyboardInterrupt:
            self.say("Stopped. Finished frames are kept: run the same command to resume.")

    def _stop_bar(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def start_job(self, title: str) -> None:
        """For a command that runs several, each with its own bar and warnings."""
        self._stop_bar()
        self._first, self._said = None, set()
        self.say(title, "bold")

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(plain(text), style=style, soft_wrap=True)

    def show(self, event: Event) -> None:
        match event:
            case Planned(lines):
                for heading, text in lines.items():
                    self.say(f"{heading:<11}{text}")
            case Warned(text):
                self.say(f"Warning: {text}", "yellow")
            case Progressed(doing, share):
                self._show_progress(doing, share)
            case FrameFinished(record):
                self._show_frame(record)
            case FrameFailed(frame, reason):
                self.say(f"Frame {frame} failed: {reason}.", "red")

    def _show_progress(self, doing: str, share: float) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first, self._shown_at = (now, share), now
            self._bar.start()
        if now - self._shown_at < (BAR_SECONDS if self._console.is_terminal else LOG_SECONDS):
            return
        self._shown_at, (began, first_share) = now, self._first
        times = {"n": share, "total": 1, "elapsed": now - began, "initial": first_share}
        eta = tqdm.format_meter(**times, bar_format="{elapsed} so far, ETA {remaining}")  # type: ignore[arg-type]
        if self._console.is_terminal:
            self._bar.update(self._task, description=plain(doing), completed=share, eta=eta)
        else:
            self.say(f"{doing}: {share:.0%} of the job, {eta}")

    def _show_frame(self, record: FrameRecord) -> None:
        for warning in record.warnings:
            if warning not in self._said:  # the report lists it for every frame
                self._said.add(warning)
                self.say(f"Warning, frame {record.frame}: {warning}", "yellow")
        for remark in record.extra_work:
            self.say(f"Frame {record.frame}: {remark}.")
        made = f"{record.splats:,} splats" if record.ply else f"{record.cameras} views, {record.points:,} points"
        self.say(f"Frame {record.frame} finished: {made}, {record.prepare_seconds + record.train_seconds:.0f} s")

    def show_report(self, report: Report, folder: Path) -> None:
        self._stop_bar()
        if not report.frames:
            return
        table = Table(box=box.SIMPLE_HEAD)
        for heading in ("Frame", "Training", "Splats", "Size", "PSNR", "SSIM", "Flicker", "Births"):
            table.add_column(heading, justify="right")
        for row in report.frames:
            size = size_text(row.ply.bytes if row.ply else 0)
            quality = _figure(row.psnr, 2), _figure(row.ssim, 3), _figure(row.flicker, 2)
            name = f"key {row.frame}" if row.is_key and row.track_bytes else str(row.frame)
            births = f"{row.births:,}" if row.parent else "-"
            table.add_row(name, f"{row.train_seconds:.1f} s", f"{row.splats:,}", size, *quality, births)
        totals = report.totals
        quality = _figure(totals.psnr, 2), _figure(totals.ssim, 3), _figure(totals.flicker, 2)
        duration = tqdm.format_interval(totals.train_seconds)
        sizes = f"{totals.mean_splats:,}", size_text(totals.ply_bytes)
        table.add_row("Total", duration, *sizes, *quality, f"{totals.births:,}", style="bold")
        self._console.print(table)
        advice = f" ({', '.join(report.held_out)})" if report.held_out else "; --holdout 4 gives an honest score"
        self.say(f"PSNR, SSIM and flicker are on {report.scored_on}{advice}.")
        if totals.quarter_size_psnr is not None:
            self.say(f"Drawn at a quarter of the size, the PSNR is {totals.quarter_size_psnr:.2f}.")
        plys = "The PLY files are" if report.settings["ply"] else "PLY files would be"
        self.say(f"{plys} {size_text(totals.ply_bytes)}; {report.take}.vgs is {size_text(totals.vgs_bytes or 0)}.")
        self._show_cameras(report)
        self.say(f"The results and report.json are in {folder}")
        if (page := RunFolder(folder, report.take).page_path).is_file():
            self.say(f"For images and plots, open {page}")

    def _show_cameras(self, report: Report) -> None:
        remarks = [f"Check camera {name}: {each.remark}" for name, each in report.cameras.items() if each.remark]
        for remark in remarks[:CAMERAS_NAMED]:
            self.say(remark, "yellow")
        if len(remarks) > CAMERAS_NAMED:
            self.say(f"report.html names {len(remarks) - CAMERAS_NAMED} more cameras to check.", "yellow")

    def show_comparison(self, reports: Mapping[str, Report]) -> None:
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column("Run", overflow="fold")
        for heading in ("Frames", "Training", ".vgs", "PSNR", "SSIM", "Flicker"):
            table.add_column(heading, justify="right", no_wrap=True)
        for label, report in reports.items():
            totals = report.totals
            cost = tqdm.format_interval(totals.train_seconds), size_text(totals.vgs_bytes) if totals.vgs_bytes else "-"
            quality = _figure(totals.psnr, 2), _figure(totals.ssim, 3), _figure(totals.flicker, 2)
            table.add_row(plain(label), str(totals.frames), *cost, *quality)
        self._console.print(table)
