"""The options of `export`, validated and with defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.core.choices import IMPORTER_PRESETS, SUFFIXES, Axes, Format, Importer, ImporterPreset
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.runs.groups import require_quality


def format_from_suffix(path: Path) -> Format | None:
    return next((format for format, suffixes in SUFFIXES.items() if path.name.lower().endswith(suffixes)), None)


@dataclass(frozen=True)
class ExportOptions:
    out: Path
    format: Format | None = None
    importer: Importer | None = None
    frames: str | None = None
    axes: Axes | None = None
    scale: float | None = None
    crop: Sequence[str] = ()
    remove: Sequence[str] = ()
    sh_degree: int | None = None
    pad_sh: bool | None = None
    quality: float | None = None
    target_mb: float | None = None
    overwrite: bool = False
    fps: float | str | None = None

    def __post_init__(self) -> None:
        require_quality(self.quality)
        for flag, value in {"--scale": self.scale, "--target-mb": self.target_mb}.items():
            if value is not None and not 0 < value < math.inf:
                raise UserError(f"{flag} {value:g} is not usable: give a number above 0.")
        if self.sh_degree not in (None, *range(MAX_DEGREE + 1)):
            raise UserError(f"--sh-degree {self.sh_degree} is out of range: choose from 0 to {MAX_DEGREE}.")
        if self.quality is not None and self.target_mb is not None:
            raise UserError("--quality and --target-mb both set the size: give one of them.")
        if not self.chosen_format.is_coded and (self.quality, self.target_mb) != (None, None):
            raise UserError(f"--quality and --target-mb are for --format vgs or web, not {self.chosen_format}.")
        if self.chosen_format.is_coded and (self.axes not in (None, Axes.Y_UP) or self.scale not in (None, 1)):
            raise UserError("A .vgs is always Y up and in metres: give --axes and --scale when you export from it.")
        opens_ply = self.chosen_format is Format.PLY and self.importer is not Importer.WEB
        if self.preset and self.chosen_format is not self.preset.format and not opens_ply:
            raise UserError(f"--for {self.importer} does not write {self.chosen_format}: leave out --format or --for.")

    @property
    def preset(self) -> ImporterPreset | None:
        return IMPORTER_PRESETS[self.importer] if self.importer else None

    @property
    def chosen_format(self) -> Format:
        if chosen := self.format or (self.preset.format if self.preset else format_from_suffix(self.out)):
            return chosen
        raise UserError(f"Say what to write: add --format ({', '.join(Format)}) or --for ({', '.join(Importer)}).")

    @property
    def chosen_axes(self) -> Axes:
        default = Axes.Y_UP if self.chosen_format is Format.USD or self.chosen_format.is_coded else Axes.Y_DOWN
        return self.axes or (self.preset.axes if self.preset else default)

    @property
    def mirrors(self) -> bool:
        return bool(self.preset and self.preset.is_left_handed and not self.axes)

    @property
    def pads_sh(self) -> bool:
        return bool(self.preset and self.preset.assumes_sh_3) if self.pad_sh is None else self.pad_sh
