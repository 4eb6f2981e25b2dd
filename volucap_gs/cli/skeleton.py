"""`skeleton`."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli.flags import OPENING, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import OUTPUT, ModelArguments, TakeArguments
from volucap_gs.core.choices import Axes

app = typer.Typer()

Out = Annotated[Path | None, option(OUTPUT, "Default: NAME.skeleton.json, where export finds it.", "FILE.json|bvh|glb")]


@app.command()
@with_json("skeleton")
@with_flags("frames", *OPENING, "device", "out_root", "overwrite")
def skeleton(
    name: Annotated[str, typer.Argument(metavar="TAKE|RUN", help="A take; or a run, whose splats are used too.")],
    out: Out = None,
    axes: Annotated[Axes, option(OUTPUT, "Default: y-up.")] = Axes.Y_UP,
    sheet: Annotated[Path | None, option(OUTPUT, "Also draw the skeletons over some images.", "FILE.jpg")] = None,
    *,
    model: ModelArguments,
    arguments: TakeArguments,
) -> None:
    """Find each performer's 3D pose in every frame. After a stop, the same command resumes."""
    from volucap_gs.cli.display import Display
    from volucap_gs.pipeline.skeleton import SkeletonOptions, find_skeletons

    with Display() as display:
        options = SkeletonOptions(out, axes, sheet, model.models)
        add_result(**vars(find_skeletons(name, arguments, options, display.show)))
