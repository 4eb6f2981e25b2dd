"""`export`: a sequence in the form that another tool opens."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs import api
from volucap_gs.cli import flags
from volucap_gs.cli.edit_flags import EditArguments
from volucap_gs.cli.flags import option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import INPUT, OUTPUT
from volucap_gs.core.choices import Axes, Format, Importer
from volucap_gs.core.errors import UserError

app = typer.Typer()

Source = Annotated[
    Path,
    typer.Argument(metavar="SEQUENCE", help="A run's folder, a .vgs, .4dgs or .avatar, a PLY or a folder of PLYs."),
]
FromAxes = Annotated[Axes | None, option(INPUT, "The axes of PLYs that are not in a run. Default: y-down.")]
Out = Annotated[Path, option(OUTPUT, "A file for vgs, usd, gltf, one page or one frame; otherwise a folder.")]
ChosenFormat = Annotated[Format | None, option(OUTPUT, "Default: what --for needs, or the ending of --out.")]
ChosenImporter = Annotated[
    Importer | None, option(OUTPUT, "Set format, axes and units for this importer.", name="--for")
]
ChosenAxes = Annotated[Axes | None, option(OUTPUT, "Default: y-down, upright in SuperSplat; y-up for usd.")]


@app.command()
@with_json("export")
@with_flags()
def export(
    context: typer.Context,
    source: Source,
    out: Out,
    format: ChosenFormat = None,
    importer: ChosenImporter = None,
    from_axes: FromAxes = None,
    fps: flags.Fps = None,
    axes: ChosenAxes = None,
    scale: Annotated[float | None, option(OUTPUT, "Multiplies lengths: 100 turns metres into centimetres.")] = None,
    sh_degree: Annotated[int | None, option(OUTPUT, "View-dependent colour, 0 to 3. Default: the sequence's.")] = None,
    pad_sh: flags.PadSh = None,
    quality: flags.Quality = None,
    target_mb: Annotated[
        float | None, option(OUTPUT, "A size for the splats or the page; drops the least useful.")
    ] = None,
    total_mb: Annotated[float | None, option(OUTPUT, "Likewise for all the files, with sound and proxy.")] = None,
    proxy: Annotated[bool, option(OUTPUT, "Add a mesh for shadows: as a .glb, and in a USD.", name="--proxy")] = False,
    proxy_triangles: Annotated[str | None, option(OUTPUT, "The most in a frame. Default: 10k.", "COUNT")] = None,
    overwrite: Annotated[bool, option(OUTPUT, "Replace an earlier export.", name="--overwrite")] = False,
    *,
    edits: EditArguments,
) -> None:
    """Write a sequence as a web page that plays, as one small .vgs, or as PLY, SPZ or USD for another tool."""
    from volucap_gs.cli.display import Display
    from volucap_gs.export.options import ExportOptions

    options = {name: context.params[name] for name in ExportOptions.model_fields}
    with Display(can_resume=False) as display:
        add_result(
            **vars(api.export_sequence(source, from_axes=from_axes, listener=display.show, **options, **vars(edits)))
        )


def describe_sequence(path: Path) -> None:
    """Prints what `inspect` says of a `.vgs`, a PLY, a folder of PLYs or a run. A damaged group is an error."""
    from volucap_gs.cli.display import Display
    from volucap_gs.sequences.summary import summarise

    with Display(can_resume=False) as display:
        lines, faults, fields = summarise(path)
        add_result(kind="sequence", **fields, lines=lines)
        display.show_facts(lines, faults[1:])
    if faults:
        raise UserError(faults[0])
