"""The commands. Each imports its stage when it runs, so that `--help` answers at once."""

import io
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli import batch, bench, calib, export, flags, report, view
from volucap_gs.cli.flags import DEFAULT_OUT_ROOT
from volucap_gs.core.errors import UserError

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


@app.command()
@flags.finds_take
@flags.reads_views
@flags.trains
def take(
    context: typer.Context,
    name: flags.TakeName,
    root: flags.Root = None,
    frames: flags.Frames = None,
    mode: flags.TakeMode = None,
    calib_check: flags.CalibCheck = True,
    device: flags.Device = "auto",
    out: flags.Out = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    axes: flags.ExportAxes = None,
    ply: flags.Ply = None,
    pad_sh: flags.PadSh = None,
    audio: flags.Audio = None,
    quality: flags.Quality = None,
    colmap: flags.Colmap = None,
    text: flags.Text = None,
    keep_images: flags.KeepImages = None,
    overwrite: flags.Overwrite = False,
    live: view.Live = False,
    host: view.Host = view.LOOPBACK,
    port: view.Port = view.USUAL_PORT,
    browser: view.Browser = True,
) -> None:
    """Turn a take into a PLY sequence and a .vgs. The same command resumes."""
    from volucap_gs.cli import actions

    actions.take(name, root, context.params)


@app.command()
@flags.finds_take
@flags.reads_views
def prepare(
    context: typer.Context,
    name: flags.TakeName,
    root: flags.Root = None,
    frames: flags.Frames = None,
    points: flags.Points = None,
    device: flags.Device = "auto",
    out: flags.Out = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    text: flags.Text = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Write a COLMAP folder a frame, with images and masks, for Postshot or any trainer."""
    from volucap_gs.cli import actions

    actions.prepare(name, root, context.params)


@app.command()
@flags.reads_views
@flags.trains
def train(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A folder with images/ and sparse/, and perhaps masks/.")],
    calib_check: flags.CalibCheck = True,
    device: flags.Device = "auto",
    out: flags.Out = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    axes: flags.ExportAxes = None,
    pad_sh: flags.PadSh = None,
    overwrite: flags.Overwrite = False,
    live: view.Live = False,
    host: view.Host = view.LOOPBACK,
    port: view.Port = view.USUAL_PORT,
    browser: view.Browser = True,
) -> None:
    """Train one COLMAP folder, from prepare or from another tool."""
    from volucap_gs.cli import actions

    actions.train(folder, context.params)


@app.command()
@flags.finds_take
@flags.reads_views
def inspect(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="TAKE|FILE", help="A take, or a .vgs or PLY sequence.")],
    root: flags.Root = None,
    frames: flags.Frames = None,
    max_splats: flags.MaxSplats = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
) -> None:
    """Say what a take holds, what it lacks and what a run would need."""
    from volucap_gs.cli import actions

    actions.inspect(name, root, context.params)


@app.command()
@flags.finds_take
@flags.reads_views
def mask(
    context: typer.Context,
    name: flags.TakeName,
    root: flags.Root = None,
    frames: flags.Frames = None,
    cameras: flags.Cameras = None,
    device: flags.Device = "auto",
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
) -> None:
    """Write masks to the overrides folder, to fix by hand. Those already there are kept."""
    from volucap_gs.cli import actions

    actions.mask(name, root, context.params)


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="Where the generated take goes.")] = Path("volucap-demo"),
    size: Annotated[str, typer.Option(help="The images' long side.", metavar="1k|2k|4k|6k|PIXELS")] = "600",
    length: Annotated[int, typer.Option(help="How many frames to generate.")] = 2,
    cameras: Annotated[int, typer.Option(help="How many cameras, in stereo pairs.")] = 42,
    generate_only: Annotated[bool, typer.Option("--generate-only", help="Do not train.")] = False,
    frames: flags.Frames = None,
    res: flags.Res = None,
    profile: flags.Profile = None,
    mode: flags.TakeMode = None,
    strategy: flags.Strategy = None,
    max_splats: flags.MaxSplats = None,
    steps: flags.Steps = None,
    holdout: flags.Holdout = None,
    device: flags.Device = "auto",
    out: flags.Out = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    axes: flags.ExportAxes = None,
    colmap: flags.Colmap = None,
    overwrite: flags.Overwrite = False,
    live: view.Live = False,
    host: view.Host = view.LOOPBACK,
    port: view.Port = view.USUAL_PORT,
    browser: view.Browser = True,
) -> None:
    """Generate a take of a moving figure, then run take on it."""
    from volucap_gs.cli import actions

    actions.generate(folder, size, length, cameras, context.params)
    if not generate_only:
        actions.take(str(folder), None, context.params)


for commands in (export, view, report, batch, bench):
    app.add_typer(commands.app)
app.add_typer(calib.app, name="calib")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a log file in a Windows code page cannot hold every name
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except UserError as error:
        _stop(str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _stop(f"{where}{error.strerror or error}; check the path, its permissions and free space, then run this again.")
    except MemoryError:
        _stop("There is not enough memory: lower --res or --max-splats.")


def _stop(message: str) -> None:
    from volucap_gs.cli.display import plain

    sys.exit(f"Error: {plain(message)}")
