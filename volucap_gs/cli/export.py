"""`export`: a sequence in the form that another tool opens."""

from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs.cli import flags
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.export_choices import Format, Importer

app = typer.Typer()

_BOX = "X0,Y0,Z0,X1,Y1,Z1"


def _flag(text: str, *names: str, panel: str = flags.OUTPUT, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, case_sensitive=False, **more)


Source = Annotated[
    Path, typer.Argument(metavar="SEQUENCE", help="A run's folder, a .vgs, a .4dgs, a PLY or a folder of PLYs.")
]
FromAxes = Annotated[Axes | None, _flag("The axes of PLYs that are not in a run. Default: y-down.", panel=flags.INPUT)]
Crop = Annotated[
    list[str] | None, _flag("Keep only this box: metres, Y up. May be repeated.", panel=flags.INPUT, metavar=_BOX)
]
Remove = Annotated[list[str] | None, _flag("Cut this box out. May be repeated.", panel=flags.INPUT, metavar=_BOX)]
Out = Annotated[Path, _flag("A file for vgs, usd or one frame; otherwise a folder.")]
FileFormat = Annotated[Format | None, _flag("Default: what --for needs, or the ending of --out.")]
For = Annotated[Importer | None, _flag("Set format, axes and units for this importer.", "--for")]
ToAxes = Annotated[Axes | None, _flag("Default: y-down, upright in SuperSplat; y-up for usd.")]
Scale = Annotated[float | None, _flag("Multiplies lengths: 100 turns metres into centimetres.")]
ShDegree = Annotated[int | None, _flag("View-dependent colour, 0 to 3. Default: the sequence's.")]
TargetMb = Annotated[float | None, _flag("The size of the .vgs, in MB; drops the splats that matter least.")]
Overwrite = Annotated[bool, _flag("Replace an earlier export.", "--overwrite")]


@app.command()
def export(
    source: Source,
    out: Out,
    format: FileFormat = None,
    importer: For = None,
    frames: flags.Frames = None,
    crop: Crop = None,
    remove: Remove = None,
    from_axes: FromAxes = None,
    fps: flags.Fps = None,
    axes: ToAxes = None,
    scale: Scale = None,
    sh_degree: ShDegree = None,
    pad_sh: flags.PadSh = None,
    quality: flags.Quality = None,
    target_mb: TargetMb = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a sequence as one small .vgs, or as PLY, SPZ or USD for another tool."""
    from volucap_gs.cli.display import Display
    from volucap_gs.export.exporter import export_sequence
    from volucap_gs.export.options import ExportOptions
    from volucap_gs.sequences.opening import open_sequence

    options = ExportOptions(
        out,
        format,
        importer,
        frames,
        axes,
        scale,
        crop or (),
        remove or (),
        sh_degree,
        pad_sh,
        quality,
        target_mb,
        overwrite,
        fps,
    )
    with Display() as display:
        try:
            export_sequence(open_sequence(source, from_axes), source, options, display.show)
        except KeyboardInterrupt:  # the display's own words would promise to resume
            raise typer.Abort from None


def describe_sequence(path: Path) -> None:
    """Prints what `inspect` says of a `.vgs`, a PLY, a folder of PLYs or a run. A damaged group is an error."""
    from volucap_gs.cli.display import Display
    from volucap_gs.runs.events import Planned, Warned
    from volucap_gs.sequences.summary import summarise

    lines, faults = summarise(path)
    with Display() as display:
        display.show(Planned(lines))
        for fault in faults[1:]:
            display.show(Warned(fault))
    if faults:
        raise UserError(faults[0])
