"""`export`: writes an edited sequence in another tool's format, with its sound and its proxy mesh."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.core.choices import Format
from volucap_gs.core.listing import listed_ranges
from volucap_gs.core.parsing import size_text
from volucap_gs.edits.editor import Editor
from volucap_gs.edits.options import Edit
from volucap_gs.export.options import ExportOptions
from volucap_gs.export.outputs import checked_delivery
from volucap_gs.export.writer import SplatWriter
from volucap_gs.io.gltf import write_mesh_sequence
from volucap_gs.io.skeletons.json_file import write_skeleton_json
from volucap_gs.runs.events import Listener, Planned, Warned
from volucap_gs.runs.groups import write_sidecar
from volucap_gs.scene.sequence import SplatSequence, motion_of
from volucap_gs.sequences.slicing import SequenceSlice


@dataclass(frozen=True)
class Exported:
    out: Path  # the file or folder with the splats
    format: Format
    files: list[Path]  # with the sound, the proxy and the skeleton
    bytes: int
    frames: list[int]
    fps: float


def _size_of(files: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in files)


def _edited(source: SplatSequence, edit: Edit, options: ExportOptions, listener: Listener) -> SplatSequence:
    editor = Editor(source, listener)
    if edit.loop:  # the search reads the whole take, so refuse an --out that is taken first
        checked_delivery(editor.apply(edit.model_copy(update={"loop": False}), options.fps), options)
    edited = editor.apply(edit, options.fps)
    return SequenceSlice(edited, edited.frames, options.sh_degree)


def export_sequence(source: SplatSequence, edit: Edit, options: ExportOptions, listener: Listener) -> Exported:
    sequence, format = _edited(source, edit, options, listener), options.chosen_format
    delivery, motion = checked_delivery(sequence, options), motion_of(sequence)
    writer = SplatWriter(sequence, edit, options, motion, listener)
    lines, beside, meshes = {}, [], {}
    with ExitStack() as publishing:
        if delivery.sound and sequence.sound:
            beside += publishing.enter_context(delivery.sound.publish())
            if warning := write_sidecar(sequence.sound, beside[-1], sequence.frames, sequence.fps):
                listener(Warned(warning))
            lines["Sound"] = str(delivery.sound.out)
        if delivery.skeleton:
            beside += publishing.enter_context(delivery.skeleton.publish())
            write_skeleton_json(beside[-1], motion, sequence.facts, options.chosen_axes, {})
            lines["Skeleton"] = str(delivery.skeleton.out)
        if proxy := delivery.splats if format is Format.GLTF else delivery.proxy:
            beside += publishing.enter_context(proxy.publish())
            write_mesh_sequence(beside[-1], meshes := writer.proxy_meshes(), sequence.facts)
            lines["Proxy"] = (
                f"{proxy.out}: up to {max(len(each.triangles) for each in meshes.values()):,} triangles a frame"
            )
        if format is not Format.GLTF:
            limit = options.size_limit(_size_of(beside))
            lines = writer.write(publishing.enter_context(delivery.splats.publish()), limit, meshes) | lines
    out, size = delivery.splats.out, size_text(_size_of(delivery.splats.files))
    lines = {"Wrote": f"{out}: {format}, {size}, frames {listed_ranges(sequence.frames)}", **lines}
    if sequence.is_continuous and sequence.fps > source.fps:
        lines["Speed"] = f"{sequence.fps / source.fps:.3g} times slower when played at {source.fps:g} fps"
    if options.preset and options.preset.advice and format is options.preset.format:
        lines["To open"] = options.preset.advice
    listener(Planned(lines))
    files = [path for part in delivery.parts for path in part.files]
    return Exported(out, format, files, _size_of(files), list(sequence.frames), sequence.fps)
