"""`bench`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli.flags import OPENING, TRAINING_A_TAKE, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import INPUT, OUTPUT, TRAINING, TakeArguments
from volucap_gs.core.errors import UserError

app = typer.Typer()

Name = Annotated[
    str | None, typer.Argument(metavar="[TAKE]", help="A take's folder or name. Default: a generated take.")
]
Res = Annotated[str | None, option(INPUT, "Caps on the long side, like 1k,2k,4k,6k. Default: 4k.", "LIST")]
MaxSplats = Annotated[str | None, option(TRAINING, "Splat limits, like 500k,1000k. Default: 3000k.", "LIST")]
Frames = Annotated[str | None, option(INPUT, "Like 7 or 40-42. Default: the first three.", "RANGE")]
Holdout = Annotated[int | None, option(TRAINING, "Cameras held out for scoring. Default: 4.", "COUNT")]
Size = Annotated[
    str | None, option(INPUT, "The generated take's long side. Default: 4k on a GPU, else 600.", "1k|2k|4k|6k|PIXELS")
]
Out = Annotated[Path | None, option(OUTPUT, "For tables and runs. Default: <out root>/<take>/bench.", "FOLDER")]


@app.command()
@with_json("bench")
@with_flags(*TRAINING_A_TAKE, *OPENING)
def bench(
    name: Name = None,
    res: Res = None,
    max_splats: MaxSplats = None,
    frames: Frames = None,
    holdout: Holdout = None,
    size: Size = None,
    out: Out = None,
    *,
    arguments: TakeArguments,
) -> None:
    """Measure time, size and held-out quality on this machine. The same command resumes."""
    from volucap_gs.bench.plan import parse_list
    from volucap_gs.bench.runner import STUDIO_FRAMES, generate_take, run_bench
    from volucap_gs.bench.tables import CSV, PAGE
    from volucap_gs.cli.display import Display
    from volucap_gs.config.settings import resolve_arguments
    from volucap_gs.pipeline.configure import configure_run

    arguments = replace(arguments, frames=frames, holdout=holdout, out=out)
    settings, _ = resolve_arguments(arguments)  # report a mistyped flag before generating any image
    resolutions, limits = parse_list("res", res, settings), parse_list("max_splats", max_splats, settings)
    if name and size:
        raise UserError("--size is for the generated take: leave it out, or use --res to cap your own images.")
    with Display() as display:
        take = name or str(generate_take(size, arguments, display.show))
    config = configure_run(take, arguments if name else replace(arguments, root=None))
    with Display() as display:
        results = run_bench(config, resolutions, limits, display.show, None if name else STUDIO_FRAMES)
    rows = [
        {"res": row.combination.res, "max_splats": row.combination.max_splats, "failure": row.failure}
        | {"measurement": row.measurement and vars(row.measurement)}
        for row in results.rows
    ]
    add_result(folder=results.folder, take=results.take, device=results.device, frames=results.frames, rows=rows)
    columns = results.table()
    if any(row.same_as for row in results.rows):
        columns["Same run as"] = [row.same_as.label if row.same_as else "" for row in results.rows]
    display.show_columns(columns)
    for line in *results.remarks(), f"{CSV} and {PAGE} are in {results.folder}":
        display.say(line)
    if any(row.failure for row in results.rows):
        raise UserError("Some runs failed: fix what is named above or leave them out, then run this again.")
