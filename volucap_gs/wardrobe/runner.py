"""`wardrobe`: one frame of each outfit, trained briefly, measured, and shown on one page."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.choices import MaskSource, Mode
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parsing import frames_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.pipeline.configure import configure_run
from volucap_gs.pipeline.take import train_take
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.page import is_page_name, require_replaceable, resolve_page, write_page
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Listener
from volucap_gs.runs.report import Report
from volucap_gs.sequences.opening import open_sequence
from volucap_gs.wardrobe.frame_choice import best_frame
from volucap_gs.wardrobe.outfit_metrics import measure_outfit
from volucap_gs.wardrobe.page import CaptureInfo, Outfit, wardrobe_page
from volucap_gs.wardrobe.views import photographs_of, usual_lens

PROFILE = "wardrobe"
MAX_HELD_OUT, CAMERAS_PER_HELD_OUT = 6, 7  # three stereo pairs see most of a figure
_MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class WardrobeResult:
    page: Path
    outfits: list[Outfit]
    failures: dict[str, str]  # reasons, by outfit


def _configure(name: str, arguments: TakeArguments, frame: int | None) -> RunConfig:
    profile = arguments.profile or PROFILE
    config = configure_run(name, replace(arguments, profile=profile, mode=Mode.INDEPENDENT, colmap=False, out=None))
    take, settings = config.take, config.settings
    if resolve_mask_source(take, settings.masks) is MaskSource.NONE:
        raise UserError(
            f"Without masks, the outfit in {take.folder} cannot be separated from the studio: choose --masks."
        )
    if settings.crop:
        raise UserError("What a crop cuts away would be reported as holes in the outfit: leave out --crop.")
    if frame is not None and frame not in take.shots:
        raise UserError(f"{take.name} has no frame {frame}: choose from {frames_text(take.frames)}, or omit --frame.")
    if "holdout" in settings.model_fields_set:
        return config
    holdout = min(MAX_HELD_OUT, len(take.rig.cameras) // CAMERAS_PER_HELD_OUT)
    return replace(config, settings=settings.model_copy(update={"holdout": holdout}))


def _by_name(configs: Sequence[RunConfig], runs: Path) -> dict[str, RunConfig]:
    """Two days' takes may share a name: then the folders above them tell them apart, here and among the runs."""
    unique = {config.take.folder.resolve(): config for config in configs}
    counts, named = Counter(config.take.name.casefold() for config in unique.values()), {}
    for folder, config in unique.items():
        name, day = config.take.name, ""
        if counts[name.casefold()] > 1:
            is_unique = sum(other.parts[-2:] == folder.parts[-2:] for other in unique) == 1
            day = folder.parent.name if is_unique else f"{folder.parent.name}-{zlib.crc32(bytes(folder)):08x}"
        named[f"{name} ({day})" if day else name] = replace(config, out_root=runs / day)
    return named


def _page_name(configs: Mapping[str, RunConfig]) -> str:
    """Other outfits get another name, so that one test does not replace another."""
    names = "_".join(config.take.name for config in configs.values())
    if len(names) > _MAX_NAME_LENGTH:
        names = f"{names[: _MAX_NAME_LENGTH - 9]}_{zlib.crc32(ascii(names).encode()):08x}"
    return f"wardrobe_{names}.html"


def _facts(name: str, config: RunConfig, dataset: Dataset, report: Report, frame: int) -> CaptureInfo:
    record = next(record for record in report.frames if record.frame == frame)
    lens = usual_lens(dataset, frame)
    used = lens.capped(config.settings.res)
    sizes = (used.width, used.height), (lens.width, lens.height)
    return CaptureInfo(
        name, frame, *sizes, record.cameras, len(report.held_out), record.splats, record.steps, record.psnr
    )


def _test_outfit(name: str, config: RunConfig, frame: int | None, backend: Backend, listener: Listener) -> Outfit:
    dataset = Dataset.of(config.take, config.device)
    frame = best_frame(dataset) if frame is None else frame
    trained = train_take(replace(config, frames=str(frame)), listener)
    report, dataset = trained.report, dataset.without(trained.report.left_out)
    if report.failures:
        raise FrameError(f"frame {frame} failed: {report.failures[0].reason}")
    splats = open_sequence(trained.folder).at(frame).splats
    if not len(splats):
        raise FrameError(f"the stage is empty in frame {frame}; choose another with --frame")
    renderer = Renderer(splats, backend)
    photographs = photographs_of(dataset, frame, config.settings, renderer.positions, report.held_out, report.cameras)
    metrics = measure_outfit(photographs, renderer, dataset.stage)
    return Outfit.of(_facts(name, config, dataset, report, frame), metrics, renderer)


def run_wardrobe(
    names: Sequence[str],
    arguments: TakeArguments,
    frame: int | None,
    listener: Listener,
    on_outfit: Callable[[str], None],
) -> WardrobeResult:
    """Every take is opened before any is trained. One that then fails does not hold up the others."""
    out, out_root = arguments.out, arguments.out_root
    runs = out if out and not is_page_name(out) else out_root
    configs = _by_name([_configure(name, arguments, frame) for name in names], runs)
    page = resolve_page(out, "wardrobe.html") if out else out_root / _page_name(configs)
    require_replaceable(page, arguments.overwrite)
    OutputSet.single(page).require_apart_from(config.take.folder for config in configs.values())
    backend, outfits, failures = open_backend(arguments.device), [], {}
    for number, (name, config) in enumerate(configs.items(), 1):
        on_outfit(f"Outfit {number} of {len(configs)}: {name}")
        try:
            outfits.append(_test_outfit(name, config, frame, backend, listener))
        except UserError as error:
            failures[name] = str(error).rstrip(".")
    if outfits:
        write_page(page, wardrobe_page(outfits, list(failures)))
    return WardrobeResult(page, outfits, failures)
