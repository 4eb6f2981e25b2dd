"""`calib`: show, export and check a calibration. Each imports its stage when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli import flags

app = typer.Typer(no_args_is_help=True, help="Show, export or check a calibration.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="A calibration's file or folder, or a take that holds one.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print every number, for a script.", rich_help_panel=flags.OUTPUT)]
ModelFolder = Annotated[
    Path, typer.Option(help="Where the model goes.", metavar="FOLDER", rich_help_panel=flags.OUTPUT)
]
Size = Annotated[
    str | None,
    typer.Option(help="The images' size, if the file states none.", metavar="WxH", rich_help_panel=flags.INPUT),
]
CheckedFrames = Annotated[
    str | None,
    typer.Option(help="Like 7 or 1-12; up to 8 are used. Default: 3.", metavar="RANGE", rich_help_panel=flags.INPUT),
]
CheckFolder = Annotated[
    Path | None,
    typer.Option(
        help="For the overlays. Default: <out root>/<take>/calibration-check.",
        metavar="FOLDER",
        rich_help_panel=flags.OUTPUT,
    ),
]


@app.command()
def show(
    context: typer.Context,
    path: File,
    mapping: flags.Mapping = None,
    up: flags.Up = None,
    metres_per_unit: flags.MetresPerUnit = None,
    floor: flags.Floor = None,
    as_json: AsJson = False,
) -> None:
    """List a calibration's cameras, and its up, scale and floor."""
    from volucap_gs.cli import calib_actions

    calib_actions.show(path, context.params)


@app.command()
def export(
    context: typer.Context,
    path: File,
    out: ModelFolder,
    mapping: flags.Mapping = None,
    size: Size = None,
    text: flags.Text = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Write a calibration as a COLMAP model, in its own world and with its lenses."""
    from volucap_gs.cli import calib_actions

    calib_actions.export(path, out, context.params)


@app.command()
@flags.reads_views
@flags.finds_take
def check(
    context: typer.Context,
    name: flags.TakeName,
    root: flags.Root = None,
    frames: CheckedFrames = None,
    device: flags.Device = "auto",
    out: CheckFolder = None,
    out_root: flags.OutRoot = flags.DEFAULT_OUT_ROOT,
) -> None:
    """Prove a calibration against a take, and name cameras that were bumped or swapped."""
    from volucap_gs.cli import calib_actions

    calib_actions.check(name, root, context.params)
