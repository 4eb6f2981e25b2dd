"""`view` and `render`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from volucap_gs.cli import flags
from volucap_gs.cli.edit_flags import EditArguments
from volucap_gs.cli.export import FromAxes, Source
from volucap_gs.cli.flags import option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import OUTPUT, flag

if TYPE_CHECKING:
    from volucap_gs.runs.events import Event, Listener

app = typer.Typer()

VIEWER, CAMERA, TIME = "Viewer", "Camera", "Time"


@dataclass(frozen=True)
class ServerArguments:
    host: str = flag(
        VIEWER, "0.0.0.0 lets the network watch, with no password. Default: this computer.", "ADDRESS", "127.0.0.1"
    )
    port: int = flag(VIEWER, "Default: 8080. If it is taken, the next free one.", default=8080, min=0, max=65535)
    browser: bool = flag(VIEWER, "Open the page in the browser (default).", default=True)


@dataclass(frozen=True)
class LiveArguments(ServerArguments):
    live: bool = flag(VIEWER, "Show the splats in the browser as they train.", default=False, name="--live")


Background = Annotated[str | None, option(OUTPUT, "Like white or 00b140. Default: dark grey; none in PNGs.", "COLOUR")]


def announce(url: str, is_public: bool, browser: bool) -> None:
    print(f"The viewer is at {url}", flush=True)
    if is_public:
        print("Warning: anyone who can reach this computer can watch; there is no password.", flush=True)
    if browser and sys.stdout.isatty():  # a script or a farm job has nobody to show it to
        typer.launch(url)


@contextmanager
def with_live_view(name: str, viewer: LiveArguments, listener: "Listener") -> Iterator["Listener"]:
    """With --live, a listener that also feeds a viewer page."""
    if not viewer.live:
        yield listener
        return
    from volucap_gs.viewer.live import LiveView
    from volucap_gs.viewer.server import serving

    def notify_both(event: "Event") -> None:
        listener(event)
        live.on_event(event)

    live = LiveView(name)
    with serving(viewer.host, viewer.port, live.app) as address:
        announce(*address, viewer.browser)
        yield notify_both


@app.command()
@with_flags()
def view(
    source: Source,
    from_axes: FromAxes = None,
    fps: flags.Fps = None,
    background: Background = None,
    device: flags.Device = "auto",
    *,
    server: ServerArguments,
    edits: EditArguments,
) -> None:
    """Look at a sequence in the browser: play it, edit it, compare it with the photographs, set a camera path."""
    from volucap_gs.cli.display import Display
    from volucap_gs.sequences.opening import open_sequence
    from volucap_gs.sequences.with_rig import SequenceWithRig
    from volucap_gs.viewer.server import serving
    from volucap_gs.viewer.session import Viewer

    with Display(can_resume=False) as display:
        edit, opened = edits.resolved(), SequenceWithRig(open_sequence(source, from_axes, fps), source)
        viewer = Viewer(opened, edit, background, device, display.show)
    with serving(server.host, server.port, viewer.app) as address, suppress(KeyboardInterrupt):
        announce(*address, server.browser)
        print("Press Ctrl+C to stop.", flush=True)
        while True:
            time.sleep(3600)  # unlike a wait for a lock, Ctrl+C ends this on Windows too


@app.command()
@with_json("render")
@with_flags()
def render(
    context: typer.Context,
    source: Source,
    out: Annotated[Path, option(OUTPUT, "An .mp4, a .png for one still, or a folder for RGBA PNGs.")],
    from_axes: FromAxes = None,
    camera: Annotated[str | None, option(CAMERA, "A camera of the rig, like CAM07 or 7.", "NAME")] = None,
    as_shot: Annotated[bool, option(CAMERA, "Do not rotate a sideways --camera upright.", name="--as-shot")] = False,
    path: Annotated[Path | None, option(CAMERA, "A camera path, saved by view or typed.", "FILE")] = None,
    # Numbers are parsed later, so that a decimal comma is accepted.
    degrees: Annotated[
        str | None, option(CAMERA, "The orbit's arc. Default: 72 a second, up to 360.", "NUMBER")
    ] = None,
    angle: Annotated[str | None, option(CAMERA, "Where the orbit starts. Default: 0, on +Z.", "DEGREES")] = None,
    elevation: Annotated[str | None, option(CAMERA, "The orbit's; below 0 it looks up. Default: 5.", "DEGREES")] = None,
    distance: Annotated[str | None, option(CAMERA, "The orbit's. Default: to fit the subject.", "METRES")] = None,
    freeze: Annotated[str | None, option(TIME, "Stop time at this frame.", "FRAME")] = None,
    speed: Annotated[str | None, option(TIME, "0.25 is slow motion. Default: 1.", "NUMBER")] = None,
    seconds: Annotated[
        str | None, option(TIME, "The length. Default: the path's or the take's; 5 if frozen.", "NUMBER")
    ] = None,
    repeat: Annotated[
        bool, option(TIME, "Repeat a take that ends early, instead of holding its last frame.", name="--repeat")
    ] = False,
    size: Annotated[str | None, option(OUTPUT, "Or the long side. Default: 1920x1080, or a --camera's.", "WxH")] = None,
    fps: Annotated[str | None, option(OUTPUT, "Images a second. Default: the take's frame rate.", "NUMBER")] = None,
    background: Background = None,
    burn_in: Annotated[bool, option(OUTPUT, "Overlay the take's name, timecode and frame.", name="--burn-in")] = False,
    audio: Annotated[
        Path | None, option(OUTPUT, "The take's sound, from its first frame. Default: the run's.", "FILE")
    ] = None,
    silent: Annotated[bool, option(OUTPUT, "Leave the sound out.", name="--silent")] = False,
    device: flags.Device = "auto",
    overwrite: Annotated[bool, option(OUTPUT, "Replace an earlier render.", name="--overwrite")] = False,
    *,
    edits: EditArguments,
) -> None:
    """Render a sequence as an MP4 or PNGs, from an orbit (default), a camera of the rig or a path."""
    from volucap_gs.cli.display import Display
    from volucap_gs.video.options import VideoOptions
    from volucap_gs.video.renderer import open_with_rig, render_video

    options, edit = VideoOptions.of(context.params), edits.resolved()
    with Display(can_resume=False) as display:
        add_result(**render_video(open_with_rig(source, from_axes, options.fps), edit, options, display.show)._asdict())
