"""A batch in the terminal: its plan, its progress and its results."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Self

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.summary import BatchSummary, State, TakeRow
from volucap_gs.cli.display import make_table, number_text, plain, plain_console
from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import size_text
from volucap_gs.report.page import duration_text

LOG_SECONDS = 300
_STYLES = {"good": "green", "warn": "yellow", "bad": "red"}


def _size(size: int | None) -> str:
    return size_text(size) if size else "-"


def _time(seconds: float | None) -> str:
    return duration_text(seconds) if seconds else "-"


def _frames(take: TakeRow) -> str:
    return f"{take.finished}/{take.frames}" if take.frames else "-"


def _last_parts(path: str | None) -> str:
    return str(Path(*Path(path).parts[-2:])) if path else "-"


def _outlook(summary: BatchSummary) -> str:
    finished, frames = sum(take.finished for take in summary.takes), sum(take.frames for take in summary.takes)
    progress = f"{summary.headline}; {finished} of {frames} frames."
    if not summary.seconds_left:
        return progress
    end = (summary.updated + timedelta(seconds=summary.seconds_left)).astimezone()
    late = f", after the stop at {summary.until.astimezone():%H:%M}" if summary.until and end > summary.until else ""
    return f"{progress} About {duration_text(summary.seconds_left)} left: ETA {end:%a %H:%M}{late}."


class BatchDisplay:
    def __init__(self) -> None:
        self._console = plain_console()
        self._bar = self._console.status("")
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.stop()

    def say(self, text: str, tone: str | None) -> None:
        self._console.print(plain(text), style=_STYLES.get(tone or ""), soft_wrap=True)

    def _show_workers(self, summary: BatchSummary) -> None:
        for worker in summary.workers:
            doing = f": {worker.doing}" if worker.doing else ""
            found = f"not used. {worker.fault}" if worker.fault else f"{worker.device or 'starting'}{doing}"
            self.say(f"Worker {worker.name}, {found}", "bad" if worker.fault else None)

    def _show_troubles(self, summary: BatchSummary) -> None:
        for take in summary.takes:
            if take.cameras_left_out:
                self.say(f"{take.take} goes without {listed(take.cameras_left_out)}.", "warn")
            if take.reason:
                self.say(f"{take.take}, {take.state}: {take.reason}", "bad" if take.state is State.FAILED else "warn")
        if summary.reason:
            self.say(summary.reason, "warn")

    def checked(self, summary: BatchSummary) -> None:
        rows = [
            (
                *(take.take, take.state, _last_parts(take.calibration), _last_parts(take.clean_plate)),
                *(_frames(take), _time(take.seconds_left), _size(take.bytes_needed)),
            )
            for take in summary.takes
        ]
        self._console.print(
            make_table(("Take", "State", "Calibration", "Clean plate", "Frames", "Time", "Disk"), rows, 4)
        )
        self._show_workers(summary)
        if sources := sorted(
            {take.estimate_from for take in summary.takes if take.seconds_left and take.estimate_from}
        ):
            self.say(f"Times are estimates for one worker, from: {'; '.join(sources)}.", None)
        self.say(f"Disk: about {size_text(summary.bytes_needed)} needed, {size_text(summary.bytes_free)} free.", None)
        self._show_troubles(summary)
        self.say(_outlook(summary), None)

    def progressed(self, summary: BatchSummary) -> None:
        if self._console.is_terminal:
            self._bar.update(_outlook(summary))
            self._bar.start()
        elif time.monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = time.monotonic()
            self.say(_outlook(summary), None)

    def show_verdict(self, summary: BatchSummary) -> None:
        if summary.reason:
            self.say(summary.reason, "bad")
        self.say("This was a dry run: nothing was trained.", None)

    def show_results(self, summary: BatchSummary, desk: BatchDir) -> None:
        self._bar.stop()
        rows = [
            (
                *(take.take, take.state, _frames(take), _time(take.train_seconds), _size(take.ply_bytes)),
                *(_size(take.vgs_bytes), number_text(take.psnr, 2), number_text(take.flicker, 2)),
            )
            for take in summary.takes
        ]
        self._console.print(
            make_table(("Take", "State", "Frames", "Training", "PLY", ".vgs", "PSNR", "Flicker"), rows, 2)
        )
        if summary.is_running:
            self._show_workers(summary)
        for take in summary.takes:
            if take.retries:
                self.say(f"{take.take}: {len(take.retries)} of its jobs went wrong; see its log.", "warn")
        self._show_troubles(summary)
        took = duration_text((summary.updated - summary.started).total_seconds())
        self.say(f"{_outlook(summary)} It {'has run' if summary.is_running else 'ran'} for {took}.", None)
        self.say(f"The summary is {desk.page_path}, with a CSV, a JSON and the logs beside it.", None)
