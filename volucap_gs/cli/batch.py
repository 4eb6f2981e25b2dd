"""`batch`, `status` and `doctor`."""

import re
import signal
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from volucap_gs.cli.flags import DEVICE_PATTERN, OPENING, TRAINING_A_TAKE, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import DEFAULT_OUT_ROOT, OUTPUT, DaskArguments, OutputArguments, TakeArguments
from volucap_gs.core.errors import UserError

if TYPE_CHECKING:
    from volucap_gs.batch.workers.executor import Workers

app = typer.Typer()

BATCH = "Batch"


def _parse_devices(text: str) -> str:
    devices = [each.strip() for each in text.lower().split(",")]
    if not all(re.fullmatch(DEVICE_PATTERN, each) for each in devices):
        raise typer.BadParameter("choose auto, cpu, cuda or cuda:N, or several with commas between them")
    return ",".join(devices)


def _connect(devices: list[str], dask: DaskArguments) -> "Workers":
    from volucap_gs.batch.workers.cluster import DaskWorkers
    from volucap_gs.batch.workers.local import LocalWorkers

    if not dask.scheduler:
        if dask.tls_ca_file or dask.tls_cert or dask.tls_key:
            raise UserError("The --tls flags are for a Dask cluster: add --scheduler, or leave them out.")
        return LocalWorkers(devices)
    if len(devices) > 1:
        raise UserError("With --scheduler, each worker has one device: start one a card, and leave --device out.")
    return DaskWorkers(dask.scheduler, dask, devices[0])


Takes = Annotated[
    list[str],
    typer.Argument(
        metavar="TAKES...", help="A shot list (.csv), or takes: folders, names, a wildcard, a day's folder."
    ),
]
DryRun = Annotated[bool, option(BATCH, "Check everything and estimate time and size; train nothing.", name="--dry-run")]
Until = Annotated[str | None, option(BATCH, "Start no frame after this time, like 07:00.", "TIME")]
Devices = Annotated[
    str,
    option(
        BATCH,
        "One worker for each, like cuda:0,cuda:2 or cpu,cpu. Default: every card.",
        "DEVICES",
        callback=_parse_devices,
    ),
]
HangMinutes = Annotated[float, option(BATCH, "Retry a job that is silent this long. Default: 20.", "MINUTES", min=0.05)]
Out = Annotated[Path | None, option(OUTPUT, "Where the runs and the summary go. Default: the out root.", "FOLDER")]


@app.command()
@with_json("batch")
@with_flags("frames", "redo", *TRAINING_A_TAKE, *OPENING, OutputArguments)
def batch(
    takes: Takes,
    *,
    dry_run: DryRun = False,
    until: Until = None,
    device: Devices = "auto",
    hang_minutes: HangMinutes = 20.0,
    dask: DaskArguments,
    out: Out = None,
    arguments: TakeArguments,
) -> None:
    """Run take on a day's takes, on every GPU. The same command resumes."""
    from volucap_gs.batch.batch_dir import BatchDir
    from volucap_gs.batch.runner import BatchOptions, run_batch
    from volucap_gs.batch.take_queue import parse_deadline, queue_entries
    from volucap_gs.batch.take_spec import with_absolute_paths
    from volucap_gs.cli.batch_display import BatchDisplay
    from volucap_gs.config.settings import resolve_arguments

    arguments = with_absolute_paths(replace(arguments, out=out))
    resolve_arguments(arguments)  # report a mistyped flag once, not for every take
    out, deadline = arguments.out or arguments.out_root, parse_deadline(until, datetime.now()) if until else None
    options = BatchOptions(out, deadline, dry_run, 60 * hang_minutes)
    entries = queue_entries(takes, arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # sent by Slurm and at shutdown
    with BatchDisplay() as display:
        display.say(f"Checking {len(entries)} take{'s' * (len(entries) > 1)} and the workers.")
        summary = run_batch(entries, lambda: _connect(device.split(","), dask), options, display)
        if dry_run:
            display.show_dry_run_end(summary)
        else:
            display.show_results(summary, BatchDir(out))
    add_result(**summary.model_dump(mode="json"))
    raise typer.Exit(summary.dry_run_exit_code if dry_run else summary.exit_code)


@app.command()
@with_json("status")
def status(
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="The batch's --out, or its out root.", envvar="VOLUCAP_GS_OUT")
    ] = DEFAULT_OUT_ROOT,
) -> None:
    """Show a batch's progress, and when it should end."""
    from volucap_gs.batch.summary import read_status
    from volucap_gs.cli.batch_display import BatchDisplay

    summary, batch_dir = read_status(out)
    add_result(**summary.model_dump(mode="json"))
    BatchDisplay().show_results(summary, batch_dir)
    raise typer.Exit(summary.exit_code)


@app.command()
@with_json("doctor")
def doctor() -> None:
    """Check torch, the driver, nvcc and the compiler, and build gsplat ahead of time."""
    from volucap_gs.cli.display import Display
    from volucap_gs.render.doctor import run_diagnostics

    display, has_faults, checks = Display(), False, list[dict]()
    add_result(checks=checks)
    for finding in run_diagnostics(display.say):
        checks.append(vars(finding))
        display.say(f"{finding.subject:<11}{finding.found}", "bad" if finding.remedy else None)
        if finding.remedy:
            has_faults = True
            display.say(f"{'':<11}Remedy: {finding.remedy}.")
    if has_faults:
        raise UserError("This machine cannot train on its cards yet: follow the remedies, then run doctor again.")
    display.say("This machine is ready.", "good")
