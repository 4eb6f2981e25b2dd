"""`prior train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs import api
from volucap_gs.cli.flags import option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import OUTPUT, PRIOR_FLAGS, TRAINING, PriorArguments, TakeArguments

app = typer.Typer(no_args_is_help=True, help="Learn from earlier performers, for avatars from few pictures.")


@app.command()
@with_json("prior train")
@with_flags(*PRIOR_FLAGS)
def train(
    out: Annotated[Path, option(OUTPUT, "Its report is written beside it.", "FILE.prior")],
    takes: Annotated[list[str] | None, typer.Argument(metavar="[TAKE...]", help="Of different people.")] = None,
    steps: Annotated[
        str | None, option(TRAINING, "The prior's; the enhancer's follow. Default: the profile's.", "COUNT")
    ] = None,
    *,
    own: PriorArguments,
    arguments: TakeArguments,
) -> None:
    """Train a prior for `avatar build --prior`. After a stop, the same command resumes."""
    from volucap_gs.cli.display import Display

    given: dict[str, Any] = {name: getattr(arguments, name) for name in PRIOR_FLAGS} | vars(own)
    given |= {"out": out, "steps": steps}
    with Display() as display:
        add_result(**vars(api.train_prior(*takes or (), listener=display.show, **given)))
