"""Where a render goes. Its files appear once all are written, and replace nothing unasked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.file_names import file_name
from volucap_gs.core.names import absolute, children
from volucap_gs.core.publish import published, rename, workspace

_OTHER_MEDIA = re.compile(r"\.(mov|m4v|mkv|mxf|avi|wmv|mpe?g|webm|gif|jpe?g|tiff?|exr|dpx|tga|bmp|webp|ply|vgs)")


class Form(Enum):
    MOVIE = ".mp4"
    STILL = ".png"
    IMAGES = ""


def form_of(out: Path) -> Form:
    suffix = "" if out.is_dir() else out.suffix.lower()
    if re.search(r"%\d*d|##", out.name):
        raise UserError(f"{out} looks like a pattern: give a folder as --out, and the PNGs in it are numbered.")
    if suffix in (Form.MOVIE.value, Form.STILL.value):
        return Form(suffix)
    if out.is_file() or _OTHER_MEDIA.fullmatch(suffix):
        raise UserError(f"{out} is neither an .mp4, a .png nor a folder for PNGs: choose another --out.")
    return Form.IMAGES


class VideoTarget:
    def __init__(self, out: Path, name: str, moments: Sequence[float]) -> None:
        self._out, self.files, self._stale = out, [out], set[Path]()
        if form_of(out) is Form.IMAGES:
            name, first = file_name(name), int(moments[0])
            # Numbered as the take's frames where they are just those, so that a compositor can line them up.
            start = first if list(moments) == list(range(first, first + len(moments))) else 1
            self.files = [out / f"{name}_{start + index:06d}.png" for index in range(len(moments))]
            earlier = re.compile(rf"{re.escape(name)}_[0-9]+\.png", re.IGNORECASE)
            found = children(out) if out.is_dir() else []
            self._stale = {path for path in found if earlier.fullmatch(path.name)} - set(self.files)

    def require_free(self, inputs: Sequence[Path], overwrite: bool) -> None:
        """`inputs` are files and folders that are never written to."""
        for each in inputs:
            if self._out.resolve().is_relative_to(each.resolve()):
                raise UserError(f"{self._out} would mix with or replace the input {each}: choose another --out.")
        taken = [path for path in (*self.files, *sorted(self._stale)) if path.exists()]
        if taken and not overwrite:
            raise UserError(f"{taken[0]} exists: add --overwrite to replace it, or choose another --out.")

    @contextmanager
    def drafts(self) -> Iterator[list[Path]]:
        """A path to write at for each of `files`, in a folder that may hold scratch files too."""
        # The nearest folder that exists is on the same disk, and a failure then leaves no new folder behind.
        near = next(folder for folder in absolute(self.files[0]).parents if folder.is_dir())
        with workspace(near) as scratch:
            drafts = [scratch / path.name for path in self.files]
            yield drafts
            for path in self._stale:  # first: on Windows, one may be a new file's name in another letter case
                path.unlink(missing_ok=True)
            for draft, path in zip(drafts, self.files, strict=True):
                with published(path, scratch) as final:
                    rename(draft, final)
