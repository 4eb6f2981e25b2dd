"""`bench`: trains a few frames at each resolution and splat ceiling, and compares time, size and quality."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from volucap_gs.bench.measure import Measured, is_timed, measure, warm_up
from volucap_gs.bench.plan import BenchPlan, plan_bench
from volucap_gs.bench.tables import Bench, Row, claim_folder, publish_tables
from volucap_gs.calibration.preflight import preflight
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import MAX_SPLATS, Settings
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import DeviceMemoryError, FrameError, UserError
from volucap_gs.core.malloc import return_freed_memory
from volucap_gs.core.parallel import usable_cores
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
    is_cpu = open_backend(arguments.device, usable_cores()).device.type == "cpu"
    long_side = parse_size(size or ("600" if is_cpu else "4k"))
    folder = arguments.out_root / "generated-takes" / f"generated_{resolution_text(long_side)}"
    ensure_demo_take(folder, DemoOptions(long_side, FRAMES), arguments.overwrite, listener)
    return folder


def run_bench(
    request: RunConfig, resolutions: Sequence[int], limits: Sequence[int], listener: Listener, take_frames: int | None
) -> Bench:
    """`request.out` is the bench's folder. The whole take's time is estimated for `take_frames`, or its own length."""
    take, usual = request.take, _benched(request.settings)
    frames = select_frames(request.frames, take.frames) if request.frames else list(take.frames[:FRAMES])
    folder = replace(request, out=request.out or request.out_root / take.name / "bench").out_folder("")
    request = replace(request, settings=usual, frames=frames_text(frames))
    dataset, backend, run_plan = set_up(request)
    plan = plan_bench(dataset, frames, usual, run_plan.held_out, resolutions, limits, listener)
    length = take_frames or len(take.frames)
    bench = Bench(folder, take.name, backend.description, usual, frames, length, run_plan.held_out, plan.scored_res)
    runs = {
        settings: replace(request, settings=settings, out=folder / _run_name(settings, frames, backend))
        for settings in dict.fromkeys(each.trained for each in plan.combinations)
    }
    to_do = [run for run in runs.values() if not is_timed(run, frames)]
    # Once for all the runs, and outside their times.
    check = preflight(request, dataset, listener) if to_do and request.checks_calibration else None
    bench.held_out = [name for name in bench.held_out if not check or name not in check.left_out]
    if not bench.held_out:
        raise UserError("No held-out camera fits the calibration, so nothing can be scored: raise --holdout.")
    del dataset  # with the plates that it keeps
    runs = {each: replace(run, calibration_check=check) for each, run in runs.items()}
    claim_folder(folder)
    listener(Planned(_lines(bench, plan, len(runs), len(to_do))))
    if to_do:
        listener(Progressed("warming up", 0))
        warm_up(request, folder)
    _measure_all(bench, plan, list(runs.values()), backend, listener)
    publish_tables(bench)
    return bench


def _benched(settings: Settings) -> Settings:
    if settings.mode not in (Mode.TRACKED, Mode.INDEPENDENT):
        raise UserError(f"bench times frames one by one, which --mode {settings.mode} does not make: choose another.")
    if "holdout" in settings.model_fields_set and not settings.holdout:
        raise UserError("bench scores on held-out cameras, so --holdout cannot be 0: give 1 or more, or leave it out.")
    return settings.model_copy(update={"holdout": settings.holdout or HOLDOUT})


def _run_name(settings: Settings, frames: Sequence[int], backend: Backend) -> Path:
    """Another device, range or setting never takes over a run's times."""
    device = re.sub(r"\W+", "-", backend.description).strip("-").lower()
    count = "auto" if settings.max_splats == MAX_SPLATS else count_text(settings.max_splats)
    rest = zlib.crc32(ascii((settings.folder_name(settings.mode), frames)).encode())
    return Path("runs", device, f"{resolution_text(settings.res)}_{count}_{rest:08x}")


def _lines(bench: Bench, plan: BenchPlan, runs: int, to_do: int) -> dict[str, str]:
    return {
        "Take": f"{bench.take}, frames {frames_text(bench.frames)}",
        "Device": bench.device,
        "Runs": f"{runs} for {len(plan.combinations)} combination{'s' * (len(plan.combinations) > 1)}"
        + (f", {runs - to_do} finished already" if to_do < runs else ""),
        "Output": str(bench.folder),
    }


def _measure_all(
    bench: Bench, plan: BenchPlan, runs: Sequence[RunConfig], backend: Backend, listener: Listener
) -> None:
    """A run that fails, as the largest may for memory, leaves its rows empty and the others to go on."""
    outcomes: dict[Settings, Measured | str] = {}
    said: set[str] = set()
    for index, run in enumerate(runs):
        label = next(each.label for each in plan.combinations if each.trained == run.settings)

        def relay(event: Event, index: int = index, label: str = label) -> None:
            if isinstance(event, Progressed):
                listener(Progressed(f"{label}: {event.doing}", (index + event.share) / len(runs)))
            elif isinstance(event, Warned | FrameFinished):
                for text in [event.text] if isinstance(event, Warned) else event.record.warnings:
                    if text not in said:
                        said.add(text)
                        listener(Warned(text))

        try:
            outcomes[run.settings] = measure(run, plan.judges, backend, relay)
        except (DeviceMemoryError, FrameError) as error:
            outcomes[run.settings] = str(error).rstrip(".")
            listener(Warned(f"{label} failed: {outcomes[run.settings]}."))
        return_freed_memory()
        bench.rows = Row.for_all(plan.combinations, outcomes)
        if index < len(runs) - 1:
            with suppress(PermissionError):  # a spreadsheet holds the file; the last time says so
                publish_tables(bench)
