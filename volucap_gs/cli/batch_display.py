"""A batch in the terminal: its plan, its progress and its results."""

import time
from datetime import timedelta
from pathlib import Path

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.summary import BatchSummary, TakeRow, TakeState
from volucap_gs.cli.display import Display, number_text
from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import size_text
from volucap_gs.report.page import duration_text

LOG_SECONDS, EARLIER_NAMED = 300, 3


def _size(size: int | None) -> str:
    return size_text(size) if size else "-"


def _time(seconds: float | None) -> str:
    return duration_text(seconds) if seconds else "-"


def _frames(take: TakeRow) -> str:
    return f"{take.finished}/{take.frames}" if take.frames else "-"


def _last_parts(path: str | None) -> str:
    return str(Path(*Path(path).parts[-2:])) if path else "-"


def _progress_text(summary: BatchSummary) -> str:
    finished, frames = sum(take.finished for take in summary.takes), sum(take.frames for take in summary.takes)
    progress = f"{summary.headline}; {finished} of {frames} frames."
    if not summary.seconds_left:
        return progress
    end = (summary.updated + timedelta(seconds=summary.seconds_left)).astimezone()
    late = f", after the stop at {summary.until.astimezone():%H:%M}" if summary.until and end > summary.until else ""
    return f"{progress} About {duration_text(summary.seconds_left)} left: ETA {end:%a %H:%M}{late}."


class BatchDisplay(Display):
    def __init__(self) -> None:
        super().__init__()
        self._spinner, self._logged_at = self._console.status(""), time.monotonic()

    def _stop_bar(self) -> None:
        self._spinner.stop()

    def _show_workers(self, summary: BatchSummary) -> None:
        for worker in summary.workers:
            doing = f": {worker.doing}" if worker.doing else ""
            found = f"not used. {worker.fault}" if worker.fault else f"{worker.device or 'starting'}{doing}"
            self.say(f"Worker {worker.name}, {found}", "bad" if worker.fault else None)

    def _show_problems(self, summary: BatchSummary) -> None:
        for take in summary.takes:
            if take.cameras_left_out:
                self.say(f"{take.take}, cameras left out: {listed(take.cameras_left_out)}.", "warn")
            if take.reason:
                tone = "bad" if take.state is TakeState.FAILED else "warn"
                self.say(f"{take.take}, {take.state}: {take.reason}", tone)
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
        self.show_table(("Take", "State", "Calibration", "Clean plate", "Frames", "Time", "Disk"), rows, 4)
        self._show_workers(summary)
        if sources := {take.estimate_from for take in summary.takes if take.seconds_left and take.estimate_from}:
            self.say(f"Times are estimates for one worker, from: {'; '.join(sorted(sources))}.")
        self.say(f"Disk: about {size_text(summary.bytes_needed)} needed, {size_text(summary.bytes_free)} free.")
        self._show_problems(summary)
        self.say(_progress_text(summary))

    def progressed(self, summary: BatchSummary) -> None:
        if self._console.is_terminal:
            self._spinner.update(_progress_text(summary))
            self._spinner.start()
        elif time.monotonic() - self._logged_at > LOG_SECONDS:
            self._logged_at = time.monotonic()
            self.say(_progress_text(summary))

    def show_dry_run_end(self, summary: BatchSummary) -> None:
        if summary.reason:
            self.say(summary.reason, "bad")
        self.say("This was a dry run: nothing was trained.")

    def show_results(self, summary: BatchSummary, batch_dir: BatchDir) -> None:
        self._stop_bar()
        rows = [
            (
                *(take.take, take.state, _frames(take), _time(take.train_seconds), _size(take.ply_bytes)),
                *(_size(take.vgs_bytes), number_text(take.psnr, 2), number_text(take.flicker, 2)),
            )
            for take in summary.takes
        ]
        self.show_table(("Take", "State", "Frames", "Training", "PLY", ".vgs", "PSNR", "Flicker"), rows, 2)
        if scored_on := sorted({take.scored_on for take in summary.takes if take.scored_on}):
            self.say(f"PSNR and flicker are on {' or '.join(scored_on)}.")
        if summary.is_running:
            self._show_workers(summary)
        for take in summary.takes:
            if take.verdict:
                self.show_verdict(take.verdict, take.take)
            if take.retries:
                self.say(f"{take.take}: {len(take.retries)} of its jobs failed; see its log.", "warn")
        self._show_problems(summary)
        took = duration_text((summary.updated - summary.started).total_seconds())
        self.say(f"{_progress_text(summary)} It {'has run' if summary.is_running else 'ran'} for {took}.")
        for each in summary.earlier[:EARLIER_NAMED]:
            self.say(
                f"Earlier, {each.started:%a %d %b %H:%M}: {each.headline} ({listed(each.takes)}); see {each.page}."
            )
        self.say(f"The summary is {batch_dir.page_path}, with a CSV, a JSON and the logs beside it.")
