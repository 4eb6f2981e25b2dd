"""Files and folders appear whole under their final names, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

RETRY_SECONDS = 0.1, 0.2, 0.5, 1, 2, 4, 8


def rename(source: Path, target: Path) -> None:
    """Windows refuses while a viewer or a virus scanner holds either file."""
    Retrying(
        retry=retry_if_exception_type(PermissionError),
        wait=wait_chain(*map(wait_fixed, RETRY_SECONDS)),
        stop=stop_after_attempt(1 + len(RETRY_SECONDS)),
        reraise=True,
    )(source.replace, target)


@contextmanager
def workspace(parent: Path) -> Iterator[Path]:
    """Not a `tempfile` folder: on Windows that is its owner's alone, and so are files that are moved out of it."""
    folder = parent / f".unfinished-{secrets.token_hex(6)}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def published(target: Path, scratch: Path) -> Iterator[Path]:
    """Yields a path to make a file or folder at. `scratch` is a folder on the same disk as `target`."""
    with workspace(scratch) as folder:
        draft = folder / target.name
        yield draft
        target.parent.mkdir(parents=True, exist_ok=True)
        if draft.is_file():
            with draft.open("rb+") as file:  # a power cut must not leave a name without its bytes
                os.fsync(file.fileno())
        elif target.exists():
            rename(target, folder / ".replaced")
        rename(draft, target)
