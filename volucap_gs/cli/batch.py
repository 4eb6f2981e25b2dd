"""`batch`, `status` and `doctor`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs.cli import flags

app = typer.Typer()


def _flag(text: str, *names: str, panel: str = "Batch", **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def _devices(text: str) -> str:
    devices = [each.strip() for each in text.lower().split(",")]
    if not all(re.fullmatch(r"auto|cpu|cuda(:\d+)?", each) for each in devices):
        raise typer.BadParameter("choose auto, cpu, cuda or cuda:N, or several with commas between them")
    return ",".join(devices)


Takes = Annotated[
    list[str],
    typer.Argument(
        metavar="TAKES...", help="A shot list (.csv), or takes: folders, names, a wildcard, a day's folder."
    ),
]
Devices = Annotated[
    str,
    _flag(
        "A worker for each, like cuda:0,cuda:2 or cpu,cpu. Default: every card.", metavar="DEVICES", callback=_devices
    ),
]
BatchOut = Annotated[
    Path | None,
    _flag("Where the runs and the summary go. Default: the out root.", panel=flags.OUTPUT, metavar="FOLDER"),
]
DryRun = Annotated[bool, _flag("Check everything and estimate time and size, but train nothing.", "--dry-run")]
Until = Annotated[str | None, _flag("Start no frame after this time, like 07:00.", metavar="TIME")]
HangMinutes = Annotated[
    float, _flag("A job that is silent for this long is tried again. Default: 20.", min=0.05, metavar="MINUTES")
]
Scheduler = Annotated[str | None, _flag("Use this Dask scheduler's workers.", panel="Dask", metavar="ADDRESS")]


def _pem(text: str) -> Any:
    return _flag(text, panel="Dask", metavar="FILE", exists=True, dir_okay=False)


TlsCaFile = Annotated[Path | None, _pem("The certificate that the cluster trusts.")]
TlsCert = Annotated[Path | None, _pem("This machine's certificate.")]
TlsKey = Annotated[Path | None, _pem("Its private key.")]


@app.command()
@flags.finds_take
@flags.reads_views
@flags.trains
def batch(
    context: typer.Context,
    takes: Takes,
    dry_run: DryRun = False,
    until: Until = None,
    device: Devices = "auto",
    calib_check: flags.CalibCheck = True,
    hang_minutes: HangMinutes = 20.0,
    scheduler: Scheduler = None,
    tls_ca_file: TlsCaFile = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    root: flags.Root = None,
    frames: flags.Frames = None,
    mode: flags.TakeMode = None,
    out: BatchOut = None,
    out_root: flags.OutRoot = flags.DEFAULT_OUT_ROOT,
    axes: flags.ExportAxes = None,
    ply: flags.Ply = None,
    pad_sh: flags.PadSh = None,
    audio: flags.Audio = None,
    quality: flags.Quality = None,
    colmap: flags.Colmap = None,
    text: flags.Text = None,
    keep_images: flags.KeepImages = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run take on a day's takes, on every GPU. The same command resumes."""
    from volucap_gs.cli import batch_actions

    raise typer.Exit(batch_actions.batch(takes, context.params))


@app.command()
def status(
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="The batch's --out, or its out root.", envvar="VOLUCAP_GS_OUT")
    ] = flags.DEFAULT_OUT_ROOT,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, for a script.")] = False,
) -> None:
    """Show how a batch stands, and when it should end."""
    from volucap_gs.cli import batch_queries

    raise typer.Exit(batch_queries.status(out, as_json))


@app.command()
def doctor() -> None:
    """Check torch, the driver, nvcc and the compiler, and build gsplat ahead of time."""
    from volucap_gs.cli import batch_queries

    batch_queries.doctor()
