"""Options that locate a take's files and say how to read them."""

from dataclasses import dataclass, field
from pathlib import Path

from volucap_gs.core.choices import ColourMatrix, Orientation
from volucap_gs.io.takes.cameras import CameraChoice
from volucap_gs.scene.stage import NO_HINTS, StageHints


@dataclass(frozen=True)
class TakeSources:
    calibration: Path | None = None
    mapping: str | None = None
    cleanplate: Path | None = None
    pattern: str | None = None
    mask_pattern: str | None = None
    fps: float | None = None
    frame_offset: str | None = None
    orientation: Orientation | None = None
    bit_depth: int | None = None
    colour_matrix: ColourMatrix | None = None


@dataclass(frozen=True)
class TakeOptions:
    """Precedence: `given` (flags), then the take's own files, then `shared` (studio settings)."""

    given: TakeSources = TakeSources()
    shared: TakeSources = TakeSources()
    overrides: Path | None = None
    out_root: Path | None = None  # where the overrides are, unless they are named or in the take
    undistorted: bool = False
    reads_masks: bool = True  # if False, a missing mask does not drop its view
    hints: StageHints = NO_HINTS
    cameras: CameraChoice = field(default_factory=CameraChoice)


DEFAULT_OPTIONS = TakeOptions()
