"""`bench`: trains a few frames at each resolution and splat limit, and compares time, size and quality."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from volucap_gs.bench.measure import Measurement, is_timed, measure, warm_up
from volucap_gs.bench.plan import BenchPlan, plan_bench
from volucap_gs.bench.tables import BenchResults, BenchRow, publish_tables
from volucap_gs.calibration.preflight import preflight
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import MAX_SPLATS, Settings
from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import DeviceMemoryError, FrameError, UserError
from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.core.parsing import count_text, frames_text, resolution_text, select_frames
from volucap_gs.pipeline.demo import ensure_demo_take, parse_size
from volucap_gs.pipeline.take import set_up
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, Listener, Planned, Progressed, Warned
from volucap_gs.synthetic.options import DemoOptions

FRAMES, HOLDOUT = 3, 4
STUDIO_FRAMES = 125  # the length for which a generated take's time is estimated


def generate_take(size: str | None, arguments: TakeArguments, listener: Listener) -> Path:
    is_cpu = open_backend(arguments.device).device.type == "cpu"
    long_side = parse_size(size or ("600" if is_cpu else "4k"))
    folder = arguments.out_root / "generated-takes" / f"generated_{resolution_text(long_side)}"
    ensure_demo_take(folder, DemoOptions(long_side, FRAMES), arguments.overwrite, listener)
    return folder


def run_bench(
    config: RunConfig, resolutions: Sequence[int], limits: Sequence[int], listener: Listener, take_frames: int | None
) -> BenchResults:
    """`config.out` is the bench's folder. The whole take's time is estimated for `take_frames`, or its own length."""
    take, settings = config.take, _bench_settings(config.settings)
    frames = select_frames(config.frames, take.frames) if config.frames else list(take.frames[:FRAMES])
    folder = replace(config, out=config.out or config.out_root / take.name / "bench").out_folder("")
    config = replace(config, settings=settings, frames=frames_text(frames))
    dataset, backend, run_plan = set_up(config)
    plan = plan_bench(dataset, frames, settings, run_plan.held_out, resolutions, limits, listener)
    length, device = take_frames or len(take.frames), backend.description
    bench = BenchResults(folder, take.name, device, settings, frames, length, run_plan.held_out, plan.scored_res)
    runs = [
        replace(config, settings=trained, out=folder / _run_name(trained, frames, backend))
        for trained in dict.fromkeys(each.trained for each in plan.combinations)
    ]
    to_do = [run for run in runs if not is_timed(run, frames)]
    # Once for all the runs, and outside their times.
    check = preflight(config, frames, ChecksumCache(), listener) if to_do and config.checks_calibration else None
    bench.held_out = [name for name in bench.held_out if not check or name not in check.left_out]
    if not bench.held_out:
        raise UserError("No held-out camera fits the calibration, so nothing can be scored: raise --holdout.")
    del dataset  # frees its cached clean plates
    listener(Planned(_lines(bench, plan, len(runs), len(to_do))))
    if to_do:
        listener(Progressed("warming up", 0))
        warm_up(config, folder)
    _measure_all(bench, plan, [replace(run, calibration_check=check) for run in runs], backend, listener)
    publish_tables(bench)
    return bench


def _bench_settings(settings: Settings) -> Settings:
    if settings.mode not in (Mode.TRACKED, Mode.INDEPENDENT):
        raise UserError(f"bench cannot time single frames in --mode {settings.mode}: choose tracked or independent.")
    if "holdout" in settings.model_fields_set and not settings.holdout:
        raise UserError("bench scores on held-out cameras, so --holdout cannot be 0: give 1 or more, or leave it out.")
    return settings.model_copy(update={"holdout": settings.holdout or HOLDOUT})


def _run_name(settings: Settings, frames: Sequence[int], backend: Backend) -> Path:
    """Differs by device, frames and settings, so that stored times are never reused for other conditions."""
    device = re.sub(r"\W+", "-", backend.description).strip("-").lower()
    count = "auto" if settings.max_splats == MAX_SPLATS else count_text(settings.max_splats)
    rest = zlib.crc32(ascii((settings.folder_name(settings.mode), frames)).encode())
    return Path("runs", device, f"{resolution_text(settings.res)}_{count}_{rest:08x}")


def _lines(bench: BenchResults, plan: BenchPlan, runs: int, to_do: int) -> dict[str, str]:
    return {
        "Take": f"{bench.take}, frames {frames_text(bench.frames)}",
        "Device": bench.device,
        "Runs": f"{runs} for {len(plan.combinations)} combination{'s' * (len(plan.combinations) > 1)}"
        + (f", {runs - to_do} finished already" if to_do < runs else ""),
        "Output": str(bench.folder),
    }


def _measure_all(
    bench: BenchResults, plan: BenchPlan, runs: Sequence[RunConfig], backend: Backend, listener: Listener
) -> None:
    """A run that fails, say for lack of memory, leaves its rows empty and does not stop the others."""
    outcomes: dict[Settings, Measurement | str] = {}
    shown: set[str] = set()
    for index, run in enumerate(runs):
        label = next(each.label for each in plan.combinations if each.trained == run.settings)

        def relay(event: Event, index: int = index, label: str = label) -> None:
            if isinstance(event, Progressed):
                listener(Progressed(f"{label}: {event.doing}", (index + event.fraction) / len(runs)))
            elif isinstance(event, Warned | FrameFinished):
                for text in [event.text] if isinstance(event, Warned) else event.record.warnings:
                    if text not in shown:
                        shown.add(text)
                        listener(Warned(text))

        try:
            outcomes[run.settings] = measure(run, plan.eval_views, backend, relay)
        except (DeviceMemoryError, FrameError) as error:
            outcomes[run.settings] = str(error).rstrip(".")
            listener(Warned(f"{label} failed: {outcomes[run.settings]}."))
        return_freed_memory()
        bench.rows = BenchRow.for_all(plan.combinations, outcomes)
        if index < len(runs) - 1:
            with suppress(PermissionError):  # open in a spreadsheet; only the final write reports that
                publish_tables(bench)
