"""What `batch` does with its parsed flags."""

import signal
from datetime import datetime
from pathlib import Path

from volucap_gs.batch.arguments import deadline_of, entries_for
from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.runner import BatchOptions, run_batch
from volucap_gs.batch.summary import ALL_DONE, SOME_FAILED, UNFINISHED, State
from volucap_gs.batch.take_spec import absolute_flags, out_of
from volucap_gs.batch.workers.cluster import DaskWorkers, Tls
from volucap_gs.batch.workers.executor import Workers
from volucap_gs.batch.workers.local import LocalWorkers
from volucap_gs.cli.batch_display import BatchDisplay
from volucap_gs.core.errors import UserError
from volucap_gs.pipeline.requests import Flags, resolved_flags


def _workers(flags: Flags) -> Workers:
    tls, devices = Tls(flags["tls_ca_file"], flags["tls_cert"], flags["tls_key"]), flags["device"].split(",")
    if not flags["scheduler"]:
        if tls != Tls():
            raise UserError("The --tls flags are for a Dask cluster: add --scheduler, or leave them out.")
        return LocalWorkers(devices)
    if len(devices) > 1:
        raise UserError("With --scheduler, each worker has one device: start one a card, and leave --device out.")
    return DaskWorkers(flags["scheduler"], tls, devices[0])


def batch(takes: list[str], typed: Flags) -> int:
    flags = absolute_flags(typed, Path())
    resolved_flags(flags)  # a mistyped flag should be told once, not for every take
    until = deadline_of(flags["until"], datetime.now()) if flags["until"] else None
    options = BatchOptions(out_of(flags), until, flags["dry_run"], flags["calib_check"], 60 * flags["hang_minutes"])
    entries = entries_for(takes, flags)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Slurm or a shutdown sends it
    with BatchDisplay() as display:
        display.say(f"Checking {len(entries)} take{'s' * (len(entries) > 1)} and the workers.", None)
        summary = run_batch(entries, lambda: _workers(flags), options, display)
        if not options.dry_run:
            display.show_results(summary, BatchDir(options.out))
            return summary.exit_code
        display.show_verdict(summary)
    if summary.reason or summary.count(State.FAILED) or any(worker.fault for worker in summary.workers):
        return SOME_FAILED
    return UNFINISHED if summary.count(State.HELD) else ALL_DONE
