"""`calib`: show, export and check a calibration."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli.flags import OPENING, TakeName, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import INPUT, OUTPUT, TakeArguments
from volucap_gs.core.errors import UserError

app = typer.Typer(no_args_is_help=True, help="Show, export or check a calibration.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="A calibration's file or folder, or a take that holds one.")]
ModelFolder = Annotated[Path, option(OUTPUT, "Where the model goes.", "FOLDER")]
Size = Annotated[str | None, option(INPUT, "The images' size, if the file states none.", "WxH")]
Frames = Annotated[str | None, option(INPUT, "Like 7 or 1-12; up to 8 are used. Default: 3.", "RANGE")]
Out = Annotated[Path | None, option(OUTPUT, "For overlays. Default: <out root>/<take>/calibration-check.", "FOLDER")]


@app.command()
@with_json("calib show")
@with_flags("root", "mapping", "up", "metres_per_unit", "floor")
def show(path: File, arguments: TakeArguments) -> None:
    """List a calibration's cameras, and its up, scale and floor."""
    from volucap_gs.calibration.summary import point_text, summarise
    from volucap_gs.cli.display import Display
    from volucap_gs.pipeline.configure import locate_calibration

    summary = summarise(*locate_calibration(path, arguments))
    add_result(**summary.described())
    display, rows = Display(), []
    for camera in summary.rig.cameras:
        lens, position = camera.lens, point_text(camera.centre, 3)[1:-1]
        size = f"{lens.width}x{lens.height}" if lens.has_size else "-"
        rows.append((camera.name, size, f"{lens.fx:.1f}", f"{lens.cx:.1f}, {lens.cy:.1f}", position))
    display.show_table(("Camera", "Size", "Focal", "Principal point", "Position"), rows)
    display.show_facts(summary.lines(), summary.warnings)


@app.command()
@with_json("calib export")
@with_flags("root", "mapping", "text", "overwrite")
def export(path: File, out: ModelFolder, arguments: TakeArguments, size: Size = None) -> None:
    """Write a calibration as a COLMAP model, in its own world and with its lenses."""
    from volucap_gs.calibration.export import export_calibration
    from volucap_gs.cli.display import Display
    from volucap_gs.pipeline.configure import locate_calibration

    with Display() as display:
        path, mapping, _ = locate_calibration(path, arguments)
        count, warnings = export_calibration(path, mapping, out, size, bool(arguments.text), arguments.overwrite)
        display.warn(*warnings)
        add_result(folder=out, cameras=count)
        display.say(f"A COLMAP model of {count} camera{'s' * (count > 1)} is in {out}")


@app.command()
@with_json("calib check")
@with_flags(*OPENING, "device", "out_root")
def check(name: TakeName, frames: Frames = None, out: Out = None, *, arguments: TakeArguments) -> None:
    """Check a calibration against a take, and name cameras that were bumped or swapped."""
    from volucap_gs.calibration.check import check_take, frames_from_flag, write_check
    from volucap_gs.calibration.check_folder import SHEET_NAME, checked_folder
    from volucap_gs.cli.display import Display
    from volucap_gs.core.listing import listed
    from volucap_gs.pipeline.configure import open_named_take

    opened = open_named_take(name, arguments)
    take = opened.take
    folder = checked_folder(out or arguments.out_root / take.name / "calibration-check", take)
    numbers = frames_from_flag(take, frames)
    with Display() as display:
        display.warn(*take.warnings)
        checked = check_take(take, opened.settings, numbers, arguments.device, display.show)
        lines, findings = write_check(checked, folder, display.show)
    add_result(**findings, folder=folder)
    rows = [
        (camera, "-", "-", each.verdict)
        if each.error is None
        else (camera, f"{each.agreement:.0%}", f"{each.error:.1f} px", each.verdict)
        for camera, each in checked.findings.items()
    ]
    if rows:
        display.show_table(
            ("Camera", "Agreement", "Error", "Once corrected" if checked.convention_error else "Verdict"), rows
        )
    display.show_facts(lines)
    display.say(f"The overlays are in {folder}; start with {SHEET_NAME}.")
    display.warn(*checked.masks.warnings, *checked.notes)
    for problem in checked.problems:
        display.say(problem, "bad")
    if checked.faults and not checked.refusal:
        names = listed(name for fault in checked.faults for name in fault.cameras)
        raise UserError(f"The calibration fits {take.name} apart from {names}, which take and batch will leave out.")
    if checked.problems:
        raise UserError(f"The calibration does not fit {take.name}: fix what is named above, then check again.")
    display.say("The calibration fits the footage.", "good")
