"""Gives each take of a shot list the calibration and clean plate that were recorded last before it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from volucap_gs.batch.shot_list import Kind, Row, read_shot_list
from volucap_gs.batch.take_spec import NotYet, QueueEntry, TakeSpec, name_or_path
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute, child_named, folded
from volucap_gs.io.rigs.calibration import find_calibration
from volucap_gs.io.takes.search import find_take

_PRIORITIES = {
    "urgent": (0, 0.0),
    "high": (0, 1.0),
    "": (1, 0.0),
    "normal": (1, 0.0),
    "medium": (1, 0.0),
    "low": (2, 0.0),
}


@dataclass(frozen=True)
class _Day:
    path: Path  # of the list
    home: Path  # the folder that holds its shots
    arguments: TakeArguments

    def named_file(self, row: Row) -> Path:
        typed = row.file.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds quotes
        places = [absolute(folder / typed) for folder in (self.path.parent, self.home)]
        return next((place for place in places if place.exists()), places[0])

    def folder_of(self, row: Row) -> Path:
        return self.named_file(row) if row.file else _shot_in(self.home, row.name)

    def calibration(self, row: Row) -> Path:
        found = self.named_file(row) if row.file else child_named(self.home, f"{row.name}.xml")
        if found is None and _holds(self.home, row.name):
            found = _shot_in(self.home, row.name)
        if found and found.is_dir():
            found = find_calibration(found, self.arguments.mapping)
        if found is None or not found.exists() or (found.is_file() and not found.stat().st_size):
            where = self.named_file(row) if row.file else f"{self.home / row.name}.xml, or in that shot's folder"
            raise NotYet(f"Its calibration {row.name} is not solved yet: the XML is expected at {where}.")
        return found

    def plate(self, row: Row) -> Path:
        if not (self.named_file(row).exists() if row.file else _holds(self.home, row.name)):
            where = self.named_file(row) if row.file else self.home / row.name
            raise NotYet(f"Its clean plate {row.name} is not there yet: it is expected at {where}.")
        return self.folder_of(row)

    def order(self, take: Row, calibration: Row | None, plate: Row | None) -> TakeSpec:
        if not re.fullmatch(r"[\d\s,;\N{EN DASH}-]*", take.frames) or re.search(r"-\d+-", take.frames):
            raise UserError(
                f"{self.path}, line {take.line}: the frames {take.frames!r} are not a range like 1-12; "
                "if the spreadsheet made a date of them, format that column as text."
            )
        # The take's row wins over its calibration's row, and that over the command's flags.
        folder, flags, parent = self.folder_of(take), self.arguments, calibration or take
        arguments = replace(
            flags,
            frames=take.frames or flags.frames,
            profile=name_or_path(take.profile, self.path.parent) or flags.profile,
            skip_cameras=take.skip_cameras or parent.skip_cameras or flags.skip_cameras,
            only_cameras=take.only_cameras or parent.only_cameras or flags.only_cameras,
            calibration=self.calibration(calibration) if calibration else flags.calibration,
            cleanplate=self.plate(plate) if plate else flags.cleanplate,
        )
        return TakeSpec(str(folder), arguments)

    def rank(self, row: Row) -> tuple[int, float]:
        if re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", row.priority):
            return 0, float(row.priority.replace(",", "."))
        if row.priority.casefold() not in _PRIORITIES:
            raise UserError(
                f"{self.path}, line {row.line}: the priority {row.priority!r} is unknown; "
                "write a number, where 1 goes first, or high, normal or low."
            )
        return _PRIORITIES[row.priority.casefold()]


def _shot_in(folder: Path, name: str) -> Path:
    """Never one of that name in the current folder, which may be another day's."""
    return absolute(find_take(str(folder / name), folder))


def _holds(folder: Path, name: str) -> bool:
    with suppress(UserError):
        return bool(_shot_in(folder, name))
    return False


def _paired(rows: list[Row]) -> Iterator[tuple[Row, Row | None, Row | None]]:
    last: dict[Kind, Row] = {}
    for row in rows:
        last[row.kind] = row
        if row.kind is Kind.TAKE:
            yield row, last.get(Kind.CALIBRATION), last.get(Kind.PLATE)


def _require_own_names(path: Path, rows: list[Row]) -> None:
    """Two calibrations of one name would find one XML, and the later takes would run on the older."""
    lines: dict[str, int] = {}
    for row in rows:
        if row.kind is Kind.CALIBRATION and not row.file and lines.setdefault(folded(row.name), row.line) != row.line:
            raise UserError(
                f"{path}, line {row.line}: the calibration on line {lines[folded(row.name)]} is also called "
                f"{row.name}; give each its own name, or its XML in a column called File."
            )


def listed_entries(path: Path, arguments: TakeArguments) -> list[QueueEntry]:
    path = absolute(path)
    rows = read_shot_list(path)
    _require_own_names(path, rows)
    if not (takes := list(_paired(rows))):
        raise UserError(f"{path} lists no takes: give the rows to run the type take.")
    # One folder for the whole list, so that two days' shots of one name are never mixed.
    home = arguments.root
    if not home or any(_holds(path.parent, take.name) for take, _, _ in takes):
        home = path.parent
    day = _Day(path, home, arguments)
    return [
        QueueEntry(take.name, partial(day.order, take, calibration, plate), take.actor, take.notes, day.rank(take))
        for take, calibration, plate in takes
    ]
