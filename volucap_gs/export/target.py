"""Where an export goes. Its files appear together once all are written, and replace nothing unasked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.export_choices import SUFFIXES, Format
from volucap_gs.core.file_names import file_name
from volucap_gs.core.names import absolute, children
from volucap_gs.core.publish import published, workspace
from volucap_gs.export.options import format_named_by
from volucap_gs.io.splats.stored_frames import sidecar_path
from volucap_gs.runs.folder import RunFolder
from volucap_gs.sequences.run_sequence import plan_of


class Target:
    def __init__(self, out: Path, format: Format, name: str, frames: Sequence[int]) -> None:
        suffix, named, name = SUFFIXES[format][0], format_named_by(out), file_name(name)
        is_one_file = format in (Format.VGS, Format.USD)
        if named and not out.is_dir():
            if not out.name.lower().endswith(SUFFIXES[format] + (".ply",) * (format is Format.COMPRESSED_PLY)):
                raise UserError(f"{out} is not a name for a {format} file: end it in {suffix}.")
            if not is_one_file and len(frames) > 1:
                raise UserError(f"{out} can hold one frame only: give a folder as --out, or one frame as --frames.")
            self.path, self.files = out, [out]
        elif is_one_file:
            if out.suffix.lower() == ".usdz":
                raise UserError(f"{out} would be an archive, which is not written: end the name in {suffix}.")
            self.path = out / f"{name}{suffix}" if out.is_dir() else out.with_name(out.name + suffix)
            self.files = [self.path]
        elif out.is_file():
            raise UserError(f"{out} is a file: give a folder as --out.")
        else:
            self.path, self.files = out, [out / f"{name}_{frame:06d}{suffix}" for frame in frames]
        is_folder = self.path not in self.files
        self.sidecar = sidecar_path(self.path, is_folder)
        # An earlier export's other frames would play as part of this one.
        earlier = re.compile(rf"{re.escape(name)}_[0-9]+{re.escape(suffix)}", re.IGNORECASE)
        found = children(out) if is_folder and out.is_dir() else []
        self._stale = sorted({path for path in found if earlier.fullmatch(path.name)} - set(self.files))

    def require_free(self, source: Path, with_sidecar: bool, overwrite: bool) -> None:
        folder, input_path = self.files[0].parent.resolve(), source.resolve()
        touched = [*self.files, *self._stale, *[self.sidecar] * with_sidecar]
        taken = [path for path in touched if path.exists()]
        is_among_input = folder == input_path and self.files[0].suffix.lower() == ".ply"
        if is_among_input or any(
            input_path in (path.resolve(), path.resolve().parent)
            for path in taken
            if path.suffix.lower() in (".ply", ".vgs")
        ):
            raise UserError(f"{self.path} would mix with or replace the input {source}: choose another --out.")
        for run in absolute(self.files[0]).parents:
            if any(folder.is_relative_to((run / own).resolve()) for own in RunFolder.OWN_FOLDERS) and plan_of(run):
                raise UserError(f"{self.path} is among the files of the run {run}: choose another --out.")
        if taken and not overwrite:
            raise UserError(f"{taken[0]} exists: add --overwrite to replace it, or choose another --out.")

    @contextmanager
    def drafts(self) -> Iterator[list[Path]]:
        """A path to write at for each of `files`."""
        # The nearest folder that exists is on the same disk, and a failure then leaves no new folder behind.
        near = next(folder for folder in absolute(self.files[0]).parents if folder.is_dir())
        with workspace(near) as scratch, ExitStack() as stack:
            yield [stack.enter_context(published(path, scratch)) for path in self.files]
        for path in self._stale:
            path.unlink(missing_ok=True)
