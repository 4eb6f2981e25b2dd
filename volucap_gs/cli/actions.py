"""What each command does with its parsed flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from volucap_gs.cli.display import Display
from volucap_gs.cli.export import describe_sequence
from volucap_gs.cli.view import announce
from volucap_gs.config.studio import NO_STUDIO
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import children
from volucap_gs.core.parsing import frames_text, parse_resolution
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.takes.folder import with_options
from volucap_gs.io.takes.overrides import PHOTOGRAPHS
from volucap_gs.io.takes.search import looks_like_take
from volucap_gs.pipeline.inspection import inspect_take
from volucap_gs.pipeline.mask_overrides import MaskRequest, write_overrides
from volucap_gs.pipeline.prepare import prepare_take
from volucap_gs.pipeline.requests import Flags, Opened, open_named, request_for, resolved_flags, take_options
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, Listener, Planned, Warned
from volucap_gs.sequences.run_sequence import plan_of


def _fail_for(frames: list[int]) -> None:
    if frames:
        which = f"Frame{'s' * (len(frames) > 1)} {frames_text(sorted(frames))}"
        raise UserError(f"{which} failed: fix what is named above, then run the same command again.")


@contextmanager
def _watched(name: str, flags: Flags, listener: Listener) -> Iterator[Listener]:
    """The listener, and with --live a page as well."""
    if not flags.get("live"):
        yield listener
        return
    from volucap_gs.viewer.live import LiveView
    from volucap_gs.viewer.server import serving

    def tell_both(event: Event) -> None:
        listener(event)
        live.hear(event)

    live = LiveView(name)
    with serving(flags["host"], flags["port"], live.attend) as address:
        announce(*address, flags["browser"])
        yield tell_both


def _train(request: RunConfig, flags: Flags) -> None:
    from volucap_gs.pipeline.take import train_take

    with Display() as display, _watched(request.take.name, flags, display.show) as listener:
        trained = train_take(replace(request, live=bool(flags.get("live"))), listener)
        display.show_report(trained.report, trained.folder)
    _fail_for([failure.frame for failure in trained.report.failures])


def take(name: str, root: Path | None, flags: Flags) -> None:
    _train(request_for(open_named(name, root, flags), flags), flags)


def train(folder: Path, flags: Flags) -> None:
    settings, outputs = resolved_flags({**flags, "colmap": False, "keep_images": False})
    options = take_options(flags, NO_STUDIO, settings)
    take = with_options(open_colmap(folder, options.reads_masks), options)
    _train(request_for(Opened(take, settings, outputs, NO_STUDIO), flags), flags)


def prepare(name: str, root: Path | None, flags: Flags) -> None:
    with Display() as display:
        prepared = prepare_take(request_for(open_named(name, root, flags), flags), display.show)
        if prepared.frames:
            display.say(f"COLMAP folders for frames {frames_text(prepared.frames)} are in {prepared.folder}")
    _fail_for(list(prepared.failures))


def _is_sequence(path: Path) -> bool:
    """A take may hold a mesh or a point cloud as PLY too."""
    if not path.is_dir():
        return path.is_file() or path.suffix.lower() in (".vgs", ".ply")
    has_plys = any(child.suffix.lower() == ".ply" for child in children(path))
    return plan_of(path) is not None or (has_plys and not looks_like_take(path))


def inspect(name: str, root: Path | None, flags: Flags) -> None:
    if _is_sequence(Path(name)):
        describe_sequence(Path(name))
        return
    opened = open_named(name, root, flags)
    found = inspect_take(opened.take, opened.settings, flags["frames"], opened.studio.files)
    with Display() as display:
        display.show(Planned(found.lines))
        for warning in found.warnings:
            display.show(Warned(warning))
    if found.obstacle:
        raise UserError(found.obstacle)


def mask(name: str, root: Path | None, flags: Flags) -> None:
    opened, is_named = open_named(name, root, flags, makes_overrides=True), bool(flags["overrides"])
    request = MaskRequest(opened.take, opened.settings, flags["frames"], flags["cameras"], flags["device"], is_named)
    with Display() as display:
        masked = write_overrides(request, display.show)
        display.say(f"Masks in {masked.folder}: {len(masked.written)} written, {masked.kept} there already and kept.")
        if masked.written:
            display.say(f"{PHOTOGRAPHS} there shows them. Paint the subject white; delete those that need no fixing.")
        if is_named:
            display.say("Give the same --overrides to take or prepare.")
    _fail_for(masked.failures)


def generate(folder: Path, size: str, length: int, cameras: int, flags: Flags) -> None:
    from volucap_gs.pipeline.demo import ensure_demo_take
    from volucap_gs.synthetic.generate import DemoOptions

    resolved_flags(flags)  # a mistyped flag should not wait for the images
    try:
        long_side = parse_resolution(size)
    except ValueError as error:
        raise UserError(f"--size {size} is not usable: {error}.") from None
    with Display() as display:
        ensure_demo_take(folder, DemoOptions(long_side, length, cameras), flags["overwrite"], display.show)
        display.say(f"The demo take is in {folder}")
