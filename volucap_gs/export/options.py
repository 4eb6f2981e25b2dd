"""The options of `export`, validated and with defaults."""

from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from volucap_gs.config.settings import Number, StrictModel
from volucap_gs.core.choices import IMPORTER_PRESETS, SUFFIXES, Axes, Format, Importer, ImporterPreset
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import parse_count, size_text
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.runs.groups import require_quality

_SIZE_FLAGS = {"quality": "--quality", "target_mb": "--target-mb", "total_mb": "--total-mb"}


def format_from_suffix(path: Path) -> Format | None:
    return next((format for format, suffixes in SUFFIXES.items() if path.name.lower().endswith(suffixes)), None)


class SizeLimit(NamedTuple):
    bytes: float  # those that are left for the splats
    flag: str
    asked_mb: float

    def too_small(self) -> UserError:
        return UserError(f"{self.flag} leaves no room for any splats: raise it, or choose fewer --frames.")


class ExportOptions(StrictModel):
    out: Path
    format: Format | None = None
    importer: Importer | None = None
    axes: Axes | None = None
    scale: Number | None = Field(None, gt=0)
    sh_degree: int | None = None
    pad_sh: bool | None = None
    quality: Number | None = None
    target_mb: Number | None = Field(None, gt=0)
    total_mb: Number | None = Field(None, gt=0)
    proxy: bool = False
    proxy_triangles: Annotated[int, BeforeValidator(parse_count)] = Field(10_000, ge=100, le=200_000)
    overwrite: bool = False
    fps: float | str | None = None

    def model_post_init(self, _: object) -> None:
        require_quality(self.quality)
        if self.sh_degree not in (None, *range(MAX_DEGREE + 1)):
            raise UserError(f"--sh-degree {self.sh_degree} is out of range: choose from 0 to {MAX_DEGREE}.")
        format, given = self.chosen_format, [name for name in _SIZE_FLAGS if getattr(self, name) is not None]
        if len(given) > 1:
            raise UserError(f"{_SIZE_FLAGS[given[0]]} and {_SIZE_FLAGS[given[1]]} both set the size: give one of them.")
        if not format.is_coded and self.quality is not None:
            raise UserError(f"--quality is for --format vgs or web, not {format}.")
        if format is Format.GLTF and given:
            raise UserError(f"{_SIZE_FLAGS[given[0]]} is for splats: set a mesh's size with --proxy-triangles.")
        if "proxy_triangles" in self.model_fields_set and not (self.proxy or format is Format.GLTF):
            raise UserError("--proxy-triangles is for a proxy mesh: add --proxy, or leave it out.")
        if format.is_on_stage and (self.axes not in (None, Axes.Y_UP) or self.scale not in (None, 1)):
            if format is Format.GLTF:
                raise UserError("glTF is always Y up and in metres: leave out --axes and --scale.")
            raise UserError("A .vgs is always Y up and in metres: give --axes and --scale when you export from it.")
        opens_ply = self.chosen_format is Format.PLY and self.importer is not Importer.WEB
        if self.preset and self.chosen_format is not self.preset.format and not opens_ply:
            raise UserError(f"--for {self.importer} does not write {self.chosen_format}: leave out --format or --for.")

    def size_limit(self, bytes_beside: int) -> SizeLimit | None:
        if self.target_mb:
            return SizeLimit(1e6 * self.target_mb, "--target-mb", self.target_mb)
        if self.total_mb and 1e6 * self.total_mb <= bytes_beside:
            raise UserError(
                f"--total-mb {self.total_mb:g} is under the {size_text(bytes_beside)} of the other files: raise it."
            )
        return SizeLimit(1e6 * self.total_mb - bytes_beside, "--total-mb", self.total_mb) if self.total_mb else None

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
        default = Axes.Y_UP if self.chosen_format is Format.USD or self.chosen_format.is_on_stage else Axes.Y_DOWN
        return self.axes or (self.preset.axes if self.preset else default)

    @property
    def mirrors(self) -> bool:
        return bool(self.preset and self.preset.is_left_handed and not self.axes)

    @property
    def pads_sh(self) -> bool:
        return bool(self.preset and self.preset.assumes_sh_3) if self.pad_sh is None else self.pad_sh
