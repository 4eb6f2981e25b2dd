"""One page that compares runs."""

from collections.abc import Sequence
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import facing_angle
from volucap_gs.report.images import EmbeddedImage
from volucap_gs.report.page import render_page, require_replaceable, write_page
from volucap_gs.report.run_images import render_still
from volucap_gs.report.run_page import TEMPLATE_HELPERS, StoredRun
from volucap_gs.sequences.opening import open_sequence

PAGE_NAME = "comparison.html"
_STILL_HEIGHT = 800


def label_runs(runs: Sequence[StoredRun]) -> dict[str, StoredRun]:
    """Each label is a number and the shortest end of the folder's path that is unique."""
    unique = {run.folder.path.resolve(): run for run in runs}
    depths = range(1, max(len(path.parts) for path in unique) + 1)
    depth = next(depth for depth in depths if len({path.parts[-depth:] for path in unique}) == len(unique))
    return {f"{at}. {Path(*path.parts[-depth:])}": run for at, (path, run) in enumerate(unique.items(), 1)}


def _stills(runs: Sequence[StoredRun], backend: Backend) -> list[tuple[int, EmbeddedImage] | None]:
    """A still of each run: of a frame that all have if there is one, and from one angle for runs of one take."""
    filled = [[record.frame for record in run.report.frames if record.splats] for run in runs]
    shared = sorted(set(filled[0]).intersection(*filled))
    angles: dict[str, float] = {}

    def draw(run: StoredRun, frames: Sequence[int]) -> tuple[int, EmbeddedImage] | None:
        frame = frames[len(frames) // 2]
        try:
            renderer = Renderer(open_sequence(run.folder.path).at(frame).splats, backend)
        except UserError:  # its splats were deleted; its figures can still be compared
            return None
        image = render_still(
            renderer, angles.setdefault(run.report.take, facing_angle(renderer.positions)), None, _STILL_HEIGHT
        )
        return image and (frame, image)

    return [draw(run, shared or own) if own else None for run, own in zip(runs, filled, strict=True)]


def _mismatches(runs: Sequence[StoredRun]) -> list[str]:
    reports = [run.report for run in runs]
    aspects: dict[str, set] = {
        "take": {report.take for report in reports},
        "frames": {tuple(record.frame for record in report.frames) for report in reports},
        "held-out cameras": {tuple(report.held_out) for report in reports},
        "resolution": {report.settings.get("res") for report in reports},
    }
    return [words for words, values in aspects.items() if len(values) > 1]


def compare_runs(runs: dict[str, StoredRun], page: Path, device: str, overwrite: bool) -> None:
    require_replaceable(page, overwrite)
    every, reports = list(runs.values()), {label: run.report for label, run in runs.items()}
    stills = dict(zip(runs, _stills(every, open_backend(device)), strict=True))
    values = {"reports": reports, "stills": stills, "mismatches": _mismatches(every)}
    write_page(page, render_page(__package__, "comparison.html", title="Runs compared", **values, **TEMPLATE_HELPERS))
