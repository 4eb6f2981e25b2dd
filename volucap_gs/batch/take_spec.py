"""What a batch is asked for: takes, each with the flags that `take` would be given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.pipeline.requests import Flags, open_named, request_for
from volucap_gs.runs.config import RunConfig

_PATHS = "root", "calibration", "cleanplate", "overrides", "audio", "out", "out_root"
_NAMES_OR_FILES = {"profile": Path.is_file, "mapping": Path.is_file, "sam_model": Path.is_dir}


class NotYet(UserError):
    """Something that a take needs is still being made."""


@dataclass(frozen=True)
class TakeSpec:
    """Plain values with absolute paths, since a worker has another current folder."""

    folder: str
    flags: Flags

    def request(self, device: str) -> RunConfig:
        """A batch's `--out` holds its runs as `--out-root` would, but does not move the fixed masks."""
        flags = {**self.flags, "out": None, "device": device}
        request = request_for(open_named(self.folder, root_of(flags), flags), flags)
        return replace(request, out_root=out_of(self.flags))


@dataclass(frozen=True)
class QueueEntry:
    name: str
    order: Callable[[], TakeSpec]  # looks at the disk, so it may answer otherwise later
    actor: str = ""
    notes: str = ""
    rank: tuple[int, float] = (1, 0.0)  # the lowest goes first


def root_of(flags: Flags) -> Path | None:
    return Path(flags["root"]) if flags.get("root") else None


def out_of(flags: Flags) -> Path:
    return Path(flags.get("out") or flags["out_root"])


def absolute_flags(flags: Flags, base: Path) -> dict[str, Any]:
    made = dict(flags)
    for name, value in flags.items():
        if value and (name in _PATHS or (name in _NAMES_OR_FILES and _NAMES_OR_FILES[name](base / value))):
            made[name] = str(absolute(base / value))
    return made
