"""Lists of names and frame numbers, short enough for one sentence."""

import re
from collections.abc import Iterable
from itertools import groupby

NAMES_SHOWN = 12


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts CAM2 before CAM10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def listed(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(every[:NAMES_SHOWN])
    return shown if len(every) <= NAMES_SHOWN else f"{shown} and {len(every) - NAMES_SHOWN} more"


def listed_ranges(numbers: Iterable[int]) -> str:
    """1, 2, 3 and 7 as "1-3, 7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])]
    return listed(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
