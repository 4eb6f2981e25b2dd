"""Whether the take at hand is the one that a run was made from. Names and paths are reused, so content decides."""

from collections.abc import Callable, Collection, Iterable, Mapping

from volucap_gs.core.notices import notice
from volucap_gs.core.parsing import frames_text
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.runs.footage_faults import footage_faults
from volucap_gs.runs.inputs import InputDiff, Kind
from volucap_gs.runs.records import FrameInputs, Plan

Fits = Callable[[int], bool | None]  # whether a finished frame shows its images; None if that cannot be told
_FRAMES_RENDERED = 3


def frames_of_another_take(
    earlier: Plan,
    plan: Plan,
    stored: Mapping[int, FrameInputs],
    diffs: Mapping[int, InputDiff],
    unverified: Collection[int],
    fits: Fits,
) -> list[int]:
    """The frames whose images are not those of the run's take.

    `unverified` are finished frames that the take still has images of, but with no checksums to compare.
    """
    compared = {n: diff.is_replaced(Kind.IMAGE) for n, diff in diffs.items() if n not in unverified}
    rendered = {frame: fits(frame) for frame in sample_evenly(sorted(unverified), _FRAMES_RENDERED)}
    if False in rendered.values():
        return sorted(unverified)
    replaced = [frame for frame, is_other in compared.items() if is_other]
    if False not in compared.values() and True not in rendered.values():
        return replaced or _unmatched_frames(earlier, plan)
    # Beside frames that are the same, new images are a correction if they keep their masks, or replace faulty ones.
    faulty = {frame for fault in footage_faults(stored) for frame in fault.frames} if replaced else set()
    others = [n for n in replaced if n not in faulty and diffs[n].is_replaced(Kind.MASK) is not False]
    # A frame that was tried before may have failed for its images, and been exported again.
    untried = {n: _same_sizes(earlier, plan, [n]) for n in plan.image_bytes.keys() - {*earlier.frames, *diffs}}
    return sorted([*others, *(frame for frame, same in untried.items() if same and not any(same))])


def _same_sizes(earlier: Plan, plan: Plan, frames: Iterable[int]) -> list[bool]:
    return [
        size == earlier.image_bytes[frame][name]
        for frame in frames
        for name, size in plan.image_bytes[frame].items()
        if size and earlier.image_bytes.get(frame, {}).get(name)
    ]


def _unmatched_frames(earlier: Plan, plan: Plan) -> list[int]:
    """With no finished frame left to compare, by the sizes that the other frames' images had."""
    matches = _same_sizes(earlier, plan, plan.image_bytes)
    frames = sorted(frame for frame, sizes in plan.image_bytes.items() if any(sizes.values()))
    if matches:
        return [] if sum(matches) > len(matches) / 2 else frames
    if frames and earlier.version == 1 and earlier.source == plan.source:  # it stored no sizes
        notice(
            f"No finished frame's images are left to compare, "
            f"so frames {frames_text(frames)} are taken to be of the same take."
        )
        return []
    return frames
