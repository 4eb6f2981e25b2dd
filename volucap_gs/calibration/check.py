"""Checks a calibration against the silhouettes of a take."""

from dataclasses import dataclass, replace
from math import isinf
from pathlib import Path
from statistics import fmean
from typing import Any

from volucap_gs.calibration.check_folder import publish_check
from volucap_gs.calibration.consensus import SilhouetteConsensus
from volucap_gs.calibration.convention_search import find_convention_error, rig_error
from volucap_gs.calibration.diagnosis import POSE_FITS, CameraDiagnosis, Diagnosis, Verdict, diagnose
from volucap_gs.calibration.epipolar_tangency import SilhouetteView, silhouette_views
from volucap_gs.calibration.masks import READING_PROGRESS, CheckedMasks, read_masks
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.calibration.summary import JSON_VERSION, StageSummary
from volucap_gs.calibration.sync import find_offsets
from volucap_gs.calibration.verdict import WARN_MISALIGNMENT, CameraFault, camera_faults, rig_misfit, rig_warnings
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text, select_frames
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.scene.take import Take

DEFAULT_FRAME_COUNT, MAX_FRAMES = 3, 8
_MAX_REMAINING = 0.8  # undoing a real convention error leaves at most this fraction of the disagreement


@dataclass(frozen=True, eq=False)
class Check:
    take: Take
    masks: CheckedMasks
    diagnosis: Diagnosis | None  # None if the silhouettes' rays do not meet
    convention_error: str | None = None  # `masks.cameras` and `diagnosis` have it undone
    frame_warning: str | None = None  # about frames that were excluded

    @property
    def _misfit(self) -> str | None:
        return rig_misfit(self.diagnosis, self.take.calibration)

    @property
    def refusal(self) -> str | None:
        """What is wrong with the rig as a whole."""
        if self.convention_error:
            return f"The calibration does not fit, but would once this is corrected: {self.convention_error}."
        return self._misfit

    @property
    def findings(self) -> dict[str, CameraDiagnosis]:
        """With errors in the images' own pixels. In a rig that does not fit, no camera can be called fine."""
        findings, misfit = dict(self.diagnosis.findings) if self.diagnosis else {}, self._misfit
        for name, each in findings.items():
            if each.error is not None:
                verdict = Verdict.DISAGREES if misfit and each.verdict in POSE_FITS else each.verdict
                findings[name] = replace(each, verdict=verdict, error=each.error * self.masks.zoom[name])
        return findings

    @property
    def faults(self) -> list[CameraFault]:
        return [] if self._misfit else camera_faults(self.findings, self.take.frame_offsets)

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self.refusal]), *map(str, self.faults)]

    @property
    def notes(self) -> list[str]:
        notes = rig_warnings(self.diagnosis) if self.diagnosis and not self._misfit else []
        return [*filter(None, [self.frame_warning]), *notes]


def default_frames(take: Take, frames: list[int], count: int = DEFAULT_FRAME_COUNT) -> list[int]:
    if take.models:  # each frame has a calibration of its own
        return frames[:1]
    # Not the ends, where the stage is often empty.
    return sorted({frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)})


def frames_from_flag(take: Take, wanted: str | None) -> list[int]:
    if wanted is None:
        return default_frames(take, take.frames)
    return sample_evenly(select_frames(wanted, take.frames), 1 if take.models else MAX_FRAMES)


def check_take(take: Take, settings: Settings, frames: list[int], device: str, listener: Listener) -> Check:
    """Writes nothing. Raises `UserError` if nothing could be measured."""
    masks = read_masks(take, settings, frames, device, listener)
    listener(Progressed("Comparing the cameras", READING_PROGRESS))
    return _with_offsets(_compare_cameras(take, masks))


def _with_offsets(check: Check) -> Check:
    if not (diagnosis := check.diagnosis) or check.refusal:
        return check
    findings, given = dict(diagnosis.findings), check.take.frame_offsets
    for name, offset in find_offsets(check.masks, diagnosis).items():
        total = offset + given.get(name, 0)
        findings[name] = replace(findings[name], verdict=Verdict.OUT_OF_SYNC, offset=total, degrees=None, shift=None)
    return replace(check, diagnosis=replace(diagnosis, findings=findings))


def _compare_cameras(take: Take, masks: CheckedMasks) -> Check:
    views = silhouette_views(masks.cameras, masks.mattes)
    if sum(each.subject_size > 0 for each in views.values()) < 2:
        raise UserError(
            f"Fewer than two cameras see a subject in frames {frames_text(masks.frames)} of {take.folder}: "
            "choose --frames with the performer on the stage."
        )
    check = Check(take, masks, _diagnosis(views, masks))
    if error := find_convention_error(list(views.values())):
        seen = {camera.name: views[camera.name].with_camera(camera) for camera in error.cameras}
        fixed = Check(take, replace(masks, cameras=error.cameras), _diagnosis(seen, masks), error.text)
        # With few tangents, some convention improves them by chance, so the full diagnosis must confirm it.
        is_better = _disagreement(fixed) < _MAX_REMAINING * _disagreement(check)
        if is_better and not rig_misfit(fixed.diagnosis, take.calibration):
            return fixed
    if check.diagnosis and not _is_measured(check):
        raise UserError(
            f"The masks of {take.folder} show too little of the subject's outline: make the subject "
            "white on black, and choose --frames in which the cameras see all of it."
        )
    return _retry_single_frames(check) if check.refusal and len(masks.frames) > 1 else check


def _diagnosis(views: dict[str, SilhouetteView], masks: CheckedMasks) -> Diagnosis | None:
    return None if isinf(rig_error(list(views.values()))) else diagnose(views, masks.mattes)


def _disagreement(check: Check) -> float:
    """The mean fraction of an outline that disagrees. A camera that cannot be measured counts as wholly wrong."""
    return fmean([1 - (each.agreement or 0) for each in check.findings.values()] or [1])


def _is_measured(check: Check) -> bool:
    return any(each.error is not None for each in check.findings.values())


def _retry_single_frames(refused: Check) -> Check:
    """A wrong calibration fits no frame. If one fits well, the others' masks are at fault, as on an empty stage."""
    for index, frame in enumerate(refused.masks.frames):
        mattes = {name: each[index : index + 1] for name, each in refused.masks.mattes.items()}
        masks = replace(refused.masks, frames=[frame], mattes=mattes)
        views = silhouette_views(masks.cameras, mattes)
        if sum(each.subject_size > 0 for each in views.values()) < DENSE_RIG:
            continue
        others = frames_text([each for each in refused.masks.frames if each != frame])
        frame_warning = (
            f"The calibration fits frame {frame}, but not frames {others} together with it: "
            "check their masks, and whether the rig was moved during the take."
        )
        check = Check(refused.take, masks, _diagnosis(views, masks), frame_warning=frame_warning)
        is_close = check.diagnosis and check.diagnosis.fit.misalignment < WARN_MISALIGNMENT
        if is_close and _is_measured(check) and not check.refusal:
            return check
    return refused


def write_check(check: Check, folder: Path, listener: Listener) -> tuple[dict[str, str], dict[str, Any]]:
    """Writes the findings and the overlays. Returns the lines that describe the check, by heading, and the findings."""
    take, masks, findings = check.take, check.masks, check.findings
    # The stage comes from the calibration as read, so a convention error makes it meaningless.
    world = StageSummary.of(take.rig, take.hints) if findings and not check.convention_error else None
    report: dict[str, Any] = {
        "version": JSON_VERSION,
        "take": take.name,
        "frames": masks.frames,
        "passed": not check.problems,
        "slip": check.convention_error,
        "misalignment": check.diagnosis.fit.misalignment if check.diagnosis else None,
        "problems": check.problems,
        "warnings": [*take.warnings, *masks.warnings, *check.notes],
        "cameras": {name: vars(finding) for name, finding in findings.items()},
    }
    listener(Progressed("Drawing", 0.9))
    consensus = check.diagnosis.consensus if check.diagnosis else SilhouetteConsensus({})
    publish_check(folder, report, masks, findings, consensus, world.stage if world else None)
    return {
        "Take": f"{take.name}: {len(masks.cameras)} cameras, frames {frames_text(masks.frames)}, {masks.source} masks",
        "Rig": f"{take.calibration} ({take.rig.format})",
    } | (world.lines() if world else {}), report
