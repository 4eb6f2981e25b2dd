"""The day's shot list, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from volucap_gs.core.errors import UserError

MAX_BYTES = 5_000_000
_DELIMITERS = ",;\t"


class ShotType(StrEnum):
    TAKE = "take"
    CALIBRATION = "calibration"
    PLATE = "clean plate"


_KINDS = {
    "take": ShotType.TAKE,
    "calibration": ShotType.CALIBRATION,
    "calib": ShotType.CALIBRATION,
    "cleanplate": ShotType.PLATE,
    "plate": ShotType.PLATE,
}


@dataclass(frozen=True)
class ShotRow:
    line: int
    name: str
    kind: ShotType
    actor: str = ""
    notes: str = ""
    frames: str = ""
    profile: str = ""
    skip_cameras: str = ""
    only_cameras: str = ""
    frame_offset: str = ""
    priority: str = ""
    file: str = ""


# By heading, without case, spaces, punctuation or a remark in brackets.
_COLUMNS = {"shot": "name", "shotname": "name", "type": "kind"} | {
    name.replace("_", ""): name
    for name in (
        "actor",
        "notes",
        "frames",
        "profile",
        "skip_cameras",
        "only_cameras",
        "frame_offset",
        "priority",
        "file",
    )
}
# Other columns are ignored, but ignoring one of these would train other frames or cameras than the list means.
_LOOKS_LIKE_A_SETTING = re.compile(r"framerange|frameoffset|(skip|only|exclude).*cam|cam.*(skip|only|exclude)")


def _normalized(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _column(heading: str) -> str | None:
    return _COLUMNS.get(_normalized(heading.partition("(")[0]))


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over 5 MB, too large for a shot list: check that it is the right file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text: save the shot list as "CSV UTF-8".') from None


def _read_rows(path: Path, lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows with their line numbers. An unclosed quote is an error, since it would swallow all later rows."""
    reader, line = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True), first + 1
    try:
        for cells in reader:
            if "\n" in "".join(cells) and "".join(lines[line - 1 : first + reader.line_num]).count('"') % 2:
                raise csv.Error("a quotation mark is never closed")
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: {error}; fix it, or save the list from a spreadsheet.") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The index of the first line with the Shot and Type headings, and its delimiter."""
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if {"name", "kind"} <= set(map(_column, line.split(delimiter))):
                return index, delimiter
    raise UserError(f"{path} has no header with the columns shot and type: add a line like shot,type,actor,notes.")


def _parse_row(where: str, line: int, values: dict[str, str]) -> ShotRow:
    """A row that cannot be read stops the list, since it may be a calibration that later takes need."""
    name, kind = values.pop("name", ""), values.pop("kind", "")
    if _normalized(kind) not in _KINDS:
        fault = f"the type {kind!r} is unknown" if kind else f"{name or 'the row'} has no type"
        raise UserError(f"{where}: {fault}; write take, calibration or clean plate.")
    if not name:
        raise UserError(f"{where}: the {_KINDS[_normalized(kind)]} has no shot name; add it, or empty the row.")
    return ShotRow(line, name, _KINDS[_normalized(kind)], **values)


def read_shot_list(path: Path) -> list[ShotRow]:
    """In the order of recording, which is the order of the rows."""
    lines = io.StringIO(_read_text(path)).readlines()
    table = _read_rows(path, lines, *_find_header(path, lines))
    _, headings = next(table)
    columns = [_column(heading) for heading in headings]
    if twice := [heading for heading, each in zip(headings, columns, strict=True) if each and columns.count(each) > 1]:
        raise UserError(f"{path} has two columns for one thing ({', '.join(twice)}): rename or remove one.")
    for heading, column in zip(headings, columns, strict=True):
        if not column and _LOOKS_LIKE_A_SETTING.search(_normalized(heading)):
            raise UserError(
                f"{path} has a column {heading!r}: name it Frames, Frame offset, Skip cameras or Only cameras."
            )
    rows = []
    for line, cells in table:
        values = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        is_header = _column(values.get("kind", "")) == "kind"  # again, on a second page
        if is_header or not values.keys() & {"name", "kind"} or (cells[0].startswith("#") and "kind" not in values):
            continue
        if any(cells[len(columns) :]):
            raise UserError(f"{path}, line {line} has more cells than the header: put quotes round a note with commas.")
        rows.append(_parse_row(f"{path}, line {line}", line, values))
    return rows
