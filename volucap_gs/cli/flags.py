"""Every flag, declared once. None means "not given", so that a profile's value can show through."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from volucap_gs.core.choices import Axes, MaskSource, Mode, PointSource, StrategyName

INPUT, MASKS, TRAINING, FOUR_D, OUTPUT = "Input", "Masks", "Training", "Training with --mode 4dgs", "Output"
DEFAULT_OUT_ROOT = Path("volucap-out")


def _flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, case_sensitive=False, **more)


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text.lower()):
        raise typer.BadParameter("choose auto, cpu, cuda or cuda:N")
    return text.lower()


TakeName = Annotated[str, typer.Argument(metavar="TAKE", help="A take's folder, or its name under --root.")]
Root = Annotated[Path | None, _flag(INPUT, "The folder that holds the takes.", envvar="VOLUCAP_GS_ROOT")]
Calibration = Annotated[Path | None, _flag(INPUT, "A calibration kept outside the take.", metavar="FILE|FOLDER")]
Mapping = Annotated[str | None, _flag(INPUT, "A rig mapping, for a calibration XML of your own.", metavar="NAME|FILE")]
Up = Annotated[
    str | None, _flag(INPUT, "Which way is up in the calibration, like z or -y. Default: found.", metavar="AXIS")
]
MetresPerUnit = Annotated[
    str | None, _flag(INPUT, "0.001 for a calibration in millimetres. Default: found.", metavar="NUMBER")
]
Floor = Annotated[
    str | None, _flag(INPUT, "Its height along up, in the calibration's units. Default: found.", metavar="NUMBER")
]
Pattern = Annotated[str | None, _flag(INPUT, 'Where the images are, like "shots/{frame}/img_{camera}.jpg".')]
Undistorted = Annotated[
    bool | None, _flag(INPUT, "The images are already free of lens distortion.", "--undistorted/--distorted")
]
Fps = Annotated[
    str | None,
    _flag(
        INPUT,
        "Frames to a second of the performance; export samples a 4dgs model at this rate. Default: as stored, or 25.",
        metavar="NUMBER",
    ),
]
Cameras = Annotated[str | None, _flag(INPUT, "Like CAM01,CAM07 or 1,7 or CAM1*. Default: all.", metavar="NAMES")]
SkipCameras = Annotated[
    str | None, _flag(INPUT, "Leave these out, like CAM07,CAM12 or 7,12 or CAM1*. Default: none.", metavar="NAMES")
]
OnlyCameras = Annotated[str | None, _flag(INPUT, "Use only these, named likewise. Default: all.", metavar="NAMES")]
CalibCheck = Annotated[
    bool,
    _flag(
        INPUT,
        "Stop on a calibration that does not fit, and leave out bumped cameras (default).",
        "--calib-check/--no-calib-check",
    ),
]
Frames = Annotated[str | None, _flag(INPUT, "Like 7, 1-12 or 1-3,8. Default: all.", metavar="RANGE")]
Res = Annotated[
    str | None, _flag(INPUT, "Cap on the long side; never enlarges. Default: 4k.", metavar="1k|2k|4k|6k|PIXELS")
]
Points = Annotated[
    PointSource | None, _flag(INPUT, "Where splats start. Default: a COLMAP model's points, if any, and the hull.")
]

Masks = Annotated[MaskSource | None, _flag(MASKS, "Default: auto, which is the given ones, or else the plate's.")]
MaskPattern = Annotated[str | None, _flag(MASKS, "Where the given masks are, as in --pattern. Default: masks/.")]
CleanPlate = Annotated[Path | None, _flag(MASKS, "Images of the empty stage, kept outside the take.", metavar="FOLDER")]
Overrides = Annotated[
    Path | None, _flag(MASKS, "Fixed masks, which win. Default: <out root>/<take>/overrides.", metavar="FOLDER")
]
SamModel = Annotated[
    str | None,
    _flag(MASKS, "SAM 2.1's hub name or folder. Default: facebook/sam2.1-hiera-tiny.", metavar="NAME|FOLDER"),
]

Profile = Annotated[
    str | None, _flag(TRAINING, "preview, production, thesis, wardrobe or a TOML file. Flags win.", metavar="NAME|FILE")
]
TakeMode = Annotated[
    Mode | None, _flag(TRAINING, "Follow splats from frame to frame (default), train each afresh, or train a 4D model.")
]
Strategy = Annotated[StrategyName | None, _flag(TRAINING, "How splats are added and removed. Default: mcmc.")]
MaxSplats = Annotated[str | None, _flag(TRAINING, "A ceiling, like 3000k (default), 3m or 3000000.", metavar="COUNT")]
SplatDensity = Annotated[float | None, _flag(TRAINING, "Multiplies the automatic splat count. Default: 1.")]
FillBudget = Annotated[bool | None, _flag(TRAINING, "Grow to --max-splats exactly.", "--fill-budget/--no-fill-budget")]
Steps = Annotated[
    str | None,
    _flag(TRAINING, "Steps for a frame trained from scratch. Default: to suit data and device.", metavar="COUNT"),
]
ShDegree = Annotated[int | None, _flag(TRAINING, "View-dependent colour, 0 to 3. Default: 1.")]
Seed = Annotated[int | None, _flag(TRAINING, "For the random choices. Default: 0.")]
Holdout = Annotated[
    int | None, _flag(TRAINING, "Cameras kept out for an honest score, rounded up to whole stereo pairs. Default: 0.")
]
OverPlate = Annotated[
    bool | None,
    _flag(TRAINING, "Learn hair and glass from the clean plate, if any (default).", "--over-plate/--no-over-plate"),
]
CorrectCameras = Annotated[
    bool | None,
    _flag(TRAINING, "Learn each camera's colour and aim (default).", "--correct-cameras/--no-correct-cameras"),
]
TakeCrop = Annotated[
    str | None,
    _flag(TRAINING, "Keep only the stage's cylinder, or a box: metres, Y up.", metavar="stage|X0,Y0,Z0,X1,Y1,Z1"),
]
Device = Annotated[str, _flag(TRAINING, "Default: auto.", metavar="auto|cpu|cuda|cuda:N", callback=_device)]

Iterations = Annotated[
    str | None, _flag(FOUR_D, "Joint steps for each window. Default: to suit --steps and its length.", metavar="COUNT")
]
CoarseIterations = Annotated[
    str | None, _flag(FOUR_D, "Steps of each window's static warm-up. Default: 40% of --steps.", metavar="COUNT")
]
BatchSize = Annotated[int | None, _flag(FOUR_D, "Views in a joint step. Default: 2.")]
DensifyUntil = Annotated[
    str | None, _flag(FOUR_D, "The joint step at which splats stop being added. Default: half way.", metavar="STEP")
]
OpacityResetInterval = Annotated[
    str | None,
    _flag(FOUR_D, "Joint steps between opacity resets, with --strategy adc. Default: none.", metavar="COUNT"),
]
Window = Annotated[int | None, _flag(FOUR_D, "The most frames that share one set of splats. Default: 12.")]

Out = Annotated[Path | None, _flag(OUTPUT, "The run's folder. Default: <out root>/<take>/<settings>.")]
OutRoot = Annotated[Path, _flag(OUTPUT, "Where runs go without --out. Default: volucap-out.", envvar="VOLUCAP_GS_OUT")]
ExportAxes = Annotated[Axes | None, _flag(OUTPUT, "The PLYs' axes. Default: y-down, upright in SuperSplat.")]
Ply = Annotated[bool | None, _flag(OUTPUT, "Keep a PLY file a frame beside the .vgs (default).", "--ply/--no-ply")]
Audio = Annotated[
    Path | None,
    _flag(OUTPUT, "The take's sound, from its first frame; a trimmed WAV goes beside the .vgs.", metavar="FILE"),
]
Quality = Annotated[float | None, _flag(OUTPUT, "Of the .vgs, 0 to 100: higher is finer and larger. Default: 50.")]
PadSh = Annotated[bool | None, _flag(OUTPUT, "Pad to SH degree 3, for viewers that assume it.", "--pad-sh/--no-pad-sh")]
Colmap = Annotated[bool | None, _flag(OUTPUT, "Write a COLMAP model a frame (default).", "--colmap/--no-colmap")]
Text = Annotated[bool | None, _flag(OUTPUT, "COLMAP models as text. Default: binary.", "--text/--binary")]
KeepImages = Annotated[
    bool | None, _flag(OUTPUT, "Also write undistorted images, as prepare does.", "--keep-images/--no-keep-images")
]
Overwrite = Annotated[bool, _flag(OUTPUT, "Replace results that were made with other settings.", "--overwrite")]


Command = Callable[..., None]


def _shared(**declared: Any) -> Callable[[Command], Command]:
    """A decorator that gives a command those of these flags that it lacks. It finds them in `context.params`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in declared.items()
            if name not in signature.parameters
        ]

        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            command(**{name: values[name] for name in signature.parameters})

        vars(with_flags)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *added])
        return with_flags

    return decorate


finds_take = _shared(calibration=Calibration, mapping=Mapping, pattern=Pattern, mask_pattern=MaskPattern, fps=Fps)
reads_views = _shared(
    undistorted=Undistorted,
    up=Up,
    metres_per_unit=MetresPerUnit,
    floor=Floor,
    skip_cameras=SkipCameras,
    only_cameras=OnlyCameras,
    masks=Masks,
    cleanplate=CleanPlate,
    overrides=Overrides,
    sam_model=SamModel,
    res=Res,
    profile=Profile,
)
_trains_frames = _shared(
    points=Points,
    strategy=Strategy,
    max_splats=MaxSplats,
    splat_density=SplatDensity,
    fill_budget=FillBudget,
    steps=Steps,
    sh_degree=ShDegree,
    seed=Seed,
    holdout=Holdout,
    over_plate=OverPlate,
    correct_cameras=CorrectCameras,
    crop=TakeCrop,
)
_trains_windows = _shared(
    iterations=Iterations,
    coarse_iterations=CoarseIterations,
    batch_size=BatchSize,
    densify_until=DensifyUntil,
    opacity_reset_interval=OpacityResetInterval,
    window=Window,
)


def trains(command: Command) -> Command:
    """A command that has --mode gets the flags of 4dgs too."""
    command = _trains_frames(command)
    return _trains_windows(command) if "mode" in inspect.signature(command).parameters else command
