"""The files that a render writes."""

import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet

_OTHER_MEDIA = re.compile(r"\.(mov|m4v|mkv|mxf|avi|wmv|mpe?g|webm|gif|jpe?g|tiff?|exr|dpx|tga|bmp|webp|ply|vgs)")


class OutputKind(Enum):
    MOVIE = ".mp4"
    STILL = ".png"
    IMAGES = ""


def output_kind(out: Path) -> OutputKind:
    suffix = "" if out.is_dir() else out.suffix.lower()
    if re.search(r"%\d*d|##", out.name):
        raise UserError(f"{out} looks like a pattern: give a folder as --out, and the PNGs in it are numbered.")
    if suffix in (OutputKind.MOVIE.value, OutputKind.STILL.value):
        return OutputKind(suffix)
    if out.is_file() or _OTHER_MEDIA.fullmatch(suffix):
        raise UserError(f"{out} is neither an .mp4, a .png nor a folder for PNGs: choose another --out.")
    return OutputKind.IMAGES


def video_outputs(out: Path, name: str, moments: Sequence[float]) -> OutputSet:
    if output_kind(out) is not OutputKind.IMAGES:
        return OutputSet.single(out)
    # If the images are consecutive frames, use their numbers, so that a compositor can line them up.
    first, count = int(moments[0]), len(moments)
    start = first if list(moments) == list(range(first, first + count)) else 1
    return OutputSet.numbered(out, name, range(start, start + count), ".png")
