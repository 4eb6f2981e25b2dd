"""The edits that `export`, `render` and `view` share. Values stay text until `edits.options` validates them."""

# ruff: noqa: RUF009 (`flag` returns a dataclass field)

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from volucap_gs.config.arguments import flag

if TYPE_CHECKING:
    from volucap_gs.edits.options import Edit

CUT, PLACE, GRADE = "Edit: frames and splats", "Edit: place", "Edit: grade"
_BOX, _PICK = "X0,Y0,Z0,X1,Y1,Z1", "FRAME:POINT|BOX"


@dataclass(frozen=True)
class EditArguments:
    edit: Path | None = flag(CUT, "A file of edits, saved by view or typed. Flags win over it.", "FILE.toml")
    frames: str | None = flag(CUT, "Like 7, 1-12 or 1-3,8. Default: all.", "RANGE")
    reverse: bool | None = flag(CUT, "Play backwards, without sound.")
    loop: bool | None = flag(CUT, "Cut where two moments match best, and blend across the join.")
    crop: list[str] | None = flag(CUT, "Keep only this box: metres, Y up. May be repeated.", _BOX)
    remove: list[str] | None = flag(CUT, "Cut this box out. May be repeated.", _BOX)
    remove_object: list[str] | None = flag(CUT, "Follow and remove what is there, like 12:0.3,1.1,0.4.", _PICK)
    keep_object: list[str] | None = flag(CUT, "Likewise, but remove the rest. Both may be repeated.", _PICK)
    performer: str | None = flag(CUT, "Keep only the one who has this id in the skeleton.", "ID")
    skeleton: Path | None = flag(CUT, "From the skeleton command. Default: the one named like the take.", "FILE|none")
    max_splats: str | None = flag(CUT, "The most in a frame, like 300k. Those that show least go.", "COUNT")
    place: bool | None = flag(PLACE, "Stand the performer's feet on the origin; with a skeleton, facing front.")
    hold_in_place: bool | None = flag(PLACE, "Also keep a walker there.")
    turn: str | None = flag(PLACE, "About the vertical through the origin, anticlockwise from above.", "DEGREES")
    move: str | None = flag(PLACE, "After turning: metres, Y up.", "X,Y,Z")
    exposure: str | None = flag(GRADE, "1 is twice the light.", "STOPS")
    white_balance: str | None = flag(GRADE, "Above 6500 is warmer; or a colour to make grey.", "KELVIN|COLOUR")
    tint: str | None = flag(GRADE, "-100 (green) to 100 (magenta).", "NUMBER")
    saturation: str | None = flag(GRADE, "0 is grey. Default: 1.", "NUMBER")
    lut: Path | None = flag(GRADE, "For sRGB or Rec. 709, applied last.", "FILE.cube")

    def resolved(self) -> "Edit":
        from volucap_gs.edits.edit_file import resolve_edit

        flags = dict(vars(self))
        return resolve_edit(flags.pop("edit"), flags)
