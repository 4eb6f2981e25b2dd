"""Any layout, described by a path with {camera}, {frame} and * in it."""

import re
import unicodedata
from pathlib import Path, PureWindowsPath

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import children, is_image
from volucap_gs.io.media.video import is_video
from volucap_gs.io.takes.layouts import Footage, check_file_count, group_by_camera
from volucap_gs.scene.take import Layout

EXAMPLE = '"shots/{frame}/img_{camera}.jpg"'
_FIELDS = {"camera": r"[^/]+?", "frame": r"(?<![0-9])[0-9]+(?![0-9])"}
_TOKEN = re.compile(r"(\{[^{}]*\}|\*+)")
_MAX_WILDCARDS = 6  # limits the regular expression's backtracking


def scan_pattern(folder: Path, pattern: str) -> Footage | None:
    """`pattern` is relative to `folder`, and its letter case does not matter."""
    parts = _expressions(pattern)
    paths, count = [folder], 0
    for depth in range(len(parts)):
        regex = re.compile("/".join(parts[: depth + 1]), re.IGNORECASE)
        entries = []
        for path in filter(Path.is_dir, paths):
            entries += children(path)
            check_file_count(folder, count + len(entries))
        count += len(entries)
        names = {path: unicodedata.normalize("NFC", "/".join(path.parts[-depth - 1 :])) for path in entries}
        matches = {path: match for path, name in names.items() if (match := regex.fullmatch(name))}
        paths = list(matches)
    has_frames = "frame" in regex.groupindex
    videos = [] if has_frames else list(filter(is_video, paths))
    files = group_by_camera(
        (matches[path]["camera"], int(matches[path]["frame"]) if has_frames else None if videos else 1, path)
        for path in videos or filter(is_image, paths)
    )
    if not (has_frames or videos) and any(len(each) > 1 for each in files.values()):
        raise _pattern_error(pattern, "images need {frame} as well, unless each camera has only one")
    layout = Layout.PATTERN if has_frames else Layout.VIDEOS if videos else Layout.STILLS
    return Footage(layout, folder, files) if files else None


def _pattern_error(pattern: str, problem: str) -> UserError:
    return UserError(f'The pattern "{pattern}" is not usable ({problem}): write it like {EXAMPLE}.')


def _expressions(pattern: str) -> list[str]:
    """A regular expression for each level of folders."""
    plain = unicodedata.normalize("NFC", pattern.strip()).replace("\\", "/")
    parts = [part for part in plain.split("/") if part not in ("", ".")]
    if PureWindowsPath(plain).anchor or ".." in parts:
        raise _pattern_error(pattern, "it must start inside the take's folder")
    if "}{" in plain:
        raise _pattern_error(pattern, "its two fields need a separator")
    if len(_TOKEN.findall(plain)) > _MAX_WILDCARDS:
        raise _pattern_error(pattern, f"it has more than {_MAX_WILDCARDS} fields and stars")
    used: set[str] = set()

    def expression(token: str) -> str:
        if token.startswith("*"):
            return "[^/]*"
        if not _TOKEN.fullmatch(token):
            return re.escape(token)
        field = token[1:-1].partition(":")[0].strip().lower()  # {frame:06d} is accepted, and its format ignored
        if field not in _FIELDS:
            raise _pattern_error(pattern, f"{token} is neither {{camera}} nor {{frame}}")
        is_repeated = field in used
        used.add(field)
        if is_repeated:
            return "(?P=camera)" if field == "camera" else _FIELDS[field]
        return f"(?P<{field}>{_FIELDS[field]})"

    expressions = ["".join(map(expression, _TOKEN.split(part))) for part in parts]
    if "camera" not in used:
        raise _pattern_error(pattern, "it has no {camera}")
    return expressions
