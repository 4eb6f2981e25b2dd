"""What an edit asks for, validated. Flags, the edit file, the viewer and the Python API all give these values."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from volucap_gs.config.settings import MAX_SPLATS, Number, StrictModel, Text, checked_text
from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import Colour, parse_colour, parse_count, parse_numbers
from volucap_gs.scene.box import parse_box

NO_SKELETON = Path("none")
KELVIN = 2500, 15000
_MAX_METRES, _MAX_SECONDS, _MAX_TAKES = 10_000, 3600, 64
_MIN_GREY_LEVEL = 16


class Pick(NamedTuple):
    """An object, as a point on it or a box round it."""

    frame: int | None  # None for the first
    numbers: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.frame}:" * (self.frame is not None) + ",".join(f"{number:g}" for number in self.numbers)


def _box(value: Any) -> tuple[float, ...]:
    try:
        low, high = parse_box("", value)
    except UserError:
        raise ValueError("it is not a box. Give two opposite corners in metres, Y up, like -1,0,-1,1,2,1") from None
    return tuple(min(max(edge, -_MAX_METRES), _MAX_METRES) for edge in (*low.tolist(), *high.tolist()))


def _pick(value: Any) -> Pick:
    if isinstance(value, Pick):
        return value
    match = re.fullmatch(r"\s*(\d{1,10})\s*:(.*)", value) if isinstance(value, str) else None
    frame, place = (int(match[1]), match[2]) if match else (None, value)
    if parse_numbers(place, 6) and not (isinstance(place, str) and re.fullmatch(r"(\s*-?\d+,\d+(\s+|;|$)){3}", place)):
        return Pick(frame, _box(place))
    if point := parse_numbers(place, 3):
        return Pick(frame, point)
    raise ValueError("give a frame, then a point or a box's two corners in metres, Y up, like 12:0.3,1.1,0.4")


def _offset(value: Any) -> tuple[float, ...]:
    if (numbers := parse_numbers(value, 3)) and max(map(abs, numbers)) <= _MAX_METRES:
        return numbers
    raise ValueError(f"give X, Y and Z in metres, each at most {_MAX_METRES}, like 1,0,-0.5")


def _white(value: Any) -> float | Colour:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    if match := re.fullmatch(r"(\d{1,5}(?:\.0)?) ?[kK]?", text):
        if KELVIN[0] <= float(match[1]) <= KELVIN[1]:
            return float(match[1])
        raise ValueError(f"choose from {KELVIN[0]} to {KELVIN[1]} kelvin")
    try:
        colour = parse_colour(text)
    except UserError:
        raise ValueError(
            "give kelvin, like 5600, or the colour of something that should be grey, like d8d0c0"
        ) from None
    if min(colour) < _MIN_GREY_LEVEL:
        raise ValueError("that colour is too dark, or too far from grey")
    return colour


def _listed(value: Any) -> Any:
    """One box or pick needs no list round it."""
    is_many = isinstance(value, list | tuple) and not isinstance(value, Pick)
    return value if is_many and not any(isinstance(each, int | float) for each in value) else [value]


def _frames_text(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 2:
        raise ValueError(f'write "{value[0]}-{value[1]}" for a range, or "{value[0]},{value[1]}" for two frames')
    return str(value) if type(value) is int else ",".join(map(str, value)) if isinstance(value, list | range) else value


_Boxes = Annotated[tuple[Annotated[tuple[float, ...], BeforeValidator(_box)], ...], BeforeValidator(_listed)]
_Picks = Annotated[tuple[Annotated[Any, BeforeValidator(_pick)], ...], BeforeValidator(_listed)]
_File = Annotated[Path, BeforeValidator(lambda value: checked_text(value) if isinstance(value, str) else value)]


class TakeEdit(StrictModel):
    """The edits of one take, in the order in which they are made."""

    skeleton: _File | None = None
    keep_object: _Picks = ()
    remove_object: _Picks = ()
    frames: Annotated[Text, BeforeValidator(_frames_text)] | None = None
    performer: int | None = Field(default=None, ge=1)
    crop: _Boxes = ()
    remove: _Boxes = ()
    hold_in_place: bool = False
    loop: bool = False
    reverse: bool = False
    place: bool = False
    turn: Number = Field(default=0.0, ge=-3600, le=3600)
    move: Annotated[tuple[float, ...], BeforeValidator(_offset)] = (0.0, 0.0, 0.0)
    white_balance: Annotated[Any, BeforeValidator(_white)] = None
    tint: Number = Field(default=0.0, ge=-100, le=100)
    exposure: Number = Field(default=0.0, ge=-8, le=8)
    saturation: Number = Field(default=1.0, ge=0, le=4)
    lut: _File | None = None
    start: Number = Field(default=0.0, ge=0, le=_MAX_SECONDS)

    @property
    def cuts_splats(self) -> bool:
        return bool(self.crop or self.remove or self.keep_object or self.remove_object or self.performer)


class OtherTake(TakeEdit):
    source: _File
    from_axes: Axes | None = None


class Edit(TakeEdit):
    """The first take's edits, and what concerns the whole scene."""

    take: tuple[OtherTake, ...] = Field(default=(), max_length=_MAX_TAKES)
    max_splats: Annotated[int, BeforeValidator(parse_count), Field(ge=100, le=MAX_SPLATS)] | None = None

    def require_splats(self, count: int) -> None:
        """Edits that leave nothing of any frame are a mistake."""
        if self.cuts_splats and not count:
            cause = "--crop and --remove leave" if self.crop or self.remove else "The chosen objects leave"
            if self.performer and not (self.crop or self.remove):
                raise UserError("--performer leaves no splats: check in the viewer that the skeleton lies on them.")
            raise UserError(f"{cause} no splats: give places in metres, Y up, as inspect shows them.")
