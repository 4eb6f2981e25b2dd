"""The entry point. Each command imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import sys
from importlib import metadata
from typing import Annotated

import typer

from volucap_gs.cli import avatar, batch, bench, calib, export, prior, report, skeleton, take, view
from volucap_gs.core.errors import error_text

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("volucap-gs"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """From volumetric-capture footage to moving Gaussian splats."""


for commands in (take, export, view, skeleton, report, batch, bench):
    app.add_typer(commands.app)
app.add_typer(avatar.app, name="avatar")
app.add_typer(prior.app, name="prior")
app.add_typer(calib.app, name="calib")


def main() -> None:
    # Importing torch and numba makes so many objects that collecting them costs a short command a quarter of its time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a log file in a Windows code page cannot hold every name
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        if (text := error_text(error)) is None:
            raise
        from volucap_gs.cli.display import plain

        sys.exit(f"Error: {plain(text)}")
