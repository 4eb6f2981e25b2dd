"""What each `calib` command does with its parsed flags."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from volucap_gs.calibration.export import export_calibration
from volucap_gs.calibration.summary import point_text, summarise
from volucap_gs.cli.display import Display, plain
from volucap_gs.config.settings import Settings, resolve
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.runs.events import Planned, Warned
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageHints

Flags = Mapping[str, Any]


def _settings(flags: Flags, studio: Flags | None = None) -> Settings:
    return resolve(flags.get("profile"), {name: flags.get(name) for name in Settings.model_fields}, studio)[0]


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:  # folded, since a number or a name that is cut short misleads
        table.add_column(heading, justify="right" if table.columns else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def _camera_row(camera: Camera) -> list[str]:
    lens = camera.lens
    size = f"{lens.width}x{lens.height}" if lens.has_size else "-"
    return [camera.name, size, f"{lens.fx:.1f}", f"{lens.cx:.1f}, {lens.cy:.1f}", point_text(camera.centre, 3)[1:-1]]


def show(path: Path, flags: Flags) -> None:
    settings = _settings(flags)
    summary = summarise(path, flags["mapping"], StageHints(settings.up, settings.metres_per_unit, settings.floor))
    if flags["as_json"]:
        print(json.dumps(summary.described(), indent=1))
        return
    _print_table(("Camera", "Size", "Focal", "Principal point", "Position"), map(_camera_row, summary.rig.cameras))
    with Display() as display:
        display.show(Planned(summary.lines()))
        for warning in summary.warnings:
            display.show(Warned(warning))


def export(path: Path, out: Path, flags: Flags) -> None:
    count, warnings = export_calibration(
        path, flags["mapping"], out, flags["size"], bool(flags["text"]), flags["overwrite"]
    )
    with Display() as display:
        for warning in warnings:
            display.show(Warned(warning))
        display.say(f"A COLMAP model of {count} camera{'s' * (count > 1)} is in {out}")


def check(name: str, root: Path | None, flags: Flags) -> None:
    # These load the image and mask libraries, which `show` and `export` can do without.
    from volucap_gs.calibration.check import check_take, publish, typed_frames
    from volucap_gs.calibration.check_folder import SHEET_NAME, checked_folder
    from volucap_gs.config.studio import read_studio
    from volucap_gs.pipeline.requests import opened_take

    take = opened_take(name, root, flags)
    settings = _settings(flags, read_studio(take.folder, root).settings)
    out = Path(flags["out"] or Path(flags["out_root"], take.name, "calibration-check"))
    folder, frames = checked_folder(out, take), typed_frames(take, flags["frames"])
    with Display() as display:
        for warning in take.warnings:
            display.show(Warned(warning))
        checked = check_take(take, settings, frames, flags["device"], display.show)
        lines = publish(checked, folder, display.show)
    rows = [
        (camera, "-", "-", each.verdict)
        if each.error is None
        else (camera, f"{each.agreement:.0%}", f"{each.error:.1f} px", each.verdict)
        for camera, each in checked.findings.items()
    ]
    if rows:
        _print_table(("Camera", "Agreement", "Error", "With the slip undone" if checked.slip else "Verdict"), rows)
    display.show(Planned(lines))
    display.say(f"The overlays are in {folder}; start with {SHEET_NAME}.")
    for warning in (*checked.masks.warnings, *checked.notes):
        display.show(Warned(warning))
    for problem in checked.problems:
        display.say(problem, "red")
    if checked.faults and not checked.refusal:
        names = listed(name for fault in checked.faults for name in fault.cameras)
        raise UserError(f"The calibration fits {take.name} apart from {names}, which take and batch will leave out.")
    if checked.problems:
        raise UserError(f"The calibration does not fit {take.name}: fix what is named above, then check again.")
    display.say("The calibration fits the footage.", "green")
