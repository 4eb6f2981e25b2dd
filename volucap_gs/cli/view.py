"""`view` and `render`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs.cli import flags
from volucap_gs.cli.export import Crop, FromAxes, Remove, Source

app = typer.Typer()

VIEWER, CAMERA, TIME = "Viewer", "Camera", "Time"
LOOPBACK, USUAL_PORT = "127.0.0.1", 8080


def _flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def _number(panel: str, text: str, unit: str = "NUMBER") -> Any:
    """Read later, so that a decimal comma will do."""
    return _flag(panel, text, metavar=unit)


Live = Annotated[bool, _flag(VIEWER, "Show the splats in the browser as they train.", "--live")]
Host = Annotated[
    str,
    _flag(VIEWER, "0.0.0.0 lets the network watch, with no password. Default: this computer.", metavar="ADDRESS"),
]
Port = Annotated[int, _flag(VIEWER, "Default: 8080. If it is taken, the next free one.", min=0, max=65535)]
Browser = Annotated[bool, _flag(VIEWER, "Open the page in the browser (default).", "--browser/--no-browser")]
Background = Annotated[
    str | None, _flag(flags.OUTPUT, "Like white or 00b140. Default: dark grey; none in PNGs.", metavar="COLOUR")
]

Out = Annotated[Path, _flag(flags.OUTPUT, "An .mp4, a .png for one still, or a folder for RGBA PNGs.")]
Size = Annotated[
    str | None, _flag(flags.OUTPUT, "Or the long side alone. Default: 1920x1080, or a --camera's.", metavar="WxH")
]
Fps = Annotated[str | None, _number(flags.OUTPUT, "Images a second. Default: the take's frame rate.")]
BurnIn = Annotated[bool, _flag(flags.OUTPUT, "Write the take, timecode and frame into the image.", "--burn-in")]
Audio = Annotated[
    Path | None, _flag(flags.OUTPUT, "The take's sound, from its first frame. Default: the run's.", metavar="FILE")
]
Silent = Annotated[bool, _flag(flags.OUTPUT, "Leave the sound out.", "--silent")]
Overwrite = Annotated[bool, _flag(flags.OUTPUT, "Replace an earlier render.", "--overwrite")]

RigCamera = Annotated[str | None, _flag(CAMERA, "A camera of the rig, like CAM07 or 7.", metavar="NAME")]
AsShot = Annotated[bool, _flag(CAMERA, "Do not turn a --camera that lies on its side upright.", "--as-shot")]
KeyedPath = Annotated[Path | None, _flag(CAMERA, "A camera path, saved by view or typed.", metavar="FILE")]
Degrees = Annotated[str | None, _number(CAMERA, "How far the orbit turns. Default: 72 a second, up to 360.")]
Angle = Annotated[str | None, _number(CAMERA, "Where the orbit starts. Default: 0, on +Z.", "DEGREES")]
Elevation = Annotated[str | None, _number(CAMERA, "The orbit's; below 0 it looks up. Default: 5.", "DEGREES")]
Distance = Annotated[str | None, _number(CAMERA, "The orbit's. Default: the subject fills the image.", "METRES")]

Freeze = Annotated[str | None, _number(TIME, "Stop time at this frame.", "FRAME")]
Speed = Annotated[str | None, _number(TIME, "0.25 is slow motion. Default: 1.")]
Seconds = Annotated[str | None, _number(TIME, "The length. Default: the path's or the take's; 5 if frozen.")]
Loop = Annotated[bool, _flag(TIME, "Repeat a take that ends early, instead of holding its last frame.", "--loop")]


def announce(url: str, is_public: bool, browser: bool) -> None:
    print(f"The viewer is at {url}", flush=True)
    if is_public:
        print("Warning: anyone who can reach this computer can watch; there is no password.", flush=True)
    if browser and sys.stdout.isatty():  # a script or a farm job has nobody to show it to
        typer.launch(url)


@app.command()
def view(
    source: Source,
    frames: flags.Frames = None,
    from_axes: FromAxes = None,
    fps: flags.Fps = None,
    background: Background = None,
    device: flags.Device = "auto",
    host: Host = LOOPBACK,
    port: Port = USUAL_PORT,
    browser: Browser = True,
) -> None:
    """Look at a sequence in the browser: play it, compare it with the photographs, set a crop box or a camera path."""
    from volucap_gs.sequences.opening import open_sequence
    from volucap_gs.sequences.with_rig import SequenceWithRig
    from volucap_gs.viewer.server import serving
    from volucap_gs.viewer.session import Viewer

    viewer = Viewer(SequenceWithRig(open_sequence(source, from_axes, fps), source), frames, background, device)
    with serving(host, port, viewer.attend) as address, suppress(KeyboardInterrupt):
        announce(*address, browser)
        print("Press Ctrl+C to stop.", flush=True)
        while True:
            time.sleep(3600)  # unlike a wait for a lock, Ctrl+C ends this on Windows too


@app.command()
def render(
    context: typer.Context,
    source: Source,
    out: Out,
    frames: flags.Frames = None,
    crop: Crop = None,
    remove: Remove = None,
    from_axes: FromAxes = None,
    camera: RigCamera = None,
    as_shot: AsShot = False,
    path: KeyedPath = None,
    degrees: Degrees = None,
    angle: Angle = None,
    elevation: Elevation = None,
    distance: Distance = None,
    freeze: Freeze = None,
    speed: Speed = None,
    seconds: Seconds = None,
    loop: Loop = False,
    size: Size = None,
    fps: Fps = None,
    background: Background = None,
    burn_in: BurnIn = False,
    audio: Audio = None,
    silent: Silent = False,
    device: flags.Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Render a sequence as an MP4 or PNGs, from an orbit (default), a camera of the rig or a path."""
    from volucap_gs.cli.display import Display
    from volucap_gs.video.options import VideoOptions
    from volucap_gs.video.renderer import open_with_rig, render_video

    options = VideoOptions.of(context.params)
    with Display() as display:
        try:
            render_video(open_with_rig(source, from_axes, options.fps), options, display.show)
        except KeyboardInterrupt:  # the display's own words would promise to resume
            raise typer.Abort from None
