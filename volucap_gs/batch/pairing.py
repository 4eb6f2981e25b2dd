"""Gives each take of a shot list the calibration and clean plate that were recorded last before it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from volucap_gs.batch.shot_list import ShotRow, ShotType, read_shot_list
from volucap_gs.batch.take_spec import InputNotReady, QueueEntry, TakeSpec, archived_spec, name_or_path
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
class _ShotResolver:
    path: Path  # of the shot list
    shots_folder: Path
    arguments: TakeArguments

    def named_file(self, row: ShotRow) -> Path:
        typed = row.file.strip('"').replace("\\", "/")  # Explorer's "Copy as path" adds quotes
        places = [absolute(folder / typed) for folder in (self.path.parent, self.shots_folder)]
        return next((place for place in places if place.exists()), places[0])

    def folder_of(self, row: ShotRow) -> Path:
        return self.named_file(row) if row.file else _find_shot(self.shots_folder, row.name)

    def calibration(self, row: ShotRow) -> Path:
        found = self.named_file(row) if row.file else child_named(self.shots_folder, f"{row.name}.xml")
        if found is None and _has_shot(self.shots_folder, row.name):
            found = _find_shot(self.shots_folder, row.name)
        if found and found.is_dir():
            found = find_calibration(found, self.arguments.mapping)
        if found is None or not found.exists() or (found.is_file() and not found.stat().st_size):
            where = (
                self.named_file(row) if row.file else f"{self.shots_folder / row.name}.xml, or in that shot's folder"
            )
            raise InputNotReady(f"Its calibration {row.name} is not solved yet: the XML is expected at {where}.")
        return found

    def plate(self, row: ShotRow) -> Path:
        if not (self.named_file(row).exists() if row.file else _has_shot(self.shots_folder, row.name)):
            where = self.named_file(row) if row.file else self.shots_folder / row.name
            raise InputNotReady(f"Its clean plate {row.name} is not there yet: it is expected at {where}.")
        return self.folder_of(row)

    def make_spec(self, take: ShotRow, calibration: ShotRow | None, plate: ShotRow | None) -> TakeSpec:
        if not re.fullmatch(r"[\d\s,;\N{EN DASH}-]*", take.frames) or re.search(r"-\d+-", take.frames):
            raise UserError(
                f"{self.path}, line {take.line}: the frames {take.frames!r} are not a range like 1-12; "
                "if the spreadsheet made a date of them, format that column as text."
            )
        # The take's row wins over its calibration's row, and that over the command's flags.
        flags, parent = self.arguments, calibration or take
        arguments = replace(
            flags,
            frames=take.frames or flags.frames,
            profile=name_or_path(take.profile, self.path.parent) or flags.profile,
            skip_cameras=take.skip_cameras or parent.skip_cameras or flags.skip_cameras,
            only_cameras=take.only_cameras or parent.only_cameras or flags.only_cameras,
            frame_offset=take.frame_offset or parent.frame_offset or flags.frame_offset,
        )
        is_there = self.named_file(take).exists() if take.file else _has_shot(self.shots_folder, take.name)
        if not is_there and (
            spec := archived_spec(self.named_file(take) if take.file else self.shots_folder / take.name, arguments)
        ):
            return spec
        folder = self.folder_of(take)
        arguments = replace(
            arguments,
            calibration=self.calibration(calibration) if calibration else flags.calibration,
            cleanplate=self.plate(plate) if plate else flags.cleanplate,
        )
        return TakeSpec(str(folder), arguments)

    def rank(self, row: ShotRow) -> tuple[int, float]:
        if re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", row.priority):
            return 0, float(row.priority.replace(",", "."))
        if row.priority.casefold() not in _PRIORITIES:
            raise UserError(
                f"{self.path}, line {row.line}: the priority {row.priority!r} is unknown; "
                "write a number, where 1 goes first, or high, normal or low."
            )
        return _PRIORITIES[row.priority.casefold()]


def _find_shot(folder: Path, name: str) -> Path:
    """Never one of that name in the current folder, which may be another day's."""
    return absolute(find_take(str(folder / name), folder))


def _has_shot(folder: Path, name: str) -> bool:
    with suppress(UserError):
        return bool(_find_shot(folder, name))
    return False


def _pair_rows(rows: list[ShotRow]) -> Iterator[tuple[ShotRow, ShotRow | None, ShotRow | None]]:
    last: dict[ShotType, ShotRow] = {}
    for row in rows:
        last[row.kind] = row
        if row.kind is ShotType.TAKE:
            yield row, last.get(ShotType.CALIBRATION), last.get(ShotType.PLATE)


def _require_unique_calibrations(path: Path, rows: list[ShotRow]) -> None:
    """Two calibrations of one name would find one XML, and the later takes would run on the older."""
    lines: dict[str, int] = {}
    for row in rows:
        if (
            row.kind is ShotType.CALIBRATION
            and not row.file
            and lines.setdefault(folded(row.name), row.line) != row.line
        ):
            raise UserError(
                f"{path}, line {row.line}: the calibration on line {lines[folded(row.name)]} is also called "
                f"{row.name}; give each its own name, or its XML in a column called File."
            )


def shot_list_entries(path: Path, arguments: TakeArguments) -> list[QueueEntry]:
    path = absolute(path)
    rows = read_shot_list(path)
    _require_unique_calibrations(path, rows)
    if not (takes := list(_pair_rows(rows))):
        raise UserError(f"{path} lists no takes: give the rows to run the type take.")
    # One folder for the whole list, so that two days' shots of one name are never mixed.
    shots_folder = arguments.root
    if not shots_folder or any(_has_shot(path.parent, take.name) for take, _, _ in takes):
        shots_folder = path.parent
    resolver = _ShotResolver(path, shots_folder, arguments)
    return [
        QueueEntry(
            take.name,
            partial(resolver.make_spec, take, calibration, plate),
            take.actor,
            take.notes,
            resolver.rank(take),
        )
        for take, calibration, plate in takes
    ]
