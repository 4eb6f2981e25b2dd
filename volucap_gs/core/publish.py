"""Atomic output: a file or folder is written under a temporary name, then renamed."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

RETRY_SECONDS = 0.1, 0.2, 0.5, 1, 2, 4, 8


def rename(source: Path, target: Path) -> None:
    """Retries, since Windows refuses a rename while a viewer or a virus scanner holds either file."""
    Retrying(
        retry=retry_if_exception_type(PermissionError),
        wait=wait_chain(*map(wait_fixed, RETRY_SECONDS)),
        stop=stop_after_attempt(1 + len(RETRY_SECONDS)),
        reraise=True,
    )(source.replace, target)


@contextmanager
def temp_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder. On Windows, `tempfile`'s has owner-only permissions, which files keep when moved out."""
    folder = parent / f".unfinished-{secrets.token_hex(6)}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_write(target: Path, scratch: Path) -> Iterator[Path]:
    """Yields a temporary path to write a file or folder to. `scratch` is a folder on the same disk as `target`."""
    with temp_folder(scratch) as folder:
        temp_path = folder / target.name
        yield temp_path
        target.parent.mkdir(parents=True, exist_ok=True)
        if temp_path.is_file():
            with temp_path.open("rb+") as file:  # otherwise a power cut could leave an incomplete file
                os.fsync(file.fileno())
        elif target.exists():
            rename(target, folder / ".replaced")
        rename(temp_path, target)
