"""Encodes any sequence as a `.vgs`, at a given quality or to a target size."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path

from volucap_gs.codec.container import write_container
from volucap_gs.codec.encoder import EncodeOptions, encode_group
from volucap_gs.codec.fidelity import fidelity
from volucap_gs.codec.quantization import DEFAULT_QUALITY
from volucap_gs.codec.vgs_sequence import VgsSequence
from volucap_gs.export.options import SizeLimit
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.sequences.slicing import SequenceSlice

ProgressPass = Callable[[SplatSequence], Iterable[SplatFrame]]  # iterates the frames and reports progress

MAX_GROUP_LENGTH = 50  # bounds the wait after a seek
MIN_SIZE_FRACTION = 0.95
_MIN_QUALITY, _MAX_QUALITY = -60.0, 100.0
_TYPICAL_SLOPE = 0.04  # of log size against quality
_MAX_PASSES = 14
_PILOT_FRAMES = 25
_FRAMES_COMPARED = 6


def _in_groups(frames: Iterable[SplatFrame]) -> Iterator[Iterator[SplatFrame]]:
    number, length, is_tracked = 0, 0, False

    def group_of(frame: SplatFrame) -> int:
        nonlocal number, length, is_tracked
        if frame.is_key or frame.ids is None or not is_tracked or length == MAX_GROUP_LENGTH:
            number, length = number + 1, 0
        length, is_tracked = length + 1, frame.ids is not None
        return number

    return (group for _, group in groupby(frames, group_of))


def write_at_quality(path: Path, sequence: SplatSequence, options: EncodeOptions, with_progress: ProgressPass) -> int:
    groups = _in_groups(with_progress(sequence))
    write_container(path, sequence.facts, (encode_group(group, options) for group in groups))
    return path.stat().st_size


def _search_quality(size_at: Callable[[float], int], target: float, quality: float) -> dict[float, int]:
    """Secant search on log size. Returns the sizes tried, by quality, until one fits or the range is exhausted."""
    sizes: dict[float, int] = {}
    slope, low, high = _TYPICAL_SLOPE, -math.inf, math.inf
    while quality not in sizes and len(sizes) < _MAX_PASSES:
        size = size_at(quality)
        if sizes:
            last, last_size = next(reversed(sizes.items()))
            slope = max(math.log(size / last_size) / (quality - last), _TYPICAL_SLOPE / 8)
        sizes[quality] = size
        if MIN_SIZE_FRACTION * target <= size <= target:
            break
        low, high = (quality, high) if size < target else (low, quality)
        quality += math.log((1 + MIN_SIZE_FRACTION) / 2 * target / size) / slope
        quality = min(max(quality if low < quality < high else (low + high) / 2, _MIN_QUALITY), _MAX_QUALITY)
    return sizes


def write_to_size(path: Path, sequence: SplatSequence, limit: SizeLimit, with_progress: ProgressPass) -> float:
    """Returns the quality found. One serves the whole sequence, so that quality does not vary over time."""

    def sizes_of(part: SplatSequence) -> Callable[[float], int]:
        return lambda quality: write_at_quality(path, part, EncodeOptions(quality, prune=True), with_progress)

    quality, target = DEFAULT_QUALITY, limit.bytes
    if len(sequence) >= 3 * _PILOT_FRAMES:  # a start close to the answer saves whole passes
        pilot = SequenceSlice(sequence, sequence.frames[len(sequence) // 2 :][:_PILOT_FRAMES])
        *_, quality = _search_quality(sizes_of(pilot), target * len(pilot) / len(sequence), quality)
    sizes = _search_quality(sizes_of(sequence), target, quality)
    if fitting := [quality for quality, size in sizes.items() if size <= target]:
        if (best := max(fitting, key=sizes.__getitem__)) != next(reversed(sizes)):
            sizes_of(sequence)(best)
        if best == _MAX_QUALITY or any(any(group.splats) for group in VgsSequence(path).groups):
            return best
    raise limit.too_small()


def loss_lines(source: SplatSequence, coded: VgsSequence, source_splats: int) -> dict[str, str]:
    """The summary lines on compression loss, measured on the finished file."""
    kept = sum(sum(group.splats) for group in coded.groups)
    dropped = f"{1 - kept / source_splats:.0%} dropped, those that matter least" if kept < source_splats else "all kept"
    lines = {"Splats": f"{dropped}; {coded.path.stat().st_size / max(1, source_splats):.2f} B a source splat a frame"}
    frames = source.frames[:: -math.ceil(len(source) / _FRAMES_COMPARED)][::-1]
    if found := fidelity((source.at(frame).splats, coded.at(frame).splats) for frame in frames):
        levels = 255 * 10 ** (-found.psnr / 20)
        lines["Lost"] = f"{levels:.1f} of 255 levels RMS against the source's images: PSNR {found.psnr:.1f} dB"
        if len(frames) > 1:
            lines["Lost"] += f", and {found.worst_psnr:.1f} dB in the worst of {len(frames)} frames compared"
    return lines
