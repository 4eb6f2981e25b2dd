"""Which files volucap-gs wrote. It removes or replaces only those, and only while they are as it wrote them."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from volucap_gs.core.checksums import ChecksumCache, file_checksum
from volucap_gs.core.names import folded
from volucap_gs.core.notices import notice
from volucap_gs.core.publish import atomic_write, commit_file, rename

SET_ASIDE = "set-aside"


class Ownership(Enum):
    ABSENT = auto()
    OURS = auto()
    CHANGED = auto()  # we wrote a file of this name, with other content
    FOREIGN = auto()


class _ManifestFile(BaseModel):
    version: int = 1
    files: dict[str, list[str]] = {}  # by path from the root: its checksums, two while it is being replaced


def set_aside(path: Path, root: Path, why: str = "is not as volucap-gs wrote it") -> None:
    """Moves a file that is in the way to the same place under `root`'s set-aside folder, and says so."""
    first = root / SET_ASIDE / path.relative_to(root)
    names = (first.with_stem(f"{first.stem} ({number})") if number > 1 else first for number in count(1))
    target = next(name for name in names if not name.exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    rename(path, target)
    notice(f"{path} {why}, so it is moved to {target}.")


class Manifest:
    """Lists files under `root`. Without its file they all count as someone else's, which is safe."""

    def __init__(self, path: Path, root: Path, cache: ChecksumCache | None = None) -> None:
        self._path, self._root, self._cache = path, root, cache or ChecksumCache()
        self._files = self._load()

    def _load(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError):
            return _ManifestFile.model_validate(json.loads(self._path.read_bytes())).files
        return {}

    def _key(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    @property
    def paths(self) -> list[Path]:
        return [self._root / key for key in self._files if not Path(key).anchor and ".." not in Path(key).parts]

    def ownership(self, path: Path) -> Ownership:
        if not path.exists():
            return Ownership.ABSENT
        key = self._key(path)
        # On a disk that ignores letter case, one file has many names.
        written = self._files.get(key) or next((v for k, v in self._files.items() if folded(k) == folded(key)), None)
        if not written:
            return Ownership.FOREIGN
        return Ownership.OURS if self._cache.of(path) in written else Ownership.CHANGED

    def is_users(self, path: Path) -> bool:
        return self.ownership(path) in (Ownership.CHANGED, Ownership.FOREIGN)

    def add(self, checksums: Mapping[Path, str], scratch: Path) -> None:
        """For files that are about to be written, or are known to be ours."""
        keyed = {self._key(path): each for path, each in checksums.items()}
        self._save({key: sorted({each, *self._files.get(key, ())}) for key, each in keyed.items()}, scratch)

    def _save(self, changes: Mapping[str, list[str]], scratch: Path) -> None:
        if any(self._files.get(key, []) != each for key, each in changes.items()):
            # Read again, since another command may have written other files to this folder meanwhile.
            self._files = {key: each for key, each in (self._load() | dict(changes)).items() if each}
            with atomic_write(self._path, scratch) as temp:
                temp.write_text(json.dumps(_ManifestFile(files=self._files).model_dump(), indent=1), encoding="utf-8")

    def publish(
        self, files: Mapping[Path, Path], scratch: Path, before_each: Callable[[], None] = lambda: None
    ) -> dict[Path, str]:
        """Renames temp files to their targets, by target, and returns their checksums.

        The checksums are listed first, so that a kill leaves no file of ours unknown. A user's file is set aside.
        """
        checksums = {target: file_checksum(temp) or "" for target, temp in files.items()}
        self.add(checksums, scratch)
        for target, temp in files.items():
            before_each()
            if self.is_users(target):
                set_aside(target, self._root)
            if self._cache.cached(target) != checksums[target]:
                commit_file(temp, target)
                self._cache.remember(target, checksums[target])
        self._save({self._key(target): [each] for target, each in checksums.items()}, scratch)
        return checksums

    def remove(self, paths: Iterable[Path], scratch: Path) -> list[Path]:
        """Returns those that are the user's, and so are left in place."""
        kept, gone = [], dict[str, list[str]]()
        for path in paths:
            if self.is_users(path):
                kept.append(path)
            else:
                path.unlink(missing_ok=True)
                gone[self._key(path)] = []
        self._save(gone, scratch)
        return kept
