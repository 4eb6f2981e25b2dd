"""`take`, `prepare`, `train`, `inspect`, `mask` and `demo`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from volucap_gs import api
from volucap_gs.cli.export import describe_sequence
from volucap_gs.cli.flags import OPENING, TRAINING_A_FRAME, TRAINING_A_TAKE, TakeName, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.cli.view import LiveArguments, with_live_view
from volucap_gs.config.arguments import INPUT, OutputArguments, RunArguments, TakeArguments, ViewArguments
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text

if TYPE_CHECKING:
    from volucap_gs.pipeline.take import Trained
    from volucap_gs.runs.events import Listener

app = typer.Typer()


def _raise_if_failed(frames: list[int]) -> None:
    if frames:
        which = f"Frame{'s' * (len(frames) > 1)} {frames_text(sorted(frames))}"
        raise UserError(f"{which} failed: fix what is named above, then run the same command again.")


def _train(name: str, run: Callable[["Listener"], "Trained"], viewer: LiveArguments) -> None:
    from volucap_gs.cli.display import Display
    from volucap_gs.runs.folder import RunFolder

    with Display() as display, with_live_view(Path(name).name, viewer, display.show) as listener:
        trained = run(listener)
        folder, report = trained.folder, trained.report
        display.show_report(report, folder)
    vgs = RunFolder(folder, report.take).vgs_path
    add_result(folder=folder, vgs=vgs if vgs.is_file() else None, report=report.model_dump(mode="json"))
    _raise_if_failed([failure.frame for failure in report.failures])


def _run_take(name: str, arguments: TakeArguments, viewer: LiveArguments) -> None:
    _train(name, lambda listener: api.run_take(name, listener=listener, live=viewer.live, **vars(arguments)), viewer)


@app.command()
@with_json("take")
@with_flags("frames", "redo", *TRAINING_A_TAKE, *OPENING, OutputArguments)
def take(name: TakeName, arguments: TakeArguments, viewer: LiveArguments) -> None:
    """Turn a take into a PLY sequence and a .vgs. The same command resumes."""
    _run_take(name, arguments, viewer)


@app.command()
@with_json("prepare")
@with_flags("frames", "redo", "points", RunArguments, *OPENING, "text")
def prepare(name: TakeName, arguments: TakeArguments) -> None:
    """Write a COLMAP folder a frame, with images and masks, for Postshot or any trainer."""
    from volucap_gs.cli.display import Display
    from volucap_gs.pipeline.configure import configure_run
    from volucap_gs.pipeline.prepare import prepare_take

    with Display() as display:
        prepared = prepare_take(configure_run(name, replace(arguments, calib_check=False), "prepare"), display.show)
        if prepared.frames:
            display.say(f"COLMAP folders for frames {frames_text(prepared.frames)} are in {prepared.folder}")
    add_result(folder=prepared.folder, frames=prepared.frames, failed_frames=sorted(prepared.failures))
    _raise_if_failed(list(prepared.failures))


@app.command()
@with_json("train")
@with_flags(ViewArguments, *TRAINING_A_FRAME, "redo", "axes", "pad_sh")
def train(
    folder: Annotated[Path, typer.Argument(help="A folder with images/ and sparse/, and perhaps masks/.")],
    arguments: TakeArguments,
    viewer: LiveArguments,
) -> None:
    """Train one COLMAP folder, from prepare or from another tool."""
    from volucap_gs.pipeline.configure import configure_colmap_run
    from volucap_gs.pipeline.take import train_take

    def run(listener: "Listener") -> "Trained":
        return train_take(replace(configure_colmap_run(folder, arguments), live=viewer.live), listener)

    _train(str(folder), run, viewer)


@app.command()
@with_json("inspect")
@with_flags("frames", *OPENING, "max_splats", "out_root")
def inspect(
    name: Annotated[str, typer.Argument(metavar="TAKE|FILE", help="A take, or a .vgs or PLY sequence.")],
    arguments: TakeArguments,
) -> None:
    """Say what a take holds, what it lacks and what a run would need."""
    from volucap_gs.cli.display import Display
    from volucap_gs.pipeline.configure import open_named_take
    from volucap_gs.pipeline.inspection import inspect_take, is_sequence

    if is_sequence(Path(name)):
        describe_sequence(Path(name))
        return
    opened = open_named_take(name, arguments)
    found, inspection = opened.take, inspect_take(opened, arguments.frames)
    add_result(
        kind="take", name=found.name, frames=list(found.frames), fps=found.fps, start_timecode=found.start_timecode
    )
    add_result(folder=found.folder, calibration=found.calibration, cameras=[each.name for each in found.rig.cameras])
    add_result(lines=inspection.lines)
    Display().show_facts(inspection.lines, inspection.warnings)
    if inspection.error:
        raise UserError(inspection.error)


@app.command()
@with_json("mask")
@with_flags("frames", *OPENING, "device", "out_root")
def mask(
    name: TakeName,
    arguments: TakeArguments,
    cameras: Annotated[str | None, option(INPUT, "Like CAM01,CAM07 or 1,7 or CAM1*. Default: all.", "NAMES")] = None,
) -> None:
    """Write masks to the overrides folder, to fix by hand. Those already there are kept."""
    from volucap_gs.cli.display import Display
    from volucap_gs.io.takes.overrides import PHOTOS_FOLDER
    from volucap_gs.pipeline.configure import open_named_take
    from volucap_gs.pipeline.mask_overrides import MaskConfig, write_overrides

    opened, is_named = open_named_take(name, arguments, makes_overrides=True), bool(arguments.overrides)
    config = MaskConfig(opened.take, opened.settings, arguments.frames, cameras, arguments.device, is_named)
    with Display() as display:
        result = write_overrides(config, display.show)
        display.say(f"Masks in {result.folder}: {len(result.written)} written, {result.kept} there already and kept.")
        if result.written:
            display.say(f"{PHOTOS_FOLDER} there shows them. Paint the subject white; delete those that need no fixing.")
        if is_named:
            display.say("Give the same --overrides to take or prepare.")
    add_result(folder=result.folder, written=result.written, kept=result.kept, failed_frames=sorted(result.failures))
    _raise_if_failed(result.failures)


@app.command()
@with_json("demo")
@with_flags(
    "frames", "res", "profile", "mode", "strategy", "max_splats", "steps", "holdout", RunArguments, "axes", "colmap"
)
def demo(
    arguments: TakeArguments,
    viewer: LiveArguments,
    folder: Annotated[Path, typer.Argument(help="Where the generated take goes.")] = Path("volucap-demo"),
    size: Annotated[str, typer.Option(help="The images' long side.", metavar="1k|2k|4k|6k|PIXELS")] = "600",
    length: Annotated[int, typer.Option(help="How many frames to generate.")] = 2,
    cameras: Annotated[int, typer.Option(help="How many cameras, in stereo pairs.")] = 42,
    generate_only: Annotated[bool, typer.Option("--generate-only", help="Do not train.")] = False,
) -> None:
    """Generate a take of a moving figure, then run take on it."""
    from volucap_gs.cli.display import Display
    from volucap_gs.config.settings import resolve_arguments
    from volucap_gs.pipeline.demo import ensure_demo_take, parse_size
    from volucap_gs.synthetic.options import DemoOptions

    resolve_arguments(arguments)  # report a mistyped flag before generating any image
    with Display() as display:
        ensure_demo_take(folder, DemoOptions(parse_size(size), length, cameras), arguments.overwrite, display.show)
        display.say(f"The demo take is in {folder}")
    add_result(take=folder)
    if not generate_only:
        _run_take(str(folder), replace(arguments, calib_check=False), viewer)
