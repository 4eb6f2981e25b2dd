"""The summary that `inspect` prints for a sequence."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volucap_gs.codec.group import Ids
from volucap_gs.codec.layout import VERSION
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.parsing import size_text
from volucap_gs.deformation import model_file
from volucap_gs.io.splats.ply_sequence import PlySequence
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.timing import span_of
from volucap_gs.sequences.opening import open_sequence

_IDS = {Ids.NONE: "none: frames are unrelated", Ids.STORED: "kept", Ids.COUNTED: "kept within each group only"}


class SequenceSummary(NamedTuple):
    lines: dict[str, str]  # by heading
    faults: list[str]
    fields: dict[str, Any]  # for scripts


def summarise(path: Path) -> SequenceSummary:
    sequence = open_sequence(path)
    facts, frames = sequence.facts, sequence.frames
    lines = {"Name": facts.name, "Frames": listed_ranges(frames)}
    if isinstance(sequence, PlySequence):
        lines["Axes"] = (
            f"{sequence.stated_axes}, as the file states"
            if sequence.stated_axes
            else "not stored; read as y-down, in metres"
        )
    else:
        lines["Frames"] += f" at {facts.fps:g} fps, {span_of(frames) / facts.fps:.2f} s"
        lines |= {"Timecode": facts.start_timecode or "none", "Axes": "y-up, in metres"}
    lines |= {"SH degree": str(sequence.sh_degree), "Sound": str(sequence.sound.path) if sequence.sound else "none"}
    fields = {"name": facts.name, "frames": list(frames), "fps": facts.fps, "start_timecode": facts.start_timecode}
    fields |= {
        "sh_degree": sequence.sh_degree,
        "sound": sequence.sound and sequence.sound.path,
        "splats": None,
        "bounds": None,
    }
    summary, intact = SequenceSummary(lines, [], fields), list(frames)
    if isinstance(sequence, VgsSequence):
        intact = _add_groups(summary, sequence)
    if isinstance(sequence, model_file.ModelSequence):
        intact = _add_windows(summary, sequence)
    if "Format" in lines:
        lines["Checksums"] = f"right for frames {listed_ranges(intact)}" if intact else "none is right"
    if intact:
        _add_bounds(summary, sequence, intact[0])
    return summary


def _range_text(counts: list[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _add_groups(summary: SequenceSummary, sequence: VgsSequence) -> list[int]:
    """Checks every group's checksum. Returns the frames that passed."""
    size, counts = sequence.path.stat().st_size, [count for group in sequence.groups for count in group.splats]
    lines, intact = summary.lines, []
    lines["Format"] = f".vgs, version {VERSION}"
    lines["Splats"] = f"{_range_text(counts)} a frame"
    lines["Size"] = size_text(size) + (f", {size / sum(counts):.2f} B a splat a frame" if any(counts) else "")
    lines["Groups"] = f"{len(sequence.groups)}: {listed(listed_ranges(each.frames) for each in sequence.groups)}"
    for number, entry in enumerate(sequence.groups):
        try:
            lines["Ids"] = _IDS[sequence.group(number).ids]
            intact += entry.frames
        except UserError as error:
            summary.faults.append(str(error))
    return intact


def _add_windows(summary: SequenceSummary, sequence: model_file.ModelSequence) -> list[int]:
    """Checks every window's checksum. Returns the frames that no damaged window covers."""
    lines, counts, lost = summary.lines, [], set[int]()
    for index, frames in enumerate(sequence.windows):
        try:
            counts.append(len(sequence.window(index).splats))
        except UserError as error:
            summary.faults.append(str(error))
            lost.update(range(frames[0], frames[-1] + 1))
    lines["Format"] = f"{model_file.SUFFIX}, version {model_file.VERSION}; it can be sampled between frames"
    if counts:
        lines["Splats"] = f"{_range_text(counts)} a window"
    lines["Size"] = size_text(sequence.path.stat().st_size)
    lines["Windows"] = f"{len(sequence.windows)}: {listed(f'{each[0]}-{each[-1]}' for each in sequence.windows)}"
    lines["Trained on"] = f"frames {listed_ranges(sorted({frame for each in sequence.windows for frame in each}))}"
    return [frame for frame in sequence.frames if frame not in lost]


def _add_bounds(summary: SequenceSummary, sequence: SplatSequence, frame: int) -> None:
    means = sequence.at(frame).splats.means
    summary.lines["Bounds"], summary.fields["splats"] = f"frame {frame} is empty", len(means)
    if len(means):
        corners = np.concatenate([np.floor(100 * means.min(0)), np.ceil(100 * means.max(0))]) / 100 + 0.0
        box, summary.fields["bounds"] = ",".join(f"{value:.2f}" for value in corners), corners.tolist()
        summary.lines["Bounds"] = f"{box} round the {len(means):,} splats of frame {frame}, as --crop takes it"
