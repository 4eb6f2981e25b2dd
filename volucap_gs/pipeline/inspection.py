"""`inspect`: what a take holds, what it lacks, and what a run on it would need. It writes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.config.budget import automatic_steps, splat_count
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed, listed_ranges
from volucap_gs.core.names import children
from volucap_gs.core.parsing import frames_text, select_frames, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.dataset.scale import scale_warning
from volucap_gs.dataset.sizes import size_warnings
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.io.takes.search import looks_like_take
from volucap_gs.pipeline.configure import OpenedTake
from volucap_gs.pipeline.overview import masks_text, resolution_line
from volucap_gs.runs.sequence import plan_of
from volucap_gs.scene.stage import hints_for
from volucap_gs.scene.take import Take
from volucap_gs.scene.view import mean_subject_pixels

_SAMPLE_SIDE = 700
_SAMPLE_SPLATS = 2000
_BYTES_PER_PIXEL = 5


@dataclass
class Inspection:
    lines: dict[str, str]  # by heading
    warnings: list[str]
    error: str | None = None  # what would stop a run


def is_sequence(path: Path) -> bool:
    """Whether it names splats and not a take, which may also hold a PLY: a mesh or a point cloud."""
    if not path.is_dir():
        return path.is_file() or path.suffix.lower() in (".vgs", ".ply", ".spz")
    has_plys = any(child.suffix.lower() in (".ply", ".spz") for child in children(path))
    return plan_of(path) is not None or (has_plys and not looks_like_take(path))


def inspect_take(opened: OpenedTake, frames: str | None) -> Inspection:
    take, settings = opened.take, opened.settings
    chosen = select_frames(frames, take.frames)
    inspection = Inspection(_contents(take, opened.studio.files), [*take.warnings, *_missing_views(take, chosen)])
    try:
        dataset = Dataset.of(take)
        inspection.lines["Stage"] = _stage_text(dataset)
        _estimate_from_a_frame(dataset, settings, chosen, inspection)
    except UserError as error:
        inspection.error = str(error)
    return inspection


def _contents(take: Take, studio: Sequence[Path]) -> dict[str, str]:
    cameras, known = take.rig.cameras, len(take.rig.stage_cameras)
    timecode = f", from {take.start_timecode}" if take.start_timecode else ""
    plates = [shot for shots in take.plates.values() for shot in shots]
    lines = {"Take": f"{take.name} ({take.folder})", "Layout": take.layout + ", undistorted" * take.undistorted}
    if studio:
        lines["Studio"] = ", ".join(map(str, studio))
    return lines | {
        "Rig": f"{take.calibration} ({take.rig.format})",
        "Cameras": f"{len(cameras)}{f' of {known}' * (known > len(cameras))}: {listed(each.name for each in cameras)}",
        "Frames": f"{frames_text(take.frames)}: {len(take.frames) / take.fps:.3g} s at {take.fps:.5g} fps{timecode}",
        "Plates": f"{len(plates)} images of {len(take.plates)} cameras, as {plates[0].image}" if plates else "none",
    }


def _missing_views(take: Take, frames: Sequence[int]) -> list[str]:
    """Missing or empty files, which a run would notice only on reaching their frame."""
    missing = {each.name: [at for at in frames if each.name not in take.shots[at]] for each in take.rig.cameras}
    views = [f"{name} in {listed_ranges(numbers)}" for name, numbers in missing.items() if numbers]
    files = {path for at in frames for shot in take.shots[at].values() for path in (shot.image, shot.mask) if path}
    empty = [str(path) for path in sorted(files) if not path.stat().st_size]
    return [f"{what}: {listed(names)}." for what, names in (("Views missing", views), ("Empty files", empty)) if names]


def _stage_text(dataset: Dataset) -> str:
    stage = dataset.stage
    up = ", ".join(f"{round(part, 2) + 0.0:g}" for part in stage.from_calibration.rotation[1])
    floor = "floor known" if stage.has_floor else "floor unknown"
    guess = " (a guess)" * (not hints_for(dataset.take.rig, dataset.take.hints).metres_per_unit)
    unit = f"{stage.from_calibration.scale:g} m a unit{guess}"
    return f"up ({up}), {unit}, {floor}, cameras {stage.radius:.2g} m from the centre"


def _estimate_from_a_frame(dataset: Dataset, settings: Settings, frames: Sequence[int], inspection: Inspection) -> None:
    take, number = dataset.take, frames[0]
    cameras, _ = dataset.model_of(number)
    fitted, faults = dataset.each_view(number, lambda camera, _: camera, cameras)
    lenses = [camera.lens for camera in fitted.values()]
    if lenses:
        inspection.lines["Resolution"] = resolution_line(lenses, settings.res)
    earlier = len(inspection.warnings)
    inspection.warnings += [*size_warnings(cameras, fitted), *faults]
    inspection.lines["Masks"] = masks_text(take, settings.masks)
    if resolve_mask_source(take, settings.masks) in (MaskSource.SAM, MaskSource.NONE):  # too slow to try
        inspection.lines["Splats"] = f"up to {settings.max_splats:,} a frame"
        return
    side = min(settings.res, _SAMPLE_SIDE)
    reduced = settings.model_copy(update={"res": side, "max_splats": _SAMPLE_SPLATS, "crop_to_subject": True})
    try:
        frame = load_frame(dataset, number, reduced, with_images=False)
    except UserError as error:
        raise UserError(f"Frame {number} would fail: {str(error).rstrip('.')}.") from error
    inspection.warnings[earlier:] = [f"Frame {number}: {warning}" for warning in frame.warnings]
    if not len(frame.points) and len(frames) > 1:  # takes often begin with an empty stage
        with suppress(FrameError):
            frame = load_frame(dataset, frames[len(frames) // 2], reduced, with_images=False)
    inspection.warnings += filter(None, [scale_warning(dataset, frame.hull)])
    area_ratio = sum((lens.capped(settings.res).fx / lens.capped(side).fx) ** 2 for lens in lenses) / len(lenses)
    pixels = area_ratio * mean_subject_pixels(frame.views)
    splats = splat_count(pixels, settings.splat_density, settings.max_splats, settings.fill_budget)
    on_cpu, on_gpu = (settings.steps or automatic_steps(splats, is_gpu) for is_gpu in (False, True))
    views = area_ratio * _BYTES_PER_PIXEL * sum(view.matte.size for view in frame.views)
    inspection.lines |= {
        "Splats": f"about {int(float(f'{splats:.2g}')):,} a frame before pruning, estimated from frame {frame.number}",
        "Training": f"{on_cpu:,} steps on a CPU or {on_gpu:,} on a GPU, for a frame trained from scratch",
        "Memory": f"about {size_text(views)} for a frame's views",
        "Disk": f"up to about {size_text(len(frames) * splats * bytes_per_splat(settings.sh_degree))} of PLY files",
    }
