"""Natural sorting, and lists of names and frame numbers that are short enough for a message."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from natsort import natsort_keygen

MAX_LISTED = 12
_natsort_key = natsort_keygen(key=str.casefold)


@lru_cache(2**16)  # every camera's folder repeats the same file names
def natural_order(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that ignores case and puts CAM2 before CAM10. Stored runs depend on this order."""
    parts: tuple = _natsort_key(name)
    if not unicodedata.is_normalized("NFD", name):  # natsort decomposes accents, which would sort Ü among the U's
        parts = tuple(unicodedata.normalize("NFC", part) if isinstance(part, str) else part for part in parts)
    return parts, name


def listed(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(every[:MAX_LISTED])
    return shown if len(every) <= MAX_LISTED else f"{shown} and {len(every) - MAX_LISTED} more"


def range_texts(numbers: Iterable[int]) -> list[str]:
    """1, 2, 3 and 7 as "1-3" and "7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def listed_ranges(numbers: Iterable[int]) -> str:
    return listed(range_texts(sorted(numbers)))
