"""A rig mapping: a TOML file that says where a studio's XML keeps its cameras, and in which conventions."""

import difflib
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from lxml import etree
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import profile_folder
from volucap_gs.io.rigs.parsers import read_text
from volucap_gs.io.rigs.validation import OPENCV_ORDER
from volucap_gs.scene.camera import DIRECTIONS, ours_from_axes
from volucap_gs.scene.stage import parse_up

MAPPING_VERSION = 1
METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}


def _xpath(text: str) -> str:
    try:
        etree.XPath(text)
    except (etree.XPathError, ValueError):
        raise ValueError("it is not an XPath") from None
    return text


def _as_list(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _xpaths(value: Any) -> Any:
    """A number is an XPath too."""
    return [str(each) if type(each) in (int, float) else each for each in _as_list(value)]


def _words(value: Any) -> Any:
    return re.findall(r"[^\s,;_-]+", " ".join(map(str, _as_list(value))).lower())


def _choice(value: Any) -> Any:
    return "-".join(_words(value)).replace("center", "centre")


def _axes(words: list[str]) -> list[str]:
    if len(words) != 3 or not set(words) <= set(DIRECTIONS) or not np.linalg.det(ours_from_axes(words)):
        raise ValueError("give where x, y and z point, such as right-down-forward or right-up-back")
    return words


def _terms(words: list[str]) -> list[str]:
    if not set(words) <= set(OPENCV_ORDER) or len(set(words)) < len(words):
        raise ValueError(f"name each coefficient once, from {' '.join(OPENCV_ORDER)}")
    return words


def _euler_order(value: Any) -> str:
    order = "".join(_words(value))
    if not re.fullmatch(r"([xyz])(?!\1)([xyz])(?!\2)[xyz]", order):
        raise ValueError("give three axes, such as zyx")
    return order


def _units(value: Any) -> Any:
    if isinstance(value, str) and _choice(value) not in METRES:
        raise ValueError(f"choose {', '.join(METRES)}, or give the metres in one unit as a number")
    return METRES[_choice(value)] if isinstance(value, str) else value


def _up(text: str) -> str:
    try:
        parse_up(text)
    except UserError:
        raise ValueError("give an axis such as z or -y") from None
    return text


XPath = Annotated[str, AfterValidator(_xpath)]
Values = Annotated[list[XPath], BeforeValidator(_xpaths)]
_Choice = BeforeValidator(_choice)
RotationForm = Literal["matrix", "rodrigues", "quaternion-wxyz", "quaternion-xyzw", "euler-degrees", "euler-radians"]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def _stated(self, *names: str) -> set[str]:
        return {name for name in names if getattr(self, name) is not None}


class CameraTable(_Table):
    each: XPath
    name: XPath
    skip_if: XPath | None = None


class PoseTable(_Table):
    direction: Annotated[Literal["world-to-camera", "camera-to-world"], _Choice]
    camera_axes: Annotated[list[str], BeforeValidator(_words), AfterValidator(_axes)]
    matrix: Values | None = None
    rotation: Values | None = None
    rotation_form: Annotated[RotationForm, _Choice] = "matrix"
    matrix_order: Annotated[Literal["rows", "columns"], _Choice] = "rows"
    euler_order: Annotated[str, BeforeValidator(_euler_order)] | None = None
    position: Values | None = None
    translation: Values | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        stated = self._stated("matrix", "rotation", "position", "translation")
        if stated not in ({"matrix"}, {"rotation", "position"}, {"rotation", "translation"}):
            raise ValueError("give either matrix, or rotation with one of position and translation")
        if self.rotation_form.startswith("euler") != (self.euler_order is not None):
            raise ValueError("euler_order and a rotation_form of euler-degrees or euler-radians go together")
        return self


class LensTable(_Table):
    pixel_origin: Annotated[Literal["corner", "first-pixel", "picture-centre"], _Choice]
    width: Values | None = None
    height: Values | None = None
    matrix: Values | None = None
    fx: Values | None = None
    fy: Values | None = None
    cx: Values | None = None
    cy: Values | None = None
    skew: Values | None = None
    distortion: Values | None = None
    distortion_order: Annotated[list[str], BeforeValidator(_words), AfterValidator(_terms)] | None = None
    model: XPath | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        terms = self._stated("fx", "fy", "cx", "cy", "skew")
        if terms if self.matrix else not terms >= {"fx", "cx", "cy"}:
            raise ValueError("give either matrix, or fx, cx and cy")
        for pair in ("width", "height"), ("distortion", "distortion_order"):
            if len(self._stated(*pair)) == 1:
                raise ValueError(f"{' and '.join(pair)} go together")
        if self.pixel_origin == "picture-centre" and self.width is None:
            raise ValueError("a pixel_origin of picture-centre needs width and height")
        return self


class WorldTable(_Table):
    units: Annotated[float, BeforeValidator(_units), Field(gt=0)] | None = None
    up: Annotated[str, AfterValidator(_up)] | None = None
    floor: float | None = None


class RigMapping(_Table):
    version: int
    name: str
    cameras: CameraTable
    pose: PoseTable
    lens: LensTable
    world: WorldTable = WorldTable()


@cache
def built_in_mappings() -> dict[str, RigMapping]:
    return {
        file.stem: _parse_mapping(file.name, read_text(file)) for file in sorted(profile_folder().glob("rigs/*.toml"))
    }


def mapping_file(name: str) -> Path | None:
    """None for a built-in mapping."""
    if name.strip().lower() in built_in_mappings():
        return None
    if not Path(name).is_file():
        raise UserError(f"There is no rig mapping {name}: choose {', '.join(built_in_mappings())} or a TOML file.")
    return Path(name)


def load_mapping(name: str) -> RigMapping:
    file = mapping_file(name)
    return built_in_mappings()[name.strip().lower()] if file is None else _parse_mapping(name, read_text(file))


def _parse_mapping(source: str, text: str) -> RigMapping:
    try:
        table = _normalize_keys(source, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{source} is not valid TOML ({error}): write lines like fx = "lens/@focal".') from None
    if str(table.get("version")) != str(MAPPING_VERSION):
        raise UserError(
            f"{source} is not a version {MAPPING_VERSION} rig mapping: start it with `version = {MAPPING_VERSION}` "
            "or, if it is newer, upgrade volucap-gs."
        )
    try:
        return RigMapping.model_validate({"name": Path(source).stem} | table)
    except ValidationError as error:
        # A misspelt key is both unknown and missing. Reporting it as unknown is more helpful.
        detail = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise UserError(f"In {source}, {_error_text(dict(detail))}.") from None


def _normalize_keys(source: str, table: dict[str, Any]) -> dict[str, Any]:
    plain = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    if len(plain) < len(table):
        raise UserError(f"{source} sets one thing twice, in two spellings: remove one.")
    return {key: _normalize_keys(source, value) if isinstance(value, dict) else value for key, value in plain.items()}


def _error_text(detail: dict[str, Any]) -> str:
    keys = [key for key in detail["loc"] if isinstance(key, str)]
    where = f"[{keys[0]}] {keys[1]}" if keys[1:] else keys[0]
    if detail["type"] == "missing":
        return f"{where} is missing: add it as docs/rig-mappings.md describes"
    if detail["type"] == "extra_forbidden":
        table: Any = RigMapping.model_fields[keys[0]].annotation if keys[1:] else RigMapping
        known = list(table.model_fields)
        suggested = difflib.get_close_matches(keys[-1], known, 1) or known
        return f"there is no such key as {where}: use {', '.join(suggested)}"
    reason = detail["msg"].removeprefix("Value error, ").replace("Input", "it")
    if isinstance(detail["input"], dict):
        return f"[{where}] is not usable: {reason}"
    return f"{where} = {detail['input']!r} is not usable: {reason}"
