"""The studio settings file: what the takes under one folder share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.config.settings import InputSettings, Rate, StrictModel, Text, read_toml, validate_values
from volucap_gs.core.choices import ColourMatrix, Orientation
from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.names import absolute, child_named
from volucap_gs.io.takes.options import TakeSources

FILE_NAME = "volucap-studio.toml"


def _offsets_text(value: Any) -> Any:
    """A table or a list, as the flag's text."""
    items = [f"{name}={offset}" for name, offset in value.items()] if isinstance(value, dict) else value
    return ",".join(map(str, items)) or "none" if isinstance(items, list) else items


class _StudioFile(InputSettings):
    calibration: Text | None = None
    mapping: Text | None = None
    cleanplate: Text | None = None
    pattern: Text | None = None
    mask_pattern: Text | None = None
    fps: Rate | None = None
    frame_offset: Annotated[Text, BeforeValidator(_offsets_text)] | None = None
    orientation: Annotated[Orientation, BeforeValidator(lambda value: str(value).strip().lower())] | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    colour_matrix: Annotated[ColourMatrix, BeforeValidator(lambda value: str(value).strip()[-3:])] | None = None


class _FpsFlag(StrictModel):
    fps: Rate | None = None


@dataclass(frozen=True)
class Studio:
    files: list[Path]
    sources: TakeSources
    settings: dict[str, Any]


NO_STUDIO = Studio([], TakeSources(), {})


def given_sources(arguments: TakeArguments) -> TakeSources:
    values = {each.name: getattr(arguments, each.name) for each in fields(TakeSources)}
    values["fps"] = validate_values(_FpsFlag, {"fps": arguments.fps}, None, ["fps"]).fps
    return TakeSources(**values)


def read_studio(take: Path, root: Path | None) -> Studio:
    """From the root down to the folder that holds the take; the nearer file wins."""
    above = absolute(take).parents
    depth = above.index(absolute(root)) + 1 if root and absolute(root) in above else 1
    files = [file for folder in reversed(above[:depth]) if (file := _file_in(folder))]
    values: dict[str, Any] = {}
    for file in files:
        values |= _read(file)
    sources = TakeSources(**{each.name: values.pop(each.name) for each in fields(TakeSources) if each.name in values})
    return Studio(files, sources, values)


def _file_in(folder: Path) -> Path | None:
    try:
        # Notepad adds .txt, and Explorer hides it.
        return child_named(folder, FILE_NAME) or child_named(folder, f"{FILE_NAME}.txt")
    except UserError:  # a network share may deny access to the folder above a take
        return None


def _read(file: Path) -> dict[str, Any]:
    values = validate_values(_StudioFile, read_toml(file, "studio settings file"), str(file)).model_dump(
        exclude_unset=True
    )
    for name in ("calibration", "cleanplate", "mapping", "sam_model"):
        if name in values:
            path = absolute(file.parent / values[name].replace("\\", "/"))
            if name in ("calibration", "cleanplate"):
                if not path.exists():
                    raise MissingInput(
                        f"In {file}, the {name} {path} does not exist: give a path from the file's folder."
                    )
                values[name] = path
            elif path.is_file() if name == "mapping" else path.is_dir():  # or else it is a name
                values[name] = str(path)
    return values
