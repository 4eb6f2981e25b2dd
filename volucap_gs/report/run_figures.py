"""The figures and plots of one run or of several."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup

from volucap_gs.report.page import duration_text
from volucap_gs.report.plots import bar_plot, line_plot
from volucap_gs.runs.records import FrameRecord
from volucap_gs.runs.report import Report

# Each plot's title, its value in a frame, and whether its axis starts at zero.
_FRAME_PLOTS: list[tuple[str, Callable[[FrameRecord], float | None], bool]] = [
    ("Training time, seconds", lambda record: record.train_seconds, True),
    ("Size as a PLY, MB", lambda record: record.ply.bytes / 1e6 if record.ply else None, True),
    ("Quality: PSNR, dB (higher is better)", lambda record: record.psnr, False),
    ("Quality: PSNR at quarter size, dB", lambda record: record.quarter_size_psnr, False),
    ("Quality: SSIM (1 is perfect)", lambda record: record.ssim, False),
    ("Flicker, 8-bit levels (lower is better)", lambda record: record.flicker, True),
]


def stage_seconds(report: Report) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float, {"Reading, masking and undistorting": report.totals.prepare_seconds})
    for record in report.frames:
        seconds["Tracking" if record.parent else "Training from scratch"] += record.train_seconds
    return seconds


def seconds_per_frame(reports: Mapping[str, Report]) -> dict[str, float]:
    return {name: each.totals.train_seconds / max(each.totals.frames, 1) for name, each in reports.items()}


def time_plot(title: str, seconds: Mapping[str, float]) -> Markup:
    return bar_plot(title, seconds, [duration_text(each) for each in seconds.values()])


def frame_plots(reports: Mapping[str, Report]) -> list[Markup]:
    """One line a run. A single tracked run has its key frames marked."""
    first, *others = reports.values()
    is_tracked = not others and any(record.parent for record in first.frames)
    plots = []
    for title, measure, from_zero in _FRAME_PLOTS:
        lines = {name: {record.frame: measure(record) for record in each.frames} for name, each in reports.items()}
        if any(len(line) > 1 and set(line.values()) != {None} for line in lines.values()):
            plots.append(line_plot(title, lines, from_zero=from_zero, marks=first.totals.key_frames * is_tracked))
    return plots


def frames_by_warning(report: Report) -> dict[str, list[int]]:
    frames = defaultdict(list)
    for record in report.frames:
        for warning in record.warnings:
            frames[warning].append(record.frame)
    return frames


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(value) or None
    if value is None or isinstance(value, bool):
        return {None: "not set", True: "yes", False: "no"}[value]
    return str(value)


def differing_settings(reports: Mapping[str, Report]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for report in reports.values() for name in report.settings)
    rows = {name: [setting_text(report.settings.get(name)) for report in reports.values()] for name in names}
    return {name: values for name, values in rows.items() if len(set(values)) > 1}


def warning_count(report: Report) -> int:
    cameras = sum(camera.remark is not None for camera in report.cameras.values())
    return len(report.failures) + len(report.warnings) + cameras + len(frames_by_warning(report))
