"""A run's `report.html`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.core.notices import notice
from volucap_gs.core.parsing import frames_text, size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.report import run_figures
from volucap_gs.report.page import is_foreign, read_head, render_page, require_replaceable, resolve_page, write_page
from volucap_gs.report.run_images import HEATMAP_MAX_ERROR, RunImages
from volucap_gs.report.run_renders import draw_run
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.footage_faults import footage_faults
from volucap_gs.runs.report import Report, build_report, read_report
from volucap_gs.runs.sequence import RunSequence, plan_of
from volucap_gs.runs.verdict import lost_reason, verdict_of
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
    if not (report := read_report(folder.report_path)):
        warnings = [
            "report.json is missing or damaged, so warnings about the whole take and failed frames are not known."
        ]
        vgs_bytes = folder.vgs_path.stat().st_size if folder.vgs_path.is_file() else None
        records = folder.records()
        faults = footage_faults({n: inputs for n, record in records.items() if (inputs := folder.inputs(record))})
        report = build_report(plan, {}, list(records.values()), {}, warnings, vgs_bytes, faults)
    failures = {failure.frame: failure.reason for failure in report.failures}
    report.verdict = report.verdict or verdict_of(plan, report.frames, failures)
    with suppress(UserError):
        if lost := sorted({record.frame for record in report.frames} - set(RunSequence(path, plan).frames)):
            report.verdict = verdict_of(plan, report.frames, failures, lost_reason(lost))
    return StoredRun(folder, report)


def draw_images(run: StoredRun, dataset: Dataset | None, backend: Backend) -> RunImages:
    if not run.report.frames:
        return RunImages()
    try:
        return draw_run(run.folder.path, run.report, dataset, backend)
    except Exception as error:  # a failure to draw must not lose the figures and warnings, or fail the run
        return RunImages(problem=f"The images could not be drawn: {str(error).rstrip('.') or type(error).__name__}.")


def _fingerprints(report: Report) -> tuple[str, str]:
    """Of all that the page shows, and of its frames and verdict alone."""
    frames = [(record.frame, record.fingerprint, record.psnr) for record in report.frames], report.verdict
    return checksum(ascii(report.model_dump()).encode()), checksum(ascii(frames).encode())


def _is_current(page: Path, report: Report, has_footage: bool) -> bool:
    """Without the footage, a page that has photographs of these frames is better than any new one."""
    return _fingerprints(report)[0 if has_footage else 1].encode() in read_head(page) and not is_foreign(page)


def _has_right_link(folder: RunFolder) -> bool:
    return (
        f'href="{folder.player_path.name}"'.encode() in folder.page_path.read_bytes()
    ) == folder.player_path.is_file()


def _html(run: StoredRun, images: RunImages, page: Path) -> str:
    """A page that lacks images has no fingerprint, so that the next run tries again."""
    report = run.report
    values = {
        "report": report,
        "images": images,
        "fingerprint": "" if images.problem else " ".join(_fingerprints(report)),
    }
    values |= {"folder": run.folder.path.resolve().name, "max_error": HEATMAP_MAX_ERROR}
    player = run.folder.player_path
    values["player"] = player.name if player.is_file() and player.resolve().parent == page.resolve().parent else None
    return render_page("volucap_gs.report", "run.html", title=report.take, **values, **TEMPLATE_HELPERS)


def publish_run_page(run: StoredRun, dataset: Dataset | None, backend: Backend, has_footage: bool) -> None:
    page = run.folder.page_path
    if is_foreign(page):
        notice(
            f"{page} was not made by volucap-gs, or has been edited, so it is kept: "
            "`report --out` writes the page elsewhere."
        )
        return
    if _is_current(page, run.report, has_footage) and (not has_footage or _has_right_link(run.folder)):
        return
    images = draw_images(run, dataset, backend)
    if images.problem:
        notice(f"{images.problem} `report` tries again.")
    try:
        run.folder.require_ticket()
        write_page(page, _html(run, images, page), run.folder.scratch)
    except OSError as error:
        notice(f"{page} could not be written ({error.strerror or error}): `report` tries again.")


def rebuild_run_page(run: StoredRun, out: Path | None, device: str, overwrite: bool) -> tuple[Path, str | None]:
    """Returns the page's path, and why it lacks images if it does."""
    page = resolve_page(out, run.folder.page_path.name) if out else run.folder.page_path
    require_replaceable(page, overwrite)
    images = draw_images(run, open_run_dataset(run.folder.path), open_backend(device))
    if images.problem and _is_current(page, run.report, False) and not overwrite:
        return page, f"{images.problem} The earlier page is up to date and has them, so it is kept."
    write_page(page, _html(run, images, page))
    return page, images.problem
