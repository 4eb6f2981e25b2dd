"""A bench's results as a table for people, a CSV and a page with plots."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from markupsafe import Markup

from volucap_gs.bench.measure import Measurement
from volucap_gs.bench.plan import Combination
from volucap_gs.config.settings import Settings
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import count_text, frames_text, resolution_text, size_text
from volucap_gs.report.page import duration_text, figure_text, render_page, write_page
from volucap_gs.report.plots import bar_plot, line_plot

CSV, PAGE = "bench.csv", "bench.html"
VERSION = 1
_NONE = figure_text(None)


@dataclass(frozen=True)
class BenchRow:
    combination: Combination
    measurement: Measurement | None
    failure: str | None
    same_as: Combination | None  # an earlier row that shares this run

    @classmethod
    def for_all(cls, combinations: Sequence[Combination], outcomes: Mapping[Settings, Measurement | str]) -> list[Self]:
        rows, firsts = [], dict[Settings, Combination]()
        for each in combinations:
            if outcome := outcomes.get(each.trained):
                measurement, failure = (None, outcome) if isinstance(outcome, str) else (outcome, None)
                rows.append(cls(each, measurement, failure, firsts.get(each.trained)))
                firsts.setdefault(each.trained, each)
        return rows

    @property
    def note(self) -> str:
        if self.failure:
            return f"Failed: {self.failure}"
        return f"As {self.same_as.label}" if self.same_as else ""


@dataclass
class BenchResults:
    folder: Path
    take: str
    device: str
    settings: Settings
    frames: list[int]
    take_frames: int
    held_out: list[str]
    scored_res: int
    rows: list[BenchRow] = field(default_factory=list)

    def table(self) -> dict[str, list[str]]:
        """By heading. Empty columns are left out."""

        def column(value: Callable[[Measurement], Any], text: Callable[[Any], str]) -> list[str]:
            values = (row.measurement and value(row.measurement) for row in self.rows)
            return [_NONE if each is None else text(each) for each in values]

        columns = {
            "Res": [_res_text(row.combination) for row in self.rows],
            "Max splats": [count_text(row.combination.max_splats) for row in self.rows],
            "Splats": column(lambda run: run.splats, figure_text),
            "First frame": column(lambda run: run.first_seconds, duration_text),
            "Later frames": column(lambda run: run.later_seconds, duration_text),
            "Estimated take": column(lambda run: run.take_seconds(self.take_frames), duration_text),
            "PLY": column(lambda run: run.ply_bytes, size_text),
            ".vgs": column(lambda run: run.vgs_bytes, size_text),
            "GPU memory": column(lambda run: run.peak_device_bytes, size_text),
            "PSNR": column(lambda run: run.psnr, "{:.2f}".format),
            "SSIM": column(lambda run: run.ssim, "{:.3f}".format),
        }
        return {heading: cells for heading, cells in columns.items() if set(cells) != {_NONE}}

    def remarks(self) -> list[str]:
        combinations = [row.combination for row in self.rows]
        remarks = [
            f"Splats and sizes are per frame. The whole take, {self.take_frames} frames, is estimated from the times.",
            f"Quality is on held-out cameras ({', '.join(self.held_out)}), at {self.scored_res} px in every row.",
        ]
        if any(each.trained.res < each.res for each in combinations):
            remarks.append(f"The images are {self.scored_res} px on their long side, and are never enlarged.")
        if len({each.max_splats for each in combinations}) > 1 and not all(each.is_limited for each in combinations):
            remarks.append("Limits above the automatic count give the same run; --fill-budget trains each exact count.")
        return remarks


def _res_text(combination: Combination) -> str:
    asked, trained = resolution_text(combination.res), combination.trained.res
    return asked if trained == combination.res else f"{asked} ({trained})"


def publish_tables(bench: BenchResults) -> None:
    table = bench.table()
    page = render_page(
        "volucap_gs.report",
        "bench.html",
        title=bench.take,
        bench=bench,
        frames=frames_text(bench.frames),
        headings=list(table),
        lines=zip(zip(*table.values(), strict=True), bench.rows, strict=True),
        plots=_plots(bench),
    )
    write_page(bench.folder / PAGE, page)
    lines = [_csv_line(bench, row) for row in bench.rows]
    with (
        OutputSet.single(bench.folder / CSV).publish() as (path,),
        path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)


def _csv_line(bench: BenchResults, row: BenchRow) -> dict[str, Any]:
    asked, run = row.combination, row.measurement
    names = [each.name for each in fields(Measurement) if each.name != "folder"]
    figures = {name: run and getattr(run, name) for name in names}
    figures["estimated_take_seconds"] = run and run.take_seconds(bench.take_frames)
    return {
        "res": asked.res,
        "trained_res": asked.trained.res,
        "max_splats": asked.max_splats,
        "limits_splats": "yes" if asked.is_limited else "no",
        **{name: value and round(value, 4) for name, value in figures.items()},
        "scored_res": bench.scored_res,
        "device": bench.device,
        "run": run and run.folder.relative_to(bench.folder).as_posix(),
        "note": row.note,
        "version": VERSION,
    }


def _plots(bench: BenchResults) -> list[Markup]:
    """Against each run's actual splat count, since its limit may be far higher."""
    runs = [(row.combination, row.measurement) for row in bench.rows if row.measurement and not row.same_as]
    values: dict[str, Callable[[Measurement], float | None]] = {
        "First frame, seconds": lambda run: run.first_seconds,
        "Later frames, seconds each": lambda run: run.later_seconds,
        "PLY, MB a frame": lambda run: run.ply_bytes / 1e6,
        ".vgs, MB a frame": lambda run: run.vgs_bytes / 1e6,
        "Held-out PSNR, dB": lambda run: run.psnr,
        "Held-out SSIM": lambda run: run.ssim,
    }
    plots = []
    for title, value in values.items():
        lines: dict[str, dict[float, float | None]] = {}
        for combination, run in runs:
            if value(run) is not None:
                lines.setdefault(resolution_text(combination.trained.res), {})[run.splats / 1000] = value(run)
        if any(len(line) > 1 for line in lines.values()):
            plots.append(line_plot(title, lines, "Splats, thousands", from_zero=not title.startswith("Held-out")))
        elif len(lines) > 1:
            bars = {name: max(each or 0 for each in line.values()) for name, line in lines.items()}
            plots.append(bar_plot(title, bars))
    return plots
