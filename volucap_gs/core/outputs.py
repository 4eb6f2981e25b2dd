"""The guard for a command's output files: they spare its input and the user's files, and appear together."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.manifest import Manifest, Ownership, set_aside
from volucap_gs.core.names import absolute, children, folded, safe_file_name
from volucap_gs.core.notices import notice
from volucap_gs.core.publish import remove_abandoned, temp_folder

MANIFEST_NAME = ".volucap-gs.json"


@dataclass(frozen=True)
class OutputSet:
    out: Path  # the file or folder that messages name
    files: Sequence[Path]  # in the order that they are published
    stale: Sequence[Path] = ()  # left by an earlier output, and would be read as part of this one
    is_sequence: bool = False  # SuperSplat plays a dropped folder only if all its files are frames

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
        return replace(cls.in_folder(folder, names, lambda path: pattern.fullmatch(path.name)), is_sequence=True)

    @property
    def _root(self) -> Path:
        """The folder that holds the manifest."""
        out = absolute(self.out)
        return out.parent if self.is_sequence or self.out in self.files else out

    def _manifest(self) -> Manifest:
        return Manifest(self._root / MANIFEST_NAME, self._root)

    def require_apart_from(self, inputs: Iterable[Path]) -> None:
        """No output may be an input, lie in one or contain one, even with --overwrite."""
        outputs = {path.resolve() for path in (*self.files, *self.stale)}
        folders = {folder for path in outputs for folder in path.parents}
        for source in inputs:
            real = source.resolve()
            if real in outputs or real in folders or not outputs.isdisjoint(real.parents):
                raise UserError(f"{self.out} would mix with the input {source} or replace it: choose another --out.")

    def require_free(self, overwrite: bool) -> None:
        if not overwrite and (taken := next(filter(Path.exists, (*self.files, *self.stale)), None)):
            raise UserError(f"{taken} exists: add --overwrite to replace it, or choose another --out.")
        manifest = self._manifest()
        if edited := [path for path in self.files if manifest.ownership(absolute(path)) is Ownership.CHANGED]:
            raise UserError(
                f"{listed(map(str, edited))} changed after volucap-gs wrote {'them' if edited[1:] else 'it'}, "
                "and --overwrite replaces no edits: move or delete that, or choose another --out."
            )

    @contextmanager
    def publish(self, keeps_stale: bool = True) -> Iterator[list[Path]]:
        """Yields a temp path for each of `files`, in a folder that may hold scratch files too.

        Stale files are removed last, so a failure costs nothing of the earlier output. Those that are the user's stay,
        or with `keeps_stale` off are set aside.
        """
        files, stale = [list(map(absolute, paths)) for paths in (self.files, self.stale)]
        # The nearest folder that exists is on the same disk, and a failure then leaves no new folder behind.
        nearest = next(folder for folder in files[0].parents if folder.is_dir())
        for folder in nearest.parents:  # a killed command may have found fewer folders than there are now
            remove_abandoned(folder)
        with temp_folder(nearest) as scratch, temp_folder(scratch) as staging:
            temp_files = [staging / path.name for path in files]
            yield temp_files
            manifest = self._manifest()
            # An earlier output that the manifest does not know is set aside whole.
            keeps_stale &= all(manifest.ownership(path) is not Ownership.FOREIGN for path in files)
            manifest.publish(dict(zip(files, temp_files, strict=True)), scratch)
            # On a disk that ignores letter case, a stale name may now be a new file's.
            new_files = {folded(path.name): path for path in files}
            stale = [
                path for path in stale if path.exists() and not path.samefile(new_files.get(folded(path.name), scratch))
            ]
            kept = manifest.remove(stale, scratch)
        if kept and keeps_stale:
            names = listed(path.name for path in kept)
            notice(f"Kept in {self.out}, though named like its frames, since volucap-gs did not write it so: {names}.")
        else:
            for path in kept:
                set_aside(path, self._root)
