"""What a reader of a run must be told: corrections that the run has not taken in yet, and a failed verdict."""

from collections.abc import Mapping
from pathlib import Path

from volucap_gs.core.notices import notice
from volucap_gs.core.parsing import frames_text
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.inputs import Kind
from volucap_gs.runs.ply_state import PlyState, is_newer_than_record, ply_state
from volucap_gs.runs.records import FrameRecord, Plan
from volucap_gs.runs.report import read_report
from volucap_gs.runs.verdict import Level


def _with_newer_masks(folder: RunFolder, plan: Plan, records: Mapping[int, FrameRecord]) -> set[int]:
    def masks_of(frame: int) -> set[str]:
        used = inputs.checksums if (inputs := folder.inputs(records[frame])) else {}
        return {used[role] for kind in (Kind.MASK, Kind.OVERRIDE) for role in kind.among(used)}

    changed = folder.checksums.changed(lambda path: path.startswith(plan.source) and path.lower().endswith(".png"))
    stale = {frame for frame in records if changed and changed & masks_of(frame)}
    for path in Path(plan.sources["overrides"]).glob("*/[0-9]*.png") if "overrides" in plan.sources else ():
        if path.stem.isdigit() and (frame := int(path.stem)) in records and is_newer_than_record(folder, path, frame):
            stale |= set() if folder.checksums.of(path) in masks_of(frame) else {frame}
    return stale


def warn_if_out_of_date(folder: RunFolder, plan: Plan) -> None:
    records = folder.records()
    if stale := _with_newer_masks(folder, plan, records):
        notice(f"Frames {frames_text(sorted(stale))} have newer masks than {folder.path} used: run take again.")
    if (report := read_report(folder.report_path)) and report.verdict and report.verdict.level is Level.FAILED:
        notice(f"The verdict on {folder.path} is Failed. {report.verdict.reasons[0]}")
    if folder.deformation_path.is_file():
        touched = (
            r for n, r in records.items() if r.edit_checksum or is_newer_than_record(folder, folder.ply_path(n), n)
        )
        if any(ply_state(folder, record) is PlyState.EDITED for record in touched):
            notice(
                f"Edits to the PLYs are not in {folder.deformation_path.name}: give {folder.ply_folder} to use them."
            )
