"""The files that an export writes."""

from collections.abc import Sequence
from pathlib import Path

from volucap_gs.core.choices import SUFFIXES, Format
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute, children, safe_file_name
from volucap_gs.core.outputs import OutputSet
from volucap_gs.export.options import format_from_suffix
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.sequence import plan_of


def export_outputs(out: Path, format: Format, name: str, frames: Sequence[int]) -> OutputSet:
    suffix, is_one_file = SUFFIXES[format][0], format in (Format.VGS, Format.USD)
    if format_from_suffix(out) and not out.is_dir():
        if not out.name.lower().endswith(SUFFIXES[format] + (".ply",) * (format is Format.COMPRESSED_PLY)):
            raise UserError(f"{out} is not a name for a {format} file: end it in {suffix}.")
        if not is_one_file and len(frames) > 1:
            raise UserError(f"{out} can hold one frame only: give a folder as --out, or one frame as --frames.")
        return OutputSet.single(out)
    if not is_one_file:
        return OutputSet.numbered(out, name, frames, suffix)
    if out.suffix.lower() == ".usdz":
        raise UserError(f"export does not write .usdz archives such as {out}: end the name in {suffix}.")
    return OutputSet.single(
        out / f"{safe_file_name(name)}{suffix}" if out.is_dir() else out.with_name(out.name + suffix)
    )


def require_input_safe(outputs: OutputSet, source: Path) -> None:
    """An export may go into its source's folder, unless it would replace splat files or add to a PLY sequence."""
    first, folder = outputs.files[0], outputs.files[0].parent.resolve()
    if not source.is_dir() or (folder == source.resolve() and first.suffix.lower() == ".ply"):
        outputs.require_apart_from([source])
    else:
        outputs.require_apart_from(path for path in children(source) if path.suffix.lower() in (".ply", ".vgs"))
    for run in absolute(first).parents:
        if any(folder.is_relative_to((run / own).resolve()) for own in RunFolder.OWN_FOLDERS) and plan_of(run):
            raise UserError(f"{outputs.out} is among the files of the run {run}: choose another --out.")
