"""The guard for a command's output files: they spare its input, replace nothing unasked, and appear together."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute, children, folded, safe_file_name
from volucap_gs.core.publish import atomic_write, rename, temp_folder


@dataclass(frozen=True)
class OutputSet:
    out: Path  # the file or folder that messages name
    files: Sequence[Path]  # in the order that they are published
    stale: Sequence[Path] = ()  # left by an earlier output, and would be read as part of this one

    @classmethod
    def single(cls, path: Path) -> Self:
        return cls(path, [path])

    @classmethod
    def in_folder(cls, folder: Path, names: Iterable[str], is_stale: Callable[[Path], object] | None = None) -> Self:
        """`is_stale` picks an earlier output's files from the folder's others."""
        if folder.is_file():
            raise UserError(f"{folder} is a file: give a folder as --out.")
        files = [folder / name for name in names]
        earlier = filter(is_stale, children(folder)) if is_stale and folder.is_dir() else ()
        return cls(folder, files, sorted(set(earlier) - set(files)))

    @classmethod
    def numbered(cls, folder: Path, name: str, numbers: Iterable[int], suffix: str) -> Self:
        """`NAME_000001.suffix` and so on. Files of that name with other numbers are stale."""
        stem = safe_file_name(name)
        pattern = re.compile(rf"{re.escape(stem)}_[0-9]+{re.escape(suffix)}", re.IGNORECASE)
        names = (f"{stem}_{number:06d}{suffix}" for number in numbers)
        return cls.in_folder(folder, names, lambda path: pattern.fullmatch(path.name))

    def require_apart_from(self, inputs: Iterable[Path]) -> None:
        """No output may be an input, lie in one or contain one, even with --overwrite."""
        outputs = {path.resolve() for path in (*self.files, *self.stale)}
        folders = {folder for path in outputs for folder in path.parents}
        for source in inputs:
            real = source.resolve()
            if real in outputs or real in folders or not outputs.isdisjoint(real.parents):
                raise UserError(f"{self.out} would mix with the input {source} or replace it: choose another --out.")

    def require_free(
        self, may_replace: bool, problem: str = "exists", remedy: str = "add --overwrite to replace it"
    ) -> None:
        if not may_replace and (taken := next(filter(Path.exists, (*self.files, *self.stale)), None)):
            raise UserError(f"{taken} {problem}: {remedy}, or choose another --out.")

    @contextmanager
    def publish(self) -> Iterator[list[Path]]:
        """Yields a temp path for each of `files`, in a folder that may hold scratch files too.

        Stale files are removed last, so a failure costs nothing of the earlier output.
        """
        # The nearest folder that exists is on the same disk, and a failure then leaves no new folder behind.
        nearest = next(folder for folder in absolute(self.files[0]).parents if folder.is_dir())
        with temp_folder(nearest) as scratch:
            temp_files = [scratch / path.name for path in self.files]
            yield temp_files
            for temp_file, path in zip(temp_files, self.files, strict=True):
                with atomic_write(path, scratch) as staged:
                    rename(temp_file, staged)
        # On a disk that ignores letter case, a stale name may now be a new file's.
        new_files = {folded(path.name): path for path in self.files}
        for path in filter(Path.exists, self.stale):
            if not ((new := new_files.get(folded(path.name))) and path.samefile(new)):
                path.unlink()
