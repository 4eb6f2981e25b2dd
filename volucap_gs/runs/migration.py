"""Fills in what a run lacks because it is of version 1, or because a manifest or an inputs file was lost."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from volucap_gs.io.colmap.reader import is_model_file
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.inputs import Kind, TakeInputs, fingerprint_of
from volucap_gs.runs.ply_state import PlyState, is_newer_than_record, ply_state
from volucap_gs.runs.records import VERSION, FrameInputs, FrameRecord, Plan
from volucap_gs.runs.report import read_report

_IMAGE_FOLDERS = "images", "masks", "masked_images"


def with_checksums(folder: RunFolder, record: FrameRecord) -> FrameRecord:
    """A version 1 record knows its files by their sizes."""
    if not record.ply or record.ply.checksum:
        return record
    state, checksum_of = ply_state(folder, record), folder.checksums.of
    if state not in (PlyState.WHOLE, PlyState.UNTRACKED):
        return record
    ply = record.ply.model_copy(update={"checksum": checksum_of(folder.ply_path(record.frame))})
    track = checksum_of(folder.track_path(record.frame)) if state is PlyState.WHOLE and record.track_bytes else None
    return record.model_copy(update={"ply": ply, "track_checksum": track})


def _version_1_files(folder: RunFolder, frame: int) -> Iterator[Path]:
    model = folder.model_path(frame)
    yield from filter(is_model_file, model.glob("sparse/0/*"))
    names = {path.name for path in model.glob("images/*.png")}
    yield from (model / kind / name for kind in _IMAGE_FOLDERS for name in names)
    yield from folder.mask_checks.glob(f"*/{frame:06d}.png")


def _checksums(folder: RunFolder, paths: Iterator[Path] | list[Path]) -> dict[Path, str]:
    return {path: found for path in paths if (found := folder.checksums.of(path))}


def claim_frame_files(folder: RunFolder, record: FrameRecord) -> None:
    files = _checksums(folder, _version_1_files(folder, record.frame)) if record.version < VERSION else {}
    if record.ply and record.ply.checksum and folder.ply_path(record.frame).exists():
        files[folder.ply_path(record.frame)] = record.ply.checksum
    if record.version < VERSION:  # these may be edits, so they are listed with no content that could match
        files |= {path: "" for path in files if is_newer_than_record(folder, path, record.frame)}
    manifest = folder.manifest(record.frame)
    manifest.add({path: each for path, each in files.items() if path not in manifest.paths}, folder.scratch)


def claim_take_files(folder: RunFolder, plan: Plan) -> None:
    if plan.version < VERSION:
        paths = [folder.deformation_path, *[folder.sound_path] * bool(plan.audio)]
        if report := read_report(folder.report_path):
            is_ours = folder.vgs_path.is_file() and report.totals.vgs_bytes in (None, folder.vgs_path.stat().st_size)
            paths += [folder.report_path, *[folder.vgs_path] * is_ours]
        folder.manifest().add(_checksums(folder, paths), folder.scratch)


def assumed_inputs(folder: RunFolder, record: FrameRecord, inputs: TakeInputs, skipped: int) -> FrameInputs | None:
    """What the take holds now, less the files that are newer than the frame. None if it lacks some of the views.

    `skipped` counts the cameras that were not trained on.
    """
    frame, now = record.frame, inputs.of(record.frame)
    if now and record.fingerprint.startswith((fingerprint_of(now), inputs.stat_fingerprint(frame))):
        return FrameInputs(fingerprint=record.fingerprint, checksums=now)
    if len(Kind.IMAGE.among(now)) < max(1, record.cameras + skipped):
        return None
    finished = folder.record_time(frame)
    times = {role: path.stat().st_mtime for role, path in inputs.files(frame).items() if role in now}
    calibrated = max((path.stat().st_mtime for path in inputs.calibration_files), default=0)
    times |= dict.fromkeys(Kind.CALIBRATION.among(now), calibrated)
    is_copy = median(times[role] for role in Kind.IMAGE.among(times)) > finished  # then their times say nothing
    newer = [role for role in (Kind.OVERRIDE.among(times) if is_copy else times) if times[role] > finished]
    checksums = {role: each for role, each in now.items() if role not in (*newer, *Kind.OFFSET.among(now))}
    return FrameInputs(fingerprint=record.fingerprint, checksums=checksums, are_assumed=True)
