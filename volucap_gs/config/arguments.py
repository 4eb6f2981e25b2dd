"""The flags that commands share, each declared once, as frozen and picklable values.

None means "not given", so that a profile or the studio settings can supply the value. Counts and rates stay text
until `config.settings` validates them. This file imports nothing heavy, so that `--help` stays quick.
"""

# ruff: noqa: RUF009 (`flag` returns a dataclass field)

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from volucap_gs.core.choices import (
    Axes,
    ColourMatrix,
    MaskSource,
    Mode,
    Orientation,
    Part,
    PointSource,
    PriorUse,
    StrategyName,
)

INPUT, MASKS, TRAINING, FOUR_D, OUTPUT = "Input", "Masks", "Training", "Training with --mode 4dgs", "Output"
DEFAULT_OUT_ROOT = Path("volucap-out")


def flag(panel: str, text: str, metavar: str | None = None, default: Any = None, **more: Any) -> Any:
    """A field that is also a flag of the same name. Its metadata holds the parameters of `cli.flags.option`."""
    return field(default=default, metadata={"panel": panel, "text": text, "metavar": metavar, **more})


@dataclass(frozen=True, kw_only=True)
class SourceArguments:
    """Where a take and its parts are."""

    root: Path | None = flag(INPUT, "The folder that holds the takes.", envvar="VOLUCAP_GS_ROOT")
    calibration: Path | None = flag(INPUT, "A calibration kept outside the take.", "FILE|FOLDER")
    mapping: str | None = flag(INPUT, "A rig mapping, for a calibration XML of your own.", "NAME|FILE")
    pattern: str | None = flag(INPUT, 'Where the images are, like "shots/{frame}/img_{camera}.jpg".')
    mask_pattern: str | None = flag(MASKS, "Where the given masks are, as in --pattern. Default: masks/.")
    frame_offset: str | None = flag(INPUT, "Sync a camera: with CAM07=-1, its frame 5 is its file 4.", "NAME=N,...")
    orientation: Orientation | None = flag(
        INPUT, "Obey EXIF and rotation flags, or use the stored pixels. Default: auto."
    )
    bit_depth: int | None = flag(INPUT, "Of the values in 16-bit images. Default: found.", min=8, max=16)
    colour_matrix: ColourMatrix | None = flag(INPUT, "Of videos that state none. Default: by their size.")
    fps: str | None = flag(
        INPUT, "The capture's frame rate; export samples a 4dgs model at it. Default: as stored, or 25.", "NUMBER"
    )


@dataclass(frozen=True, kw_only=True)
class ViewArguments:
    """How its views are read."""

    undistorted: bool | None = flag(
        INPUT, "The images are already free of lens distortion.", name="--undistorted/--distorted"
    )
    up: str | None = flag(INPUT, "Which way is up in the calibration, like z or -y. Default: found.", "AXIS")
    metres_per_unit: str | None = flag(INPUT, "0.001 for a calibration in millimetres. Default: found.", "NUMBER")
    floor: str | None = flag(INPUT, "Its height along up, in the calibration's units. Default: found.", "NUMBER")
    skip_cameras: str | None = flag(
        INPUT, "Leave these out, like CAM07,CAM12 or 7,12 or CAM1*. Default: none.", "NAMES"
    )
    only_cameras: str | None = flag(INPUT, "Use only these, named likewise. Default: all.", "NAMES")
    masks: MaskSource | None = flag(MASKS, "Default: auto, which is the given ones, or else the plate's.")
    cleanplate: Path | None = flag(MASKS, "Images of the empty stage, kept outside the take.", "FOLDER")
    overrides: Path | None = flag(MASKS, "Fixed masks, which win. Default: <out root>/<take>/overrides.", "FOLDER")
    sam_model: str | None = flag(
        MASKS, "SAM 2.1's hub name or folder. Default: facebook/sam2.1-hiera-tiny.", "NAME|FOLDER"
    )
    res: str | None = flag(INPUT, "Cap on the long side; never enlarges. Default: 4k.", "1k|2k|4k|6k|PIXELS")
    profile: str | None = flag(
        TRAINING, "preview, production, thesis, wardrobe, elite or a TOML file. Flags win.", "NAME|FILE"
    )


@dataclass(frozen=True, kw_only=True)
class TrainingArguments:
    """How one frame is trained."""

    calib_check: bool = flag(
        INPUT, "Stop on a calibration that does not fit, and leave out bumped cameras (default).", default=True
    )
    points: PointSource | None = flag(INPUT, "Initial points. Default: a COLMAP model's, if any, and the visual hull.")
    strategy: StrategyName | None = flag(TRAINING, "How splats are added and removed. Default: mcmc.")
    max_splats: str | None = flag(TRAINING, "The most in a frame, like 3000k (default), 3m or 3000000.", "COUNT")
    splat_density: float | None = flag(TRAINING, "Multiplies the automatic splat count. Default: 1.")
    fill_budget: bool | None = flag(TRAINING, "Grow to --max-splats exactly.")
    steps: str | None = flag(TRAINING, "For a frame trained from scratch. Default: to suit data and device.", "COUNT")
    sh_degree: int | None = flag(TRAINING, "View-dependent colour, 0 to 3. Default: 1.")
    seed: int | None = flag(TRAINING, "For the random choices. Default: 0.")
    holdout: int | None = flag(TRAINING, "Cameras held out for scoring, rounded up to whole stereo pairs. Default: 0.")
    over_plate: bool | None = flag(TRAINING, "Learn hair and glass from the clean plate, if any (default).")
    correct_cameras: bool | None = flag(TRAINING, "Learn each camera's colour and aim (default).")
    crop: str | None = flag(
        TRAINING, "Keep only the stage's cylinder, or a box: metres, Y up.", "stage|X0,Y0,Z0,X1,Y1,Z1"
    )


@dataclass(frozen=True, kw_only=True)
class ModeArguments:
    """How frames depend on each other."""

    mode: Mode | None = flag(TRAINING, "Track splats across frames (default), train each alone, or train a 4D model.")
    iterations: str | None = flag(FOUR_D, "Joint steps per window. Default: to suit --steps and its length.", "COUNT")
    coarse_iterations: str | None = flag(FOUR_D, "Static warm-up steps per window. Default: 40% of --steps.", "COUNT")
    batch_size: int | None = flag(FOUR_D, "Views in a joint step. Default: 2.")
    densify_until: str | None = flag(FOUR_D, "The joint step that ends densification. Default: half way.", "STEP")
    opacity_reset_interval: str | None = flag(FOUR_D, "In joint steps, with --strategy adc. Default: none.", "COUNT")
    window: int | None = flag(FOUR_D, "The most frames that share one set of splats. Default: 12.")


@dataclass(frozen=True, kw_only=True)
class RunArguments:
    """Where a run computes and writes."""

    device: str = flag(TRAINING, "Default: auto.", "auto|cpu|cuda|cuda:N", "auto")
    out: Path | None = flag(OUTPUT, "The run's folder. Default: <out root>/<take>/<settings>.")
    out_root: Path = flag(
        OUTPUT, "Where runs go without --out. Default: volucap-out.", default=DEFAULT_OUT_ROOT, envvar="VOLUCAP_GS_OUT"
    )
    overwrite: bool = flag(OUTPUT, "Replace results of other settings or takes.", default=False, name="--overwrite")


@dataclass(frozen=True, kw_only=True)
class OutputArguments:
    """Which files it writes."""

    axes: Axes | None = flag(OUTPUT, "The PLYs' axes. Default: y-down, upright in SuperSplat.")
    ply: bool | None = flag(OUTPUT, "Keep a PLY file a frame beside the .vgs (default).")
    pad_sh: bool | None = flag(OUTPUT, "Pad to SH degree 3, for viewers that assume it.")
    audio: Path | None = flag(
        OUTPUT, "The take's sound, from its first frame; a trimmed WAV goes beside the .vgs.", "FILE"
    )
    quality: float | None = flag(OUTPUT, "Of the .vgs, 0 to 100: higher is finer and larger. Default: 50.")
    colmap: bool | None = flag(OUTPUT, "Write a COLMAP model a frame (default).")
    text: bool | None = flag(OUTPUT, "COLMAP models as text. Default: binary.", name="--text/--binary")
    keep_images: bool | None = flag(OUTPUT, "Also write undistorted images, as prepare does.")


@dataclass(frozen=True, kw_only=True)
class TakeArguments(SourceArguments, ViewArguments, TrainingArguments, ModeArguments, RunArguments, OutputArguments):
    """All that `take` accepts. A command with fewer flags leaves the others at their defaults."""

    frames: str | None = flag(INPUT, "Like 7, 1-12 or 1-3,8. Default: all.", "RANGE")
    redo: str | None = flag(OUTPUT, "Let these finished frames be made again from less, or over an edit.", "RANGE")


@dataclass(frozen=True, kw_only=True)
class ModelArguments:
    models: Path | None = flag(
        INPUT, "Holds the models, so that none is downloaded.", "FOLDER", envvar="VOLUCAP_GS_MODELS"
    )


@dataclass(frozen=True, kw_only=True)
class AvatarArguments(ModelArguments):
    performer: str | None = flag(INPUT, "Of several, the id that `skeleton` gives; or one for each take.", "ID,...")
    occlusion_masks: Path | None = flag(
        MASKS, "White where the performer is hidden. Default: the take's occlusions/.", "FOLDER"
    )
    coarse: bool = flag(TRAINING, "Stop after the first stage: one appearance.", default=False, name="--coarse")
    part: Part = flag(TRAINING, "The whole body (default), or head and shoulders.", default=Part.BODY)
    prior: Path | None = flag(TRAINING, "From `prior train`: it fills in what few pictures leave out.", "FILE.prior")
    prior_use: PriorUse | None = flag(TRAINING, "Its learned start (default), its enhancer, or both.")


@dataclass(frozen=True, kw_only=True)
class PriorArguments(ModelArguments):
    generated: int | None = flag(INPUT, "Train on this many generated people, beside any takes.", "COUNT")


@dataclass(frozen=True, kw_only=True)
class MotionArguments(ModelArguments):
    performer: int | None = flag(INPUT, "Whose motion, if there are several.", "ID")
    animation: str | None = flag(INPUT, "Which of a glTF's, if there are several.", "NAME")
    joint_map: Path | None = flag(INPUT, "Names the joints of an unknown skeleton.", "FILE.toml")
    refine: bool = flag(INPUT, "Fit the poses to a take's images, if they show this avatar (default).", default=True)
    expression: bool = flag(INPUT, "Move the face too, if the avatar and the motion have one (default).", default=True)


OPENING_FLAGS = [each.name for group in (SourceArguments, ViewArguments) for each in fields(group)]
# Those of `TakeArguments` that `avatar animate`, `avatar build` and `prior train` take.
ANIMATE_FLAGS = "frames", *OPENING_FLAGS, "device", "out_root"
_TRAINING = "max_splats", "splat_density", "steps", "seed", "holdout", "over_plate", "correct_cameras"
BUILD_FLAGS = *ANIMATE_FLAGS, *_TRAINING, "out", "overwrite"
PRIOR_FLAGS = *ANIMATE_FLAGS, "steps", "seed", "out", "overwrite"


@dataclass(frozen=True)
class DaskArguments:
    scheduler: str | None = flag("Dask", "Use this Dask scheduler's workers.", "ADDRESS")
    tls_ca_file: Path | None = flag("Dask", "The certificate that Dask trusts.", "FILE", exists=True, dir_okay=False)
    tls_cert: Path | None = flag("Dask", "This machine's certificate.", "FILE", exists=True, dir_okay=False)
    tls_key: Path | None = flag("Dask", "Its private key.", "FILE", exists=True, dir_okay=False)
