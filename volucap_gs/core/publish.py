"""Atomic output: a file or folder is written under a temporary name, then renamed."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

_HOST = f"{zlib.crc32(ascii(platform.node()).encode()):08x}"
_TEMP_NAME = re.compile(r"\.unfinished-(?:(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]+)-)?[0-9a-f]{12}")
_ABANDONED_SECONDS = 24 * 3600  # for another machine's folder, whose process cannot be asked after
RETRY_SECONDS = 0.1, 0.2, 0.5, 1, 2, 4, 8


def rename(source: Path, target: Path) -> None:
    """Retries, since Windows refuses a rename while a viewer or a virus scanner holds either file."""
    Retrying(
        retry=retry_if_exception_type(PermissionError),
        wait=wait_chain(*map(wait_fixed, RETRY_SECONDS)),
        stop=stop_after_attempt(1 + len(RETRY_SECONDS)),
        reraise=True,
    )(source.replace, target)


def commit_file(temp_path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with temp_path.open("rb+") as file:  # otherwise a power cut could leave an incomplete file
        os.fsync(file.fileno())
    rename(temp_path, target)


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def remove_abandoned(parent: Path) -> None:
    """Removes the temporary folders that killed commands left here."""
    with suppress(OSError):
        for folder in list(parent.glob(".unfinished-*")):
            if not (name := _TEMP_NAME.fullmatch(folder.name)):
                continue
            if name["host"] == _HOST:
                is_abandoned = not _is_running(int(name["pid"]))
            else:
                newest = max(path.lstat().st_mtime for path in (folder, *folder.rglob("*")))
                is_abandoned = time.time() - newest > _ABANDONED_SECONDS
            if is_abandoned:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temp_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder. On Windows, `tempfile`'s has owner-only permissions, which files keep when moved out."""
    remove_abandoned(parent)
    folder = parent / f".unfinished-{_HOST}-{os.getpid()}-{secrets.token_hex(6)}"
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
        if temp_path.is_file():
            commit_file(temp_path, target)
        else:
            if target.exists():
                rename(target, folder / ".replaced")
            rename(temp_path, target)
