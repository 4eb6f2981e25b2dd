"""Faults that show only across frames: repeated images, and lights or exposures that change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import fmean, median, median_low

from volucap_gs.core.listing import listed
from volucap_gs.runs.inputs import Kind
from volucap_gs.runs.records import CellLevels, FrameInputs
from volucap_gs.runs.verdict import Reason

Frames = Mapping[int, FrameInputs]

RIG_CHANGE, CAMERA_CHANGE = 0.03, 0.08  # of the level
_USABLE_LEVELS = 16, 240  # darker cells are noise, and brighter ones may be clipped
_MIN_CELLS = 8
_STILL_FRACTION, _MIN_MOTION = 0.05, 1.0  # of the motion on either side; in levels


def _motion(before: CellLevels, after: CellLevels) -> float | None:
    shared = before.subject.keys() & after.subject.keys()
    return fmean(abs(before.subject[cell] - after.subject[cell]) for cell in shared) if shared else None


def _repeats(frames: Frames) -> Iterator[Reason]:
    """An image is a repeat if it has the same bytes, or if a moving subject stands still for just that frame."""
    pairs = list(pairwise(sorted(frames)))
    motions = [
        {
            name: _motion(each, frames[b].levels[name])
            for name, each in frames[a].levels.items()
            if name in frames[b].levels
        }
        for a, b in pairs
    ]
    whole, by_cameras = set[int](), defaultdict[str, set[int]](set)
    for index, (before, after) in enumerate(pairs):
        seeing, repeated = [name for name, motion in motions[index].items() if motion is not None], []
        for name in seeing:
            role, sides = Kind.IMAGE.role(name), motions[max(0, index - 1) : index] + motions[index + 1 : index + 2]
            around = min((side.get(name) or 0 for side in sides), default=0)
            is_still = around >= _MIN_MOTION and (motions[index][name] or 0) < _STILL_FRACTION * around
            if is_still or frames[before].checksums.get(role) == frames[after].checksums.get(role):
                repeated.append(name)
        if len(repeated) > len(seeing) / 2:
            whole |= {before, after}
        elif repeated:
            by_cameras[listed(repeated)] |= {before, after}
    remedy = "a frame was repeated in place of a dropped one, so the motion stutters. Export it again"
    yield Reason(text=f"The images repeat from one frame to the next: {remedy}.", frames=sorted(whole))
    for names, numbers in by_cameras.items():
        text = f"The image of {names} repeats from one frame to the next: export it again, or use --skip-cameras."
        yield Reason(text=text, frames=sorted(numbers))


def _camera_levels(cells_by_frame: Mapping[int, Mapping[int, float]]) -> dict[int, float]:
    """Each frame's background against that of the camera's other frames. Shadows fall on too few cells to count."""
    low, high = _USABLE_LEVELS
    by_cell = defaultdict(list)
    for cells in cells_by_frame.values():
        for cell, level in cells.items():
            by_cell[cell].append(level)
    typical = {cell: median(levels) for cell, levels in by_cell.items() if len(levels) > 1}
    typical = {cell: level for cell, level in typical.items() if low < level < high}
    ratios = {
        frame: [level / typical[cell] for cell, level in cells.items() if cell in typical]
        for frame, cells in cells_by_frame.items()
    }
    return {frame: median(each) for frame, each in ratios.items() if len(each) >= _MIN_CELLS}


def _subject_levels(frames: Frames) -> dict[int, float]:
    """For images with no background. A subject's level drifts as it moves, so only sudden changes are followed."""
    levels = dict.fromkeys(sorted(frames)[:1], 1.0)
    for before, after in pairwise(sorted(frames)):
        one, other = (
            {n: fmean(c.subject.values()) for n, c in frames[f].levels.items() if c.subject} for f in (before, after)
        )
        step = median([other[name] / one[name] for name in one.keys() & other.keys() if one[name]] or [1])
        levels[after] = levels[before] * (step if abs(step - 1) > RIG_CHANGE else 1)
    return levels


def _outliers(levels: Mapping[int, float], limit: float) -> tuple[list[int], float]:
    """The frames that differ from the typical one, and by how much at most."""
    typical = median_low(levels.values() or [1]) or 1
    changes = {frame: abs(level / typical - 1) for frame, level in levels.items()}
    return sorted(frame for frame, change in changes.items() if change > limit), max(changes.values(), default=0)


def _light_changes(frames: Frames) -> Iterator[Reason]:
    backgrounds: dict[str, dict[int, Mapping[int, float]]] = defaultdict(dict)
    for frame, inputs in frames.items():
        for name, cells in inputs.levels.items():
            backgrounds[name][frame] = cells.background
    cameras = {name: _camera_levels(each) for name, each in backgrounds.items()}
    seen = {frame: [levels[frame] for levels in cameras.values() if frame in levels] for frame in frames}
    rig = {frame: median(levels) or 1 for frame, levels in seen.items() if levels}
    numbers, change = _outliers(rig or _subject_levels(frames), RIG_CHANGE)
    text = f"The lights change: the whole rig's brightness is up to {change:.0%} off the other frames'."
    yield Reason(text=text, frames=numbers)
    for name, levels in cameras.items():
        numbers, change = _outliers({frame: level / rig[frame] for frame, level in levels.items()}, CAMERA_CHANGE)
        text = f"{name}'s exposure changes, by up to {change:.0%}: fix its exposure, or use --skip-cameras."
        yield Reason(text=text, frames=numbers)


def footage_faults(frames: Frames) -> list[Reason]:
    measured = {frame: inputs for frame, inputs in frames.items() if inputs.levels}
    return [reason for reason in (*_repeats(measured), *_light_changes(measured)) if reason.frames]
