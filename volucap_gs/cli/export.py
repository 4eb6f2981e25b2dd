"""`export`: a sequence in the form that another tool opens."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli import flags
from volucap_gs.cli.flags import option
from volucap_gs.config.arguments import INPUT, OUTPUT
from volucap_gs.core.choices import Axes, Format, Importer
from volucap_gs.core.errors import UserError

app = typer.Typer()

_BOX = "X0,Y0,Z0,X1,Y1,Z1"


Source = Annotated[
    Path, typer.Argument(metavar="SEQUENCE", help="A run's folder, a .vgs, a .4dgs, a PLY or a folder of PLYs.")
]
FromAxes = Annotated[Axes | None, option(INPUT, "The axes of PLYs that are not in a run. Default: y-down.")]
Crop = Annotated[list[str] | None, option(INPUT, "Keep only this box: metres, Y up. May be repeated.", _BOX)]
Remove = Annotated[list[str] | None, option(INPUT, "Cut this box out. May be repeated.", _BOX)]


@app.command()
def export(
    source: Source,
    out: Annotated[Path, option(OUTPUT, "A file for vgs, usd, one page or one frame; otherwise a folder.")],
    format: Annotated[Format | None, option(OUTPUT, "Default: what --for needs, or the ending of --out.")] = None,
    importer: Annotated[
        Importer | None, option(OUTPUT, "Set format, axes and units for this importer.", name="--for")
    ] = None,
    frames: flags.Frames = None,
    crop: Crop = None,
    remove: Remove = None,
    from_axes: FromAxes = None,
    fps: flags.Fps = None,
    axes: Annotated[Axes | None, option(OUTPUT, "Default: y-down, upright in SuperSplat; y-up for usd.")] = None,
    scale: Annotated[float | None, option(OUTPUT, "Multiplies lengths: 100 turns metres into centimetres.")] = None,
    sh_degree: Annotated[int | None, option(OUTPUT, "View-dependent colour, 0 to 3. Default: the sequence's.")] = None,
    pad_sh: flags.PadSh = None,
    quality: flags.Quality = None,
    target_mb: Annotated[float | None, option(OUTPUT, "A size for vgs or web; drops the least useful splats.")] = None,
    overwrite: Annotated[bool, option(OUTPUT, "Replace an earlier export.", name="--overwrite")] = False,
) -> None:
    """Write a sequence as a web page that plays, as one small .vgs, or as PLY, SPZ or USD for another tool."""
    from volucap_gs.cli.display import Display
    from volucap_gs.export.exporter import export_sequence
    from volucap_gs.export.options import ExportOptions
    from volucap_gs.sequences.opening import open_sequence

    options = ExportOptions(
        out=out,
        format=format,
        importer=importer,
        frames=frames,
        axes=axes,
        scale=scale,
        crop=crop or (),
        remove=remove or (),
        sh_degree=sh_degree,
        pad_sh=pad_sh,
        quality=quality,
        target_mb=target_mb,
        overwrite=overwrite,
        fps=fps,
    )
    with Display(can_resume=False) as display:
        export_sequence(open_sequence(source, from_axes), source, options, display.show)


def describe_sequence(path: Path) -> None:
    """Prints what `inspect` says of a `.vgs`, a PLY, a folder of PLYs or a run. A damaged group is an error."""
    from volucap_gs.cli.display import Display
    from volucap_gs.sequences.summary import summarise

    with Display(can_resume=False) as display:
        lines, faults = summarise(path)
        display.show_facts(lines, faults[1:])
    if faults:
        raise UserError(faults[0])
