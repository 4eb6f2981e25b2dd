"""Parses a batch's arguments: the takes to queue, and the deadline."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path

from volucap_gs.batch.pairing import shot_list_entries
from volucap_gs.batch.shot_list import read_shot_list
from volucap_gs.batch.take_spec import QueueEntry, TakeSpec, archived_spec
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import natural_order
from volucap_gs.core.names import absolute, children, folded
from volucap_gs.io.takes.layouts import FOOTAGE_FOLDERS, PLATE_FOLDERS
from volucap_gs.io.takes.search import find_take, looks_like_take

_LISTS, _WORKBOOKS = (".csv", ".tsv"), (".xlsx", ".xls", ".ods", ".numbers")
_NOT_TAKES = {*PLATE_FOLDERS, "calibration", "calibrations", "calib"}


def _glob(pattern: str, base: Path) -> list[Path]:
    names = glob.glob(pattern, root_dir=base)  # noqa: PTH207 (Path.glob refuses an absolute pattern)
    return [base / name for name in sorted(names, key=natural_order)]


def _expand_wildcard(argument: str, root: Path | None) -> list[Path]:
    if Path(argument).exists() or not re.search(r"[*?[]", argument):
        return [Path(argument)]
    here, rooted = _glob(argument, Path()), _glob(argument, root) if root else []
    if not (here or rooted):
        raise UserError(f"Nothing matches {argument}: check the pattern, and --root if it starts there.")
    return here if any(map(looks_like_take, here)) or not rooted else rooted


def _is_shot_list(path: Path) -> bool:
    with suppress(UserError, OSError):
        return path.suffix.lower() in _LISTS and bool(read_shot_list(path))
    return False


def _child_names(folder: Path) -> set[str]:
    return {folded(child.name) for child in children(folder)}


def _expand_day_folder(path: Path) -> list[Path]:
    """A day's folder stands for its shot list, or else for its takes."""
    if not path.is_dir() or not _child_names(path).isdisjoint(FOOTAGE_FOLDERS):
        return [path]
    takes = [each for each in children(path) if looks_like_take(each) and folded(each.name) not in _NOT_TAKES]
    lists = [each for each in children(path) if each.suffix.lower() in _LISTS]
    # A take's own camera folders or COLMAP frames look like takes too, but contain none of these.
    is_day = any(_child_names(each) & {"frames", "videos", "calibration.xml"} for each in takes)
    shot_lists = list(filter(_is_shot_list, lists))
    is_day |= bool(shot_lists) and not takes and not looks_like_take(path)  # its takes are archived
    return (shot_lists or lists or takes) if is_day else [path]


def _folder_spec(path: Path, arguments: TakeArguments) -> TakeSpec:
    try:
        return TakeSpec(str(absolute(find_take(str(path), arguments.root))), arguments)
    except MissingInput:
        if spec := archived_spec((arguments.root or Path()) / path, arguments):
            return spec
        raise


def queue_entries(names: Sequence[str], arguments: TakeArguments) -> list[QueueEntry]:
    """`arguments` must hold absolute paths."""
    out = arguments.out or arguments.out_root
    typed = [path for name in names for path in _expand_wildcard(name, arguments.root)]
    found = (each for path in typed if absolute(path) != out for each in _expand_day_folder(path))
    paths = list({absolute(path): path for path in found}.values())
    lists = [path for path in paths if path.suffix.lower() in _LISTS]
    takes = [path for path in paths if path not in lists and not path.is_file()]  # a wildcard also finds stray files
    if lists and takes:
        raise UserError(
            f"{lists[0]} says which takes to run and with which calibration: give it alone, or only folders."
        )
    if not lists and not takes:
        remedy = 'save it as "CSV UTF-8"' if typed[0].suffix.lower() in _WORKBOOKS else "give folders or a .csv"
        raise UserError(f"{typed[0]} is neither a take's folder nor a shot list that can be read: {remedy}.")
    listed = [entry for path in lists for entry in shot_list_entries(path, arguments)]
    return listed or [QueueEntry(absolute(path).name, partial(_folder_spec, path, arguments)) for path in takes]


def parse_deadline(text: str, now: datetime) -> datetime:
    """The next time that the clock shows `text`, unless it has a date."""
    with suppress(ValueError):
        if match := re.fullmatch(r"(\d{1,2})(?:[:.h]?(\d\d)(?::(\d\d))?)? ?([ap]m)?", text.strip().lower()):
            hour, minute, second = (int(part or 0) for part in match.groups()[:3])
            hour = hour % 12 + 12 * (match[4] == "pm") if match[4] and hour <= 12 else hour
            today = datetime.combine(now.date(), time(hour, minute, second))
            return today if today > now else today + timedelta(days=1)
        stated = datetime.fromisoformat(text.strip())
        if stated.timestamp() > now.timestamp():
            return stated
    raise UserError(
        f"--until {text} is not a time in the future: write it like 07:00, or with a date as 2030-01-31T07:00."
    )
