"""`export`: writes a sequence in another tool's format."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs.codec.encoder import EncodeOptions
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.choices import SUFFIXES, Format
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.names import absolute, children, safe_file_name
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import select_frames, size_text
from volucap_gs.export import vgs, web
from volucap_gs.export.options import ExportOptions, format_from_suffix
from volucap_gs.geometry import sh
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.media.audio import require_audio
from volucap_gs.io.splats.packed import write_compressed_ply, write_spz
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.io.splats.ply_sequence import ply_files
from volucap_gs.io.splats.stored_frames import sidecar_path
from volucap_gs.io.splats.usd import UsdWorld, load_usd, write_usd
from volucap_gs.io.splats.usd_rows import row_counts, usd_rows
from volucap_gs.runs.events import Listener, Planned, Progressed, Warned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.groups import require_quality, write_sidecar
from volucap_gs.runs.sequence import plan_of
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.sequences.opening import at_rate, coded_form
from volucap_gs.sequences.resampled import Resampled
from volucap_gs.sequences.slicing import SequenceSlice
from volucap_gs.web.page import script_path

_MAX_FLOAT32_OFFSET = 300  # in subject sizes: beyond it, float32's step exceeds a tenth of a 4K pixel


def export_sequence(full: SplatSequence, source: Path, options: ExportOptions, listener: Listener) -> Path:
    """`source` is where the sequence came from, which is never written to. Returns the file or folder made."""
    source_fps, (full, frames) = full.fps, _resample(full, source, options)
    sequence = SequenceSlice.from_flags(full, frames, options.crop, options.remove, options.sh_degree)
    outputs = export_outputs(options.out, options.chosen_format, sequence)
    sound = None if options.chosen_format is Format.WEB else sequence.sound  # a page holds its own
    sidecar = sidecar_path(outputs.out, is_folder=outputs.out not in outputs.files)
    if sound and sidecar.resolve() == sound.path.resolve():
        if (sequence.frames[0], sequence.frames[-1]) != (sound.first_frame, full.frames[-1]):
            raise UserError(f"The trimmed sound would replace the input's {sound.path}: choose another --out.")
        sound = None  # the sidecar is the input's own sound file
    require_input_safe(outputs, source)
    if sound and (master := master_sound(source)) and sidecar.exists() and sidecar.samefile(master):
        raise UserError(f"The trimmed sound would replace {master}, the run's --audio: choose another --out.")
    outputs.require_free(options.overwrite)
    if sound:
        OutputSet.single(sidecar).require_free(options.overwrite)
        require_audio(sound.path)
    if options.chosen_format is Format.USD:
        load_usd()
    if options.chosen_format is Format.WEB:
        script_path("page")
    with outputs.publish() as temp_files:
        lines = _Exporter(full, sequence, options, listener).write(temp_files)
    size = size_text(sum(path.stat().st_size for path in outputs.files))
    lines = {"Wrote": f"{outputs.out}: {options.chosen_format}, {size}, frames {listed_ranges(frames)}", **lines}
    if sound:
        with OutputSet.single(sidecar).publish() as (temp_file,):
            if warning := write_sidecar(sound, temp_file, sequence.frames, sequence.fps):
                listener(Warned(warning))
        lines["Sound"] = str(sidecar)
    if sequence.is_continuous and sequence.fps > source_fps:
        lines["Speed"] = f"{sequence.fps / source_fps:.3g} times slower when played at {source_fps:g} fps"
    if options.preset and options.preset.advice and options.chosen_format is options.preset.format:
        lines["To open"] = options.preset.advice
    listener(Planned(lines))
    return outputs.out


def _resample(full: SplatSequence, source: Path, options: ExportOptions) -> tuple[SplatSequence, list[int]]:
    """The sequence at the requested rate, and its selected frames. `--frames` uses the source's numbers."""
    frames = select_frames(options.frames, full.frames)
    timed = full if options.fps is None else at_rate(full, source, options.fps)
    if isinstance(timed, Resampled) and not (frames := timed.frames_within(frames)):
        raise UserError(f"At --fps {options.fps}, no frame falls within --frames {options.frames}: choose more.")
    return timed, frames


def mirrored_in_z(splats: Splats) -> Splats:
    """Splats that look the same in a host with left-handed axes."""
    # Each harmonic is even or odd in z, so one direction shows its sign.
    probe = np.array([2.0, 3.0, 6.0]) / 7
    flip = np.array([1, 1, -1], np.float32)
    signs = np.sign(sh.basis(probe) * sh.basis(probe * flip))[: splats.sh.shape[1], None].astype(np.float32)
    quats = splats.quats_wxyz * np.array([1, -1, -1, 1], np.float32)
    return replace(splats, means=splats.means * flip, quats_wxyz=quats, sh=splats.sh * signs)


class _Exporter:
    def __init__(
        self, full: SplatSequence, sequence: SequenceSlice, options: ExportOptions, listener: Listener
    ) -> None:
        self._full, self._sequence, self._options, self._listener = full, sequence, options, listener
        self._from_stage = Similarity(options.scale or 1) @ sequence.facts.export_from_stage(options.chosen_axes)
        self._sh_degree = MAX_DEGREE if options.pads_sh else sequence.sh_degree
        self._passes = self._splats_seen = 0
        self._expected_passes = 3 if options.target_mb else 2 if options.chosen_format is Format.USD else 1
        self._needs_doubles: bool | None = None  # decided once, so that all files have one header

    def write(self, temp_files: list[Path]) -> dict[str, str]:
        options = self._options
        if options.chosen_format is Format.VGS:
            return self._write_vgs(temp_files[0], options.target_mb and options.target_mb * 1e6)
        if options.chosen_format is Format.WEB:
            mp3, name = self._mp3(temp_files[0].with_name("sound.wav")), self._sequence.facts.name
            return web.write_web(temp_files, name, mp3, options.target_mb, self._write_for_web)
        if options.chosen_format is Format.USD:
            self._write_usd(temp_files[0])
        else:
            for frame, temp_file in zip(self._in_export_space(), temp_files, strict=True):
                self._write_frame(temp_file, frame.splats)
        mirror = ", mirrored in Z for a left-handed host" if options.mirrors else ""
        scale = f", scaled by {options.scale:g}" if options.scale else ""
        axes = f"{options.chosen_axes}{mirror}{scale}"
        return {"Axes": f"{axes}; SH degree {self._sh_degree}; {self._sequence.fps:g} fps"}

    def _with_progress(self, sequence: SplatSequence) -> Iterator[SplatFrame]:
        self._passes, self._splats_seen = self._passes + 1, 0
        passes = max(self._passes, self._expected_passes)
        for index, frame in enumerate(sequence):
            status = f"pass {self._passes}, " * (passes > 1) + f"frame {frame.number}"
            self._listener(Progressed(status, (self._passes - 1 + index / len(sequence)) / passes))
            self._splats_seen += len(frame.splats)
            yield frame
        if sequence is self._sequence:
            self._sequence.require_splats()

    def _in_export_space(self) -> Iterator[SplatFrame]:
        for frame in self._with_progress(self._sequence):
            splats = frame.splats.moved(self._from_stage).with_sh_degree(self._sh_degree)
            self._check_precision(splats)
            yield replace(frame, splats=mirrored_in_z(splats) if self._options.mirrors else splats)

    def _check_precision(self, splats: Splats) -> None:
        if self._needs_doubles is not None or not len(splats):
            return
        size = max(np.ptp(splats.means, axis=0).max(), self._from_stage.scale)
        self._needs_doubles = bool(np.abs(np.median(splats.means, 0)).max() > _MAX_FLOAT32_OFFSET * size)
        if self._needs_doubles and self._options.chosen_format is not Format.PLY:
            raise UserError(
                f"In {self._options.chosen_axes} axes the splats are too far from the origin for "
                f"{self._options.chosen_format}: choose other --axes, or --format ply."
            )
        if self._needs_doubles:
            self._listener(Warned("Positions are too large for float32: some viewers refuse the doubles written."))

    def _write_frame(self, path: Path, splats: Splats) -> None:
        match self._options.chosen_format:
            case Format.PLY:
                write_ply(path, splats, bool(self._needs_doubles))
            case Format.COMPRESSED_PLY:
                write_compressed_ply(path, splats)
            case Format.SPZ:
                write_spz(path, splats)

    def _write_usd(self, path: Path) -> None:
        up = self._from_stage.rotation[:, 1]
        world = UsdWorld("Z" if abs(up[2]) > abs(up[1]) else "Y", 1 / self._from_stage.scale)
        counts = row_counts(self._with_progress(self._sequence))
        write_usd(path, usd_rows(self._in_export_space(), counts), self._sequence.facts, self._sh_degree, world)

    def _mp3(self, scratch: Path) -> bytes:
        if not (sound := self._sequence.sound):
            return b""
        from volucap_gs.io.media.mp4 import mp3_of  # late, so that a take without sound needs no PyAV

        if warning := write_sidecar(sound, scratch, self._sequence.frames, self._sequence.fps):
            self._listener(Warned(warning))
        return mp3_of(scratch)

    def _write_for_web(self, path: Path, target: float | None) -> dict[str, str]:
        """A take that is coded already is not coded again, which would cost time and quality."""
        coded = coded_form(self._full) if self._sequence.is_whole and self._options.quality is None else None
        if not coded or coded.path.stat().st_size > (target or math.inf):
            return self._write_vgs(path, target)
        web.copy_whole(coded, path)
        return {"Quality": f"that of {coded.path.name}"}

    def _write_vgs(self, path: Path, target: float | None) -> dict[str, str]:
        sequence, target_mb = self._sequence, self._options.target_mb
        if target is None:
            quality = require_quality(self._options.quality)
            vgs.write_at_quality(path, sequence, EncodeOptions(quality), self._with_progress)
        else:
            quality = vgs.write_to_size(path, sequence, target, self._with_progress)
            if path.stat().st_size < vgs.MIN_SIZE_FRACTION * target:
                self._listener(Warned(f"The file is well under {target_mb:g} MB: no higher quality found fits."))
        loss = vgs.loss_lines(sequence, VgsSequence(path), self._splats_seen)
        return {"Quality": f"{quality:.0f}" if quality > -0.5 else "below 0", **loss}


def export_outputs(out: Path, format: Format, sequence: SplatSequence) -> OutputSet:
    name, frames = sequence.facts.name, sequence.frames
    suffix, is_one_file = SUFFIXES[format][0], format.is_coded or format is Format.USD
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
    if out.suffix.lower() == ".usdz":
        raise UserError(f"export does not write .usdz archives such as {out}: end the name in {suffix}.")
    return OutputSet.single(
        out / f"{safe_file_name(name)}{suffix}" if out.is_dir() else out.with_name(out.name + suffix)
    )


def master_sound(source: Path) -> Path | None:
    """The file that the source's run was given as `--audio`, if it is still there."""
    plans = filter(None, map(plan_of, (absolute(source), *absolute(source).parents[:2])))
    return next((Path(plan.audio) for plan in plans if plan.audio and Path(plan.audio).is_file()), None)


def require_input_safe(outputs: OutputSet, source: Path) -> None:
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
    for run in absolute(first).parents:
        if any(folder.is_relative_to((run / own).resolve()) for own in RunFolder.OWN_FOLDERS) and plan_of(run):
            raise UserError(f"{outputs.out} is among the files of the run {run}: choose another --out.")
