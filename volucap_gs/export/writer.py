"""Writes a sequence's splats in one format, within a size if one is given."""

import gzip
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs.codec.encoder import EncodeOptions
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.config.settings import MAX_SPLATS
from volucap_gs.core.choices import Format
from volucap_gs.core.errors import UserError
from volucap_gs.edits.options import Edit
from volucap_gs.edits.splat_limit import SplatLimit
from volucap_gs.export import vgs, web
from volucap_gs.export.options import ExportOptions, SizeLimit
from volucap_gs.geometry import sh
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.io.skeletons.json_file import player_json
from volucap_gs.io.splats.packed import write_compressed_ply, write_spz
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.io.splats.usd import write_usd
from volucap_gs.io.splats.usd_rows import row_counts, usd_rows
from volucap_gs.runs.events import Listener, Progressed, Warned
from volucap_gs.runs.groups import require_quality, write_sidecar
from volucap_gs.scene.mesh import Mesh
from volucap_gs.scene.pose import Motion
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.sequences.opening import coded_form
from volucap_gs.sequences.slicing import SequenceSlice

_MAX_FLOAT32_OFFSET = 300  # in subject sizes: beyond it, float32's step exceeds a tenth of a 4K pixel
_MIN_SPLATS, _SIZE_MARGIN = 100, 0.98


def mirrored_in_z(splats: Splats) -> Splats:
    """Splats that look the same in a host with left-handed axes."""
    # Each harmonic is even or odd in z, so one direction shows its sign.
    probe = np.array([2.0, 3.0, 6.0]) / 7
    flip = np.array([1, 1, -1], np.float32)
    signs = np.sign(sh.basis(probe) * sh.basis(probe * flip))[: splats.sh.shape[1], None].astype(np.float32)
    quats = splats.quats_wxyz * np.array([1, -1, -1, 1], np.float32)
    return replace(splats, means=splats.means * flip, quats_wxyz=quats, sh=splats.sh * signs)


class SplatWriter:
    def __init__(
        self, sequence: SplatSequence, edit: Edit, options: ExportOptions, motion: Motion, listener: Listener
    ) -> None:
        self._motion = motion
        self._sequence, self._edit, self._options, self._listener = sequence, edit, options, listener
        self._from_stage = Similarity(options.scale or 1) @ sequence.facts.export_from_stage(options.chosen_axes)
        self._sh_degree = MAX_DEGREE if options.pads_sh else sequence.sh_degree
        self._passes = self._splats_seen = self._most_seen = 0
        is_searched = options.chosen_format.is_coded and (options.target_mb or options.total_mb)
        self._expected_passes = (3 if is_searched else 2 if options.chosen_format is Format.USD else 1) + options.proxy
        self._fraction = 0.0  # a search may need more passes than were expected
        self._needs_doubles: bool | None = None  # decided once, so that all files have one header

    def proxy_meshes(self) -> dict[int, Mesh]:
        """By frame, on the stage."""
        from volucap_gs.proxy.carving import ProxyBuilder  # late, as scikit-image is slow to import

        builder = ProxyBuilder(self._options.proxy_triangles)
        return {frame.number: builder.mesh(frame.splats) for frame in self._with_progress(self._sequence)}

    def write(self, temp_files: list[Path], limit: SizeLimit | None, proxy: Mapping[int, Mesh]) -> dict[str, str]:
        """Returns the summary's lines."""
        options = self._options
        if options.chosen_format is Format.VGS:
            return self._write_vgs(temp_files[0], limit)
        if options.chosen_format is Format.WEB:
            mp3, name = self._mp3(temp_files[0].with_name("sound.wav")), self._sequence.facts.name
            skeleton = gzip.compress(player_json(self._motion).encode(), mtime=0) if self._motion else b""
            return web.write_web(temp_files, name, mp3, skeleton, limit, self._write_for_web)
        if limit:
            lines = self._write_within(temp_files, limit, proxy)
        else:
            lines = {}
            self._write_uncoded(self._sequence, temp_files, proxy)
        mirror = ", mirrored in Z for a left-handed host" if options.mirrors else ""
        scale = f", scaled by {options.scale:g}" if options.scale else ""
        axes = f"{options.chosen_axes}{mirror}{scale}"
        return lines | {"Axes": f"{axes}; SH degree {self._sh_degree}; {self._sequence.fps:g} fps"}

    def _write_uncoded(self, sequence: SplatSequence, temp_files: list[Path], proxy: Mapping[int, Mesh]) -> int:
        """Returns the bytes written."""
        if self._options.chosen_format is Format.USD:
            self._write_usd(temp_files[0], sequence, proxy)
        else:
            for frame, temp_file in zip(self._in_export_space(sequence), temp_files, strict=True):
                self._write_frame(temp_file, frame.splats)
        return sum(path.stat().st_size for path in temp_files)

    def _write_within(self, temp_files: list[Path], limit: SizeLimit, proxy: Mapping[int, Mesh]) -> dict[str, str]:
        """These formats have no quality to lower, so they hold fewer splats. The first frame gives a splat's size."""
        sequence, most = self._sequence, MAX_SPLATS
        pilot = SplatWriter(SequenceSlice(sequence, sequence.frames[:1]), Edit(), self._options, {}, lambda _: None)
        size = pilot._write_uncoded(pilot._sequence, temp_files[:1], {})
        if pilot._splats_seen:
            most = int(_SIZE_MARGIN * limit.bytes / len(sequence) / (size / pilot._splats_seen))
        while most >= min(_MIN_SPLATS, pilot._splats_seen or 1):
            if (size := self._write_uncoded(SplatLimit(sequence, most), temp_files, proxy)) <= limit.bytes:
                return (
                    {"Splats": f"at most {most:,} a frame, those that matter most"} if self._most_seen == most else {}
                )
            most = int(_SIZE_MARGIN * self._most_seen * limit.bytes / size)
        raise limit.too_small()

    def _with_progress(self, sequence: SplatSequence) -> Iterator[SplatFrame]:
        self._passes, self._splats_seen, self._most_seen = self._passes + 1, 0, 0
        passes = max(self._passes, self._expected_passes)
        for index, frame in enumerate(sequence):
            status = f"pass {self._passes}, " * (passes > 1) + f"frame {frame.number}"
            self._fraction = max(self._fraction, (self._passes - 1 + index / len(sequence)) / passes)
            self._listener(Progressed(status, self._fraction))
            self._splats_seen += len(frame.splats)
            self._most_seen = max(self._most_seen, len(frame.splats))
            yield frame
        if len(sequence) == len(self._sequence):
            self._edit.require_splats(self._splats_seen)
            if not self._splats_seen and self._passes == 1:
                self._listener(Warned("No frame has any splats."))

    def _in_export_space(self, sequence: SplatSequence) -> Iterator[SplatFrame]:
        for frame in self._with_progress(sequence):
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

    def _write_usd(self, path: Path, sequence: SplatSequence, proxy: Mapping[int, Mesh]) -> None:
        rows = usd_rows(self._in_export_space(sequence), row_counts(self._with_progress(sequence)))
        write_usd(path, rows, sequence.facts, self._sh_degree, self._from_stage, proxy, self._motion)

    def _mp3(self, scratch: Path) -> bytes:
        if not (sound := self._sequence.sound):
            return b""
        from volucap_gs.io.media.mp4 import mp3_of  # late, so that a take without sound needs no PyAV

        if warning := write_sidecar(sound, scratch, self._sequence.frames, self._sequence.fps):
            self._listener(Warned(warning))
        return mp3_of(scratch)

    def _write_for_web(self, path: Path, limit: SizeLimit | None) -> dict[str, str]:
        """A take that is coded already is not coded again, which would cost time and quality."""
        coded = coded_form(self._sequence) if self._options.quality is None else None
        if not coded or coded.path.stat().st_size > (limit.bytes if limit else math.inf):
            return self._write_vgs(path, limit)
        web.copy_whole(coded, path)
        return {"Quality": f"that of {coded.path.name}"}

    def _write_vgs(self, path: Path, limit: SizeLimit | None) -> dict[str, str]:
        sequence = self._sequence
        if limit is None:
            quality = require_quality(self._options.quality)
            vgs.write_at_quality(path, sequence, EncodeOptions(quality), self._with_progress)
        else:
            quality = vgs.write_to_size(path, sequence, limit, self._with_progress)
            if path.stat().st_size < vgs.MIN_SIZE_FRACTION * limit.bytes:
                self._listener(Warned(f"The file is well under {limit.asked_mb:g} MB: no higher quality found fits."))
        loss = vgs.loss_lines(sequence, VgsSequence(path), self._splats_seen)
        return {"Quality": f"{quality:.0f}" if quality > -0.5 else "below 0", **loss}
