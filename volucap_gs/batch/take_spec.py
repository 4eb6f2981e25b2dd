"""What a batch is asked to run: takes, each with the arguments that `take` would be given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute
from volucap_gs.pipeline.configure import configure_run
from volucap_gs.pipeline.earlier_runs import find_earlier_run
from volucap_gs.runs.config import RunConfig


class InputNotReady(UserError):
    """A calibration or clean plate that a take needs does not exist yet."""


@dataclass(frozen=True)
class TakeSpec:
    """What a worker is sent. Its paths are absolute, since the worker has another current folder."""

    folder: str
    arguments: TakeArguments
    is_archived: bool = False  # its folder is gone, but it has a run

    def run_config(self, device: str) -> RunConfig:
        """A batch's `--out` holds its runs as `--out-root` would, but does not move the mask overrides."""
        return configure_run(self.folder, replace(self.arguments, out=None, device=device), "train", self.arguments.out)


def archived_spec(folder: Path, arguments: TakeArguments) -> TakeSpec | None:
    """For a take whose folder is gone, if the batch's output has a run of it."""
    run = find_earlier_run(str(folder), replace(arguments, out=None), "train", arguments.out or arguments.out_root)
    return TakeSpec(str(absolute(folder)), arguments, True) if run and run.folder.has_results() else None


@dataclass(frozen=True)
class QueueEntry:
    name: str
    make_spec: Callable[[], TakeSpec]  # reads the disk, so a later call may succeed where this one raised
    actor: str = ""
    notes: str = ""
    rank: tuple[int, float] = (1, 0.0)  # the lowest goes first


def name_or_path(text: str | None, base: Path, exists: Callable[[Path], bool] = Path.is_file) -> str | None:
    """An absolute path if there is one of that name, or else the name of a built-in profile, mapping or model."""
    return str(absolute(base / text)) if text and exists(base / text) else text


def with_absolute_paths(arguments: TakeArguments) -> TakeArguments:
    paths: dict[str, Any] = {name: absolute(path) for name, path in vars(arguments).items() if isinstance(path, Path)}
    profile, mapping = name_or_path(arguments.profile, Path()), name_or_path(arguments.mapping, Path())
    sam_model = name_or_path(arguments.sam_model, Path(), Path.is_dir)
    return replace(arguments, profile=profile, mapping=mapping, sam_model=sam_model, **paths)
