"""`avatar build` and `avatar animate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs import api
from volucap_gs.cli import export, flags
from volucap_gs.cli.flags import option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import (
    ANIMATE_FLAGS,
    BUILD_FLAGS,
    INPUT,
    OUTPUT,
    TRAINING,
    AvatarArguments,
    MotionArguments,
    TakeArguments,
)

app = typer.Typer(no_args_is_help=True, help="Turn a take into a performer who can do new motions.")


@app.command()
@with_json("avatar build")
@with_flags(*BUILD_FLAGS)
def build(
    takes: Annotated[list[str], typer.Argument(metavar="TAKE...", help="One or more takes of one outfit.")],
    out: Annotated[Path, option(OUTPUT, "Its report is written beside it.", "FILE.avatar")],
    steps: Annotated[str | None, option(TRAINING, "Of both stages. Default: to suit data and device.", "COUNT")] = None,
    holdout: Annotated[
        int | None, option(TRAINING, "Cameras to score on. Default: 2. With 0, no pose is held out either.", min=0)
    ] = None,
    *,
    own: AvatarArguments,
    arguments: TakeArguments,
) -> None:
    """Train an avatar of a performer. After a stop, the same command resumes."""
    from volucap_gs.cli.display import Display

    given: dict[str, Any] = {name: getattr(arguments, name) for name in BUILD_FLAGS} | vars(own)
    given |= {"out": out, "steps": steps, "holdout": holdout}
    with Display() as display:
        add_result(**vars(api.build_avatar(*takes, listener=display.show, **given)))


@app.command()
@with_json("avatar animate")
@with_flags(*ANIMATE_FLAGS, "overwrite")
def animate(
    avatar: Annotated[Path, typer.Argument(metavar="FILE.avatar")],
    motion: Annotated[str, option(INPUT, "A take, a skeleton's JSON, a BVH or a glTF animation.", "TAKE|FILE")],
    out: export.Out,
    format: export.ChosenFormat = None,
    importer: export.ChosenImporter = None,
    axes: export.ChosenAxes = None,
    quality: flags.Quality = None,
    *,
    own: MotionArguments,
    arguments: TakeArguments,
) -> None:
    """Write the avatar in a motion, in any format that `export` writes."""
    from volucap_gs.cli.display import Display
    from volucap_gs.export.options import ExportOptions
    from volucap_gs.export.outputs import require_free_out

    chosen: dict[str, Any] = {
        "format": format,
        "importer": importer,
        "axes": axes,
        "quality": quality,
        "overwrite": arguments.overwrite,
    }
    given = {name: getattr(arguments, name) for name in ANIMATE_FLAGS} | vars(own)
    with Display(can_resume=False) as display:
        require_free_out(ExportOptions(out=out, **chosen))
        sequence = api.animate_avatar(avatar, motion, listener=display.show, **given)
        add_result(**vars(api.export_sequence(sequence, out, listener=display.show, **chosen)))
