"""What `inspect` says of a sequence."""

from pathlib import Path
from typing import NamedTuple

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
from volucap_gs.sequences.opening import open_sequence

_IDS = {Ids.NONE: "none: frames are unrelated", Ids.STORED: "kept", Ids.COUNTED: "steady within each group"}


class SequenceSummary(NamedTuple):
    lines: dict[str, str]  # by heading
    faults: list[str]


def summarise(path: Path) -> SequenceSummary:
    sequence = open_sequence(path)
    facts, frames = sequence.facts, sequence.frames
    lines = {"Name": facts.name, "Frames": listed_ranges(frames)}
    if isinstance(sequence, PlySequence):
        lines["Axes"] = "not stored; read as y-down, in metres"
    else:
        lines["Frames"] += f" at {facts.fps:g} fps, {(frames[-1] + 1 - frames[0]) / facts.fps:.2f} s"
        lines |= {"Timecode": facts.start_timecode or "none", "Axes": "y-up, in metres"}
    lines |= {"SH degree": str(sequence.sh_degree), "Sound": str(sequence.sound.path) if sequence.sound else "none"}
    summary, whole_frames = SequenceSummary(lines, []), list(frames)
    if isinstance(sequence, VgsSequence):
        whole_frames = _add_groups(summary, sequence)
    if isinstance(sequence, model_file.ModelSequence):
        whole_frames = _add_windows(summary, sequence)
    if whole_frames:
        lines["Bounds"] = _bounds(sequence, whole_frames[0])
    return summary


def _add_groups(summary: SequenceSummary, sequence: VgsSequence) -> list[int]:
    """Checks every group's checksum. Returns the frames that passed."""
    size, counts = sequence.path.stat().st_size, [count for group in sequence.groups for count in group.splats]
    whole_frames = []
    summary.lines["Format"] = f".vgs, version {VERSION}"
    summary.lines["Splats"] = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)})) + " a frame"
    summary.lines["Size"] = size_text(size) + (f", {size / sum(counts):.2f} B a splat a frame" if any(counts) else "")
    summary.lines["Groups"] = (
        f"{len(sequence.groups)}: {listed(listed_ranges(each.frames) for each in sequence.groups)}"
    )
    for number, listing in enumerate(sequence.groups):
        try:
            summary.lines["Ids"] = _IDS[sequence.group(number).ids]
            whole_frames += listing.frames
        except UserError as error:
            summary.faults.append(str(error))
    summary.lines["Checksums"] = f"right for frames {listed_ranges(whole_frames)}" if whole_frames else "none is right"
    return whole_frames


def _add_windows(summary: SequenceSummary, sequence: model_file.ModelSequence) -> list[int]:
    """Checks every window's checksum. Returns the frames that need none that failed."""
    counts, lost = [], set[int]()
    for index, frames in enumerate(sequence.windows):
        try:
            counts.append(len(sequence.window(index).splats))
        except UserError as error:
            summary.faults.append(str(error))
            lost.update(range(frames[0], frames[-1] + 1))
    whole_frames, lines = [frame for frame in sequence.frames if frame not in lost], summary.lines
    lines["Format"] = f"{model_file.SUFFIX}, version {model_file.VERSION}; it can be sampled between frames"
    if counts:
        lines["Splats"] = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)})) + " a window"
    lines["Size"] = size_text(sequence.path.stat().st_size)
    lines["Windows"] = f"{len(sequence.windows)}: {listed(f'{each[0]}-{each[-1]}' for each in sequence.windows)}"
    lines["Trained on"] = f"frames {listed_ranges(sorted({frame for each in sequence.windows for frame in each}))}"
    lines["Checksums"] = f"right for frames {listed_ranges(whole_frames)}" if whole_frames else "none is right"
    return whole_frames


def _bounds(sequence: SplatSequence, frame: int) -> str:
    means = sequence.at(frame).splats.means
    if not len(means):
        return f"frame {frame} is empty"
    corners = np.concatenate([np.floor(100 * means.min(0)), np.ceil(100 * means.max(0))]) / 100 + 0.0
    box = ",".join(f"{value:.2f}" for value in corners)
    return f"{box} round the {len(means):,} splats of frame {frame}, as --crop takes it"
