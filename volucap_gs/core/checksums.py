"""Checksums of files, and a cache that spares reading an unchanged file again."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash
from pydantic import BaseModel

from volucap_gs.core.publish import atomic_write


def checksum(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def file_checksum(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def _stamp(path: Path | str) -> str | None:
    """With the status-change time, which a copy that preserves times cannot set."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.stat(path)  # noqa: PTH116 (half of a resume's time would go on making Paths)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None


class _CacheFile(BaseModel):
    version: int = 1
    files: dict[str, tuple[str, str]] = {}  # by path: a stamp, and a checksum
    checksum: str = ""

    def expected_checksum(self) -> str:
        return checksum(self.model_dump_json(exclude={"checksum"}).encode())


class ChecksumCache:
    """A file is read again only if its size or times have changed. Losing the cache costs only time."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._new = path, dict[str, tuple[str, str]]()
        self._known: dict[str, tuple[str, str]] | None = None

    def _load(self) -> dict[str, tuple[str, str]]:
        with suppress(OSError, ValueError):
            stored = _CacheFile.model_validate_json(self._path.read_bytes() if self._path else b"")
            return stored.files if stored.checksum == stored.expected_checksum() else {}
        return {}

    def cached(self, path: Path) -> str | None:
        """Without reading the file."""
        if self._known is None:
            self._known = self._load()
        key = os.path.abspath(path)  # noqa: PTH100
        entry = self._new.get(key) or self._known.get(key)
        return entry[1] if entry and entry[0] == _stamp(key) else None

    def of(self, path: Path) -> str | None:
        """None if there is no such file."""
        if found := self.cached(path):
            return found
        stamp = _stamp(path)  # first, so that a file that changes meanwhile is read again next time
        if found := file_checksum(path):
            self._new[os.path.abspath(path)] = stamp or "", found  # noqa: PTH100
        return found

    def changed(self, is_wanted: Callable[[str], bool]) -> set[str]:
        """The earlier checksums of the files, among those with these paths, that have other content now."""
        known = {Path(key): entry[1] for key, entry in self._load().items() if is_wanted(key)}
        return {before for path, before in known.items() if self.of(path) not in (None, before)}

    def remember(self, path: Path, known: str) -> None:
        self._new[os.path.abspath(path)] = _stamp(path) or "", known  # noqa: PTH100

    def save(self, scratch: Path) -> None:
        """Merges with what other processes have saved."""
        if self._path and (new := dict(self._new)) and self._path.parent.is_dir():
            self._known = {key: entry for key, entry in self._load().items() if _stamp(key)} | new
            stored = _CacheFile(files=self._known)
            stored.checksum = stored.expected_checksum()
            with suppress(OSError), atomic_write(self._path, scratch) as temp:
                temp.write_text(stored.model_dump_json(), encoding="utf-8")
            for key in new:
                self._new.pop(key, None)
