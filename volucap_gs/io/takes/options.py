"""What an operator can say about where a take's parts are, and how to read them."""

from dataclasses import dataclass, field
from pathlib import Path

from volucap_gs.io.takes.cameras import CameraChoice
from volucap_gs.scene.stage import NO_HINTS, StageHints


@dataclass(frozen=True)
class Sources:
    calibration: Path | None = None
    mapping: str | None = None
    cleanplate: Path | None = None
    pattern: str | None = None
    mask_pattern: str | None = None
    fps: float | None = None


@dataclass(frozen=True)
class TakeOptions:
    """What is `given` wins over what the take holds, and that over what is `shared`."""

    given: Sources = Sources()
    shared: Sources = Sources()
    overrides: Path | None = None
    out_root: Path | None = None  # where the overrides are, unless they are named or in the take
    undistorted: bool = False
    reads_masks: bool = True  # masks that will not be used must not cost a view
    hints: StageHints = NO_HINTS
    cameras: CameraChoice = field(default_factory=CameraChoice)


AS_FOUND = TakeOptions()
