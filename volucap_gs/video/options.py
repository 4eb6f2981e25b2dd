"""The options of `render`, validated."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from volucap_gs.config.settings import Number, StrictModel, validate_values
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import parse_rate, parse_resolution
from volucap_gs.scene.viewpoint import DEFAULT_ELEVATION, Size
from volucap_gs.video.path_file import MAX_SECONDS

SIDE_LIMITS = 16, 16384  # H.264's encoder takes no more
_ORBIT = "degrees", "angle", "elevation", "distance"
_TIME = "freeze", "speed", "repeat"
# Each flag, and those that cannot be combined with it.
_EXCLUDES = {"camera": ("path", *_ORBIT), "path": _ORBIT, "freeze": ("frames", "speed", "repeat"), "audio": ("silent",)}


def _parse_size(text: str) -> Size | int:
    """Width and height, or the long side alone."""
    typed = text.strip().lower()
    if match := re.fullmatch(r"(\d+)\s*[x*,:\N{MULTIPLICATION SIGN} ]\s*(\d+)", typed):
        sides = [int(match[1]), int(match[2])]
    elif typed in ("720p", "1080p", "1440p", "2160p"):
        sides = [int(typed[:-1]) * 16 // 9, int(typed[:-1])]
    else:
        try:
            sides = [parse_resolution(typed)]
        except ValueError:
            raise ValueError("write it like 1920x1080, or give the long side, like 4k or 1000") from None
    if not all(SIDE_LIMITS[0] <= side <= SIDE_LIMITS[1] for side in sides):
        raise ValueError(f"a side may have {SIDE_LIMITS[0]} to {SIDE_LIMITS[1]} pixels")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def _is_given(value: Any) -> bool:
    return value is not None and value is not False  # 0 is a value


class VideoOptions(StrictModel):
    out: Path
    size: Annotated[Size | int, BeforeValidator(_parse_size)] | None = None
    fps: Annotated[float, BeforeValidator(parse_rate)] | None = Field(None, ge=0.1, le=240)
    background: str | None = None
    burn_in: bool = False
    audio: Path | None = None
    silent: bool = False
    overwrite: bool = False
    device: str = "auto"

    frames: str | None = None  # as typed; the edit applies it
    freeze: Number | None = None
    speed: Number = Field(1.0, ge=0.001, le=1000)
    seconds: Number | None = Field(None, gt=0, le=MAX_SECONDS)
    repeat: bool = False

    camera: str | None = None
    as_shot: bool = False
    path: Path | None = None
    degrees: Number | None = None
    angle: Number = 0.0
    elevation: Number = Field(DEFAULT_ELEVATION, ge=-89, le=89)
    distance: Number | None = Field(None, gt=0)

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        given = {name: flags[name] for name in cls.model_fields if _is_given(flags.get(name))}
        for name, others in _EXCLUDES.items():
            if name in given and (clashes := [other for other in others if other in given]):
                raise UserError(f"--{name} and --{clashes[0]} do not go together: leave one out.")
        if "as_shot" in given and "camera" not in given:
            raise UserError("--as-shot is for a camera of the rig: add --camera, or leave it out.")
        return validate_values(cls, given, None, given)

    @property
    def time_flags(self) -> list[str]:
        """The time flags that were given."""
        return [f"--{name}" for name in _TIME if name in self.model_fields_set]
