"""The files that an export writes, and keeping them apart from its input."""

from dataclasses import dataclass
from pathlib import Path

from volucap_gs.core.choices import SUFFIXES, Format
from volucap_gs.core.errors import UserError
from volucap_gs.core.names import absolute, children, safe_file_name
from volucap_gs.core.notices import notice
from volucap_gs.core.outputs import OutputSet
from volucap_gs.export import web
from volucap_gs.export.options import ExportOptions, format_from_suffix
from volucap_gs.io.media.audio import require_audio
from volucap_gs.io.skeletons import json_file
from volucap_gs.io.splats.ply_sequence import ply_files
from volucap_gs.io.splats.stored_frames import sidecar_path
from volucap_gs.io.splats.usd import load_usd
from volucap_gs.runs.sequence import plan_of, require_outside_runs
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.sequences.derived import original_of
from volucap_gs.sequences.resampled import Resampled
from volucap_gs.web.page import script_path


def export_outputs(out: Path, format: Format, sequence: SplatSequence) -> OutputSet:
    name, frames = sequence.facts.name, sequence.frames
    suffix, is_one_file = SUFFIXES[format][0], format.is_on_stage or format is Format.USD
    if format_from_suffix(out) and not out.is_dir():
        if not out.name.lower().endswith(SUFFIXES[format] + (".ply",) * (format is Format.COMPRESSED_PLY)):
            raise UserError(f"{out} is not a name for a {format} file: end it in {suffix}.")
        if not is_one_file and len(frames) > 1:
            raise UserError(f"{out} can hold one frame only: give a folder as --out, or one frame as --frames.")
        return OutputSet.single(out)
    if format is Format.WEB:
        return web.site_outputs(out, sequence.sound is not None)
    if not is_one_file:
        return OutputSet.numbered(out, name, frames, suffix)
    if out.suffix.lower() in (".usdz", ".gltf"):
        raise UserError(f"export writes no .usdz archive or .gltf text, such as {out}: end the name in {suffix}.")
    return OutputSet.single(
        out / f"{safe_file_name(name)}{suffix}" if out.is_dir() else out.with_name(out.name + suffix)
    )


def require_free_out(options: ExportOptions) -> None:
    """What can be refused before a sequence that is slow to make is there."""
    if options.out.is_file():
        OutputSet.single(options.out).require_free(options.overwrite)


def _master_sound(source: Path) -> Path | None:
    """The file that the source's run was given as `--audio`, if it is still there."""
    plans = filter(None, map(plan_of, (absolute(source), *absolute(source).parents[:2])))
    return next((Path(plan.audio) for plan in plans if plan.audio and Path(plan.audio).is_file()), None)


def _require_input_safe(outputs: OutputSet, source: Path) -> None:
    """An export may go into its source's folder, unless it would replace splat files or add to a PLY sequence."""
    first, folder = outputs.files[0], outputs.files[0].parent.resolve()
    frames = set(ply_files(source)) if source.is_dir() else set()
    if not source.is_dir() or (
        folder == source.resolve() and first.suffix.lower() in {each.suffix.lower() for each in frames} | {".ply"}
    ):
        outputs.require_apart_from([source])
    else:
        outputs.require_apart_from(
            path for path in children(source) if path.suffix.lower() in (".ply", ".vgs") or path in frames
        )
    require_outside_runs(outputs)


@dataclass(frozen=True)
class Delivery:
    """The splats' files, and those that go beside them."""

    splats: OutputSet
    sound: OutputSet | None
    proxy: OutputSet | None
    skeleton: OutputSet | None

    @property
    def parts(self) -> list[OutputSet]:
        return [part for part in (self.splats, self.sound, self.proxy, self.skeleton) if part]


def _last_frame(sequence: SplatSequence) -> int:
    """Of the untrimmed input, at the sequence's rate."""
    whole = original_of(sequence)
    return (whole if whole.fps == sequence.fps else Resampled(whole, sequence.fps)).frames[-1]


def _sound_output(sequence: SplatSequence, sidecar: Path) -> OutputSet | None:
    if not (sound := sequence.sound):
        # A WAV of this name would be played with the new splats.
        if sidecar.is_file() and original_of(sequence).sound:
            raise UserError(
                f"{sidecar} would play with this export, which has no sound: move it, or choose another --out."
            )
        return None
    if sidecar.resolve() == sound.path.resolve():
        if (sequence.frames[0], sequence.frames[-1]) != (sound.first_frame, _last_frame(sequence)):
            raise UserError(f"The trimmed sound would replace the input's {sound.path}: choose another --out.")
        return None  # the sidecar is the input's own sound file
    for master in filter(None, map(_master_sound, sequence.paths)):
        if sidecar.exists() and sidecar.samefile(master):
            raise UserError(f"The trimmed sound would replace {master}, the run's --audio: choose another --out.")
    OutputSet.single(sidecar).require_apart_from(filter(Path.is_file, sequence.paths))
    require_audio(sound.path)
    return OutputSet.single(sidecar)


def _skeleton_output(sequence: SplatSequence, sidecar: Path) -> OutputSet | None:
    if not sequence.has_skeleton:
        if sidecar.is_file():
            raise UserError(
                f"{sidecar} would go with this export, which has no skeleton: move it, or choose another --out."
            )
        return None
    if any(sidecar.resolve() == path.resolve() for path in sequence.paths):
        notice(f"{sidecar} is the input's skeleton, so the export gets none: choose another --out for one.")
        return None
    return OutputSet.single(sidecar)


def checked_delivery(sequence: SplatSequence, options: ExportOptions) -> Delivery:
    """Refuses what could not be written, or would replace what it must not."""
    format = options.chosen_format
    splats = export_outputs(options.out, format, sequence)
    sidecar = sidecar_path(splats.out, is_folder=splats.out not in splats.files)
    sound = None if format in (Format.WEB, Format.GLTF) else _sound_output(sequence, sidecar)  # a page holds its own
    proxy = OutputSet.single(sidecar.with_suffix(".glb")) if options.proxy and format is not Format.GLTF else None
    is_inside = format in (Format.WEB, Format.USD, Format.GLTF)  # or, for the proxy alone, not wanted
    skeleton = None if is_inside else _skeleton_output(sequence, sidecar.with_suffix(json_file.SUFFIX))
    for source in sequence.paths:
        _require_input_safe(splats, source)
    for part in (delivery := Delivery(splats, sound, proxy, skeleton)).parts:
        part.require_free(options.overwrite)
    if not proxy and format is not Format.GLTF and splats.files[0].exists() and sidecar.with_suffix(".glb").exists():
        notice(f"{sidecar.with_suffix('.glb')} is left as it is: add --proxy if it is this export's proxy mesh.")
    if format is Format.USD:
        load_usd()
    if format is Format.WEB:
        script_path("page")
    return delivery
