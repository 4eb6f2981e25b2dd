"""Parses and formats the counts, resolutions, rates, colours and frame ranges of flags and profiles."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import range_texts

RESOLUTIONS = {"1k": 1024, "2k": 2048, "4k": 4096, "6k": 6144, "8k": 8192}
_MULTIPLIERS = {"": 1, "k": 1000, "m": 1_000_000}
Colour = tuple[int, int, int]

DEFAULT_BACKGROUND: Colour = 58, 60, 66  # contrasts with both dark and white cloth


def parse_count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d{1,3}([,. _'])\d{3}(\1\d{3})*", text):
        return int(re.sub(r"\D", "", text))
    # Three digits after a separator could be thousands or decimals, so 1.500k is refused.
    if match := re.fullmatch(r"(\d+(?:[.,]\d{1,2})?) ?([km]?)", text):
        count = Decimal(match[1].replace(",", ".")) * _MULTIPLIERS[match[2]]
        if count == int(count):
            return int(count)
    raise ValueError("write a whole number such as 3000k, 3m or 3000000")


def parse_resolution(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower().removesuffix("px").strip()
    if text not in RESOLUTIONS and not text.isdecimal():
        raise ValueError("write 1k, 2k, 4k, 6k or the pixels on the long side")
    return RESOLUTIONS.get(text) or int(text)


def parse_decimal(value: Any) -> Any:
    """A decimal comma is read where it cannot be a thousands separator."""
    if isinstance(value, bool):
        raise ValueError("write a number")
    is_decimal = isinstance(value, str) and re.fullmatch(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))", value.strip())
    return value.replace(",", ".") if is_decimal else value


def parse_numbers(value: Any, count: int) -> tuple[float, ...] | None:
    """From a list or a text, in which a comma is a decimal mark if spaces or semicolons separate the numbers."""
    text = value if isinstance(value, str) else ";".join(map(str, value)) if isinstance(value, Iterable) else ""
    bare = text.strip(" ()[]").replace("\N{MINUS SIGN}", "-")
    for parts in (re.split(r"\s*,\s*", bare), re.split(r"\s*;\s*|,?\s+", bare)):
        with suppress(ValueError):
            numbers = tuple(float(part.replace(",", ".")) for part in parts)
            if len(numbers) == count and not any(map(math.isnan, numbers)):
                return numbers
    return None


def parse_rate(value: Any) -> Any:
    """Frames per second, as 25, 29.97 or 30000/1001."""
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*([1-9]\d{0,8})\s*", value)):
        return int(match[1]) / int(match[2])
    return parse_decimal(value.lower().strip().removesuffix("fps") if isinstance(value, str) else value)


def count_text(count: int) -> str:
    return f"{count // 1000}k" if count % 1000 == 0 else str(count)


def resolution_text(pixels: int) -> str:
    return next((name for name, value in RESOLUTIONS.items() if value == pixels), f"{pixels}px")


def size_text(size: float) -> str:
    unit, name = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size >= pair[0] or pair[0] == 1e3)
    return f"{size / unit:.1f} {name}"


def frames_text(frames: Sequence[int]) -> str:
    return ",".join(range_texts(frames))


def select_frames(text: str | None, available: Sequence[int], flag: str = "--frames") -> list[int]:
    """`text` is like 1-12, 7, 1-3,8 or 100-. A range may span frames that the take lacks, but not miss them all."""
    if text is None:
        return list(available)
    chosen: set[int] = set()
    for part in re.split(r"[,;]", text.replace("\N{EN DASH}", "-")):
        match = re.fullmatch(r"\s*(\d+)\s*(-\s*(\d*))?\s*", part)
        if not match:
            raise UserError(f"{flag} {text!r} is not understood: write it like 7, 1-12, 1-3,8 or 100-.")
        first = int(match[1])
        last = int(match[3] or available[-1]) if match[2] else first
        if not (found := [frame for frame in available if first <= frame <= last]):
            raise UserError(f"{flag} {part.strip()} matches no frame: choose from {frames_text(available)}.")
        chosen.update(found)
    return sorted(chosen)


def parse_colour(text: str, flag: str = "--background") -> Colour:
    """Hex needs no #, which starts a comment in most shells."""
    from PIL import ImageColor  # slow to import, and only rendering needs it

    typed = text.strip()
    if re.fullmatch(r"[0-9a-fA-F]{6}", typed):
        typed = f"#{typed}"
    elif match := re.fullmatch(r"(\d+)[,; ]+(\d+)[,; ]+(\d+)", typed):
        typed = f"rgb({','.join(match.groups())})"
    try:
        red, green, blue = ImageColor.getrgb(typed.replace(" ", ""))  # type: ignore[misc]
        if max(red, green, blue) <= 255:
            return red, green, blue
    except ValueError:
        pass
    raise UserError(f"{flag} {text!r} is not a colour: give one like white, 00b140 or 0,177,64.")
