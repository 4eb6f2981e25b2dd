"""A run's `report.html`."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.report import run_figures
from volucap_gs.report.page import is_foreign, read_head, render_page, require_replaceable, resolve_page, write_page
from volucap_gs.report.run_images import HEATMAP_MAX_ERROR, RunImages
from volucap_gs.report.run_renders import draw_run
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.records import VERSION
from volucap_gs.runs.report import Report, build_report
from volucap_gs.runs.sequence import plan_of
from volucap_gs.sequences.run_dataset import open_run_dataset

TEMPLATE_HELPERS: dict[str, Any] = {"size_text": size_text, "frames_text": frames_text, "figures": run_figures}


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    report: Report


def load_run(path: Path) -> StoredRun:
    """`path` is a run's folder, or a file in it. A lost or damaged report.json is rebuilt from the frame records."""
    path = path.parent if path.is_file() else path
    plan = plan_of(path)
    if plan is None or plan.job != "train":
        raise UserError(f"{path} is not a trained run: give the folder that holds report.json, as take names it.")
    folder = RunFolder(path, plan.take)
    try:
        fields = json.loads(folder.report_path.read_bytes())
        if fields["version"] > VERSION:
            raise UserError(f"{folder.report_path} was written by a newer volucap-gs: upgrade.")
        return StoredRun(folder, Report.model_validate(fields))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        lost = ["report.json is missing or damaged, so warnings about the whole take and failed frames are not known."]
        vgs_bytes = folder.vgs_path.stat().st_size if folder.vgs_path.is_file() else None
        return StoredRun(folder, build_report(plan, {}, list(folder.records().values()), {}, lost, vgs_bytes))


def draw_images(run: StoredRun, dataset: Dataset | None, backend: Backend) -> RunImages:
    if not run.report.frames:
        return RunImages()
    try:
        return draw_run(run.folder.path, run.report, dataset, backend)
    except Exception as error:  # a failure to draw must not lose the figures and warnings, or fail the run
        return RunImages(problem=f"The images could not be drawn: {str(error).rstrip('.') or type(error).__name__}.")


def _fingerprint(report: Report) -> str:
    return hashlib.sha256(ascii(report.model_dump()).encode()).hexdigest()[:32]


def _is_current(page: Path, report: Report) -> bool:
    return _fingerprint(report).encode() in read_head(page)


def _html(run: StoredRun, images: RunImages) -> str:
    """A page that lacks images has no fingerprint, so that the next run tries again."""
    report = run.report
    values = {"report": report, "images": images, "fingerprint": "" if images.problem else _fingerprint(report)}
    values |= {"folder": run.folder.path.resolve().name, "max_error": HEATMAP_MAX_ERROR}
    return render_page("volucap_gs.report", "run.html", title=report.take, **values, **TEMPLATE_HELPERS)


def publish_run_page(run: StoredRun, dataset: Dataset, backend: Backend, warn: Callable[[str], None]) -> None:
    page = run.folder.page_path
    if _is_current(page, run.report):
        return
    if is_foreign(page):
        warn(f"{page} was not made by volucap-gs, so it is kept: `report --out` writes the page elsewhere.")
        return
    images = draw_images(run, dataset, backend)
    if images.problem:
        warn(f"{images.problem} `report` tries again.")
    try:
        run.folder.write_text(page, _html(run, images))
    except OSError as error:
        warn(f"{page} could not be written ({error.strerror or error}): `report` tries again.")


def rebuild_run_page(run: StoredRun, out: Path | None, device: str, overwrite: bool) -> tuple[Path, str | None]:
    """Returns the page's path, and why it lacks images if it does."""
    page = resolve_page(out, run.folder.page_path.name) if out else run.folder.page_path
    require_replaceable(page, overwrite)
    images = draw_images(run, open_run_dataset(run.folder.path), open_backend(device))
    if images.problem and _is_current(page, run.report) and not overwrite:
        return page, f"{images.problem} The earlier page is up to date and has them, so it is kept."
    write_page(page, _html(run, images))
    return page, images.problem
