"""The lines of the printed plan that describe a run's input."""

from collections import Counter
from collections.abc import Iterable, Sequence

from volucap_gs.core.choices import MaskSource
from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import frames_text
from volucap_gs.dataset.frames import FrameData
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.geometry.lens import Lens
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.take import Take

_SOURCES = {
    MaskSource.GIVEN: "given",
    MaskSource.PLATE: "from the clean plate",
    MaskSource.GIVEN_AND_PLATE: "given, with what else the clean plate shows",
    MaskSource.SAM: "from SAM",
    MaskSource.NONE: "none: whole images are used",
}


def _sizes(lenses: Iterable[Lens]) -> str:
    counts = Counter(f"{lens.width}x{lens.height}" for lens in lenses)
    return ", ".join(size for size, _ in counts.most_common(3)) + (", ..." if len(counts) > 3 else "")


def resolution_line(lenses: Sequence[Lens], long_side: int) -> str:
    stored, used = _sizes(lenses), _sizes(lens.capped(long_side) for lens in lenses)
    return f"{used}, the images' own" if used == stored else f"{used}, from {stored}"


def masks_text(take: Take, wanted: MaskSource) -> str:
    source = resolve_mask_source(take, wanted)
    count = sum(bool(shot.override) for shots in take.shots.values() for shot in shots.values())
    if not count:
        return _SOURCES[source]
    unused = ", not used" * (source is MaskSource.NONE)
    return f"{_SOURCES[source]}; {count} override{'s' * (count > 1)} in {take.overrides}{unused}"


def input_lines(store: RunStore, to_do: Sequence[int], first: FrameData | None) -> dict[str, str]:
    take, left_out = store.config.take, store.plan.left_out
    held_out = store.plan.scoring_cameras
    done = len(store.frames) - len(to_do)
    lines = {
        "Take": f"{take.name} ({take.folder})",
        "Cameras": f"{sum(camera.name not in left_out for camera in take.rig.cameras)}"
        + (f", without {listed(without)}" if (without := [*take.skipped, *left_out]) else "")
        + (f", holding out {', '.join(held_out)}" if held_out else ""),
        "Frames": frames_text(store.frames) + (f" ({done} already finished, {len(to_do)} to do)" if done else ""),
        "Masks": masks_text(take, store.config.settings.masks),
    }
    if first:
        lines["Resolution"] = resolution_line(list(first.lenses.values()), store.config.settings.res)
    return lines
