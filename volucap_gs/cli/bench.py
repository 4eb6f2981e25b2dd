"""`bench`."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli import flags
from volucap_gs.cli.flags import DEFAULT_OUT_ROOT, INPUT, OUTPUT, TRAINING

app = typer.Typer()


def _own(panel: str, text: str, metavar: str) -> object:
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar, show_default=False)


@app.command()
@flags.finds_take
@flags.reads_views
@flags.trains
def bench(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[TAKE]", help="A take's folder or name. Default: a generated take.")
    ] = None,
    root: flags.Root = None,
    res: Annotated[str | None, _own(INPUT, "Caps on the long side, like 1k,2k,4k,6k. Default: 4k.", "LIST")] = None,
    max_splats: Annotated[str | None, _own(TRAINING, "Ceilings, like 500k,1000k. Default: 3000k.", "LIST")] = None,
    frames: Annotated[str | None, _own(INPUT, "Like 7 or 40-42. Default: the first three.", "RANGE")] = None,
    holdout: Annotated[int | None, _own(TRAINING, "Cameras kept out to score on. Default: 4.", "COUNT")] = None,
    size: Annotated[
        str | None, _own(INPUT, "The generated take's long side. Default: 4k on a GPU, else 600.", "1k|2k|4k|6k|PIXELS")
    ] = None,
    mode: flags.TakeMode = None,
    calib_check: flags.CalibCheck = True,
    device: flags.Device = "auto",
    out: Annotated[
        Path | None, _own(OUTPUT, "For tables and runs. Default: <out root>/<take>/bench.", "FOLDER")
    ] = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    overwrite: flags.Overwrite = False,
) -> None:
    """Measure time, size and held-out quality on this machine. The same command resumes."""
    from volucap_gs.cli import bench_actions

    bench_actions.bench(name, root, context.params)
