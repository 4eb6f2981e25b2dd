"""Turns a rig's diagnosis into messages: warnings, cameras to leave out, or the reason to refuse the take."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.calibration.diagnosis import MIN_INLIERS, UNRELATED_ERROR, CameraDiagnosis, Diagnosis, Verdict
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.core.listing import listed

# As fractions of the subject's size. The second is as much as camera refinement in training can correct.
WARN_MISALIGNMENT, MAX_MISALIGNMENT = 0.005, 0.01
_CORRECTED_DEGREES = 0.25  # half of what camera refinement allows, since the fitted angle is rough
_WARN_ROUGHNESS = 1 / 8
_MAX_LEFT_OUT = 0.25  # of the cameras; with more faulty ones, the rest cannot be trusted either


@dataclass(frozen=True)
class CameraFault:
    """One kind of fault, with all the cameras that have it."""

    cameras: list[str]
    fact: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.fact}: {self.remedy}."

    @property
    def as_left_out(self) -> str:
        return f"{self.fact}, so {'they are' if len(self.cameras) > 1 else 'it is'} left out: {self.remedy}."


def rig_misfit(diagnosis: Diagnosis | None, calibration: Path) -> str | None:
    """Why the rig as a whole does not fit. Without a diagnosis, the silhouettes' rays did not meet."""
    if diagnosis is None or diagnosis.fit.lower_quartile_error > UNRELATED_ERROR:
        return (
            f"Nothing fits, and no common convention error explains it: check that {calibration} is this take's, not "
            "another day's, that each camera's images carry its name, and that the masks show the subject alone."
        )
    fit = diagnosis.fit
    if fit.misalignment > MAX_MISALIGNMENT or fit.lower_quartile_error > UNRELATED_ERROR / 2:
        error = max(fit.misalignment, fit.lower_quartile_error)
        return (
            f"The cameras agree only loosely: they put the subject {error:.1%} "
            "of its size apart, which blurs the splats. "
            f"Check that {calibration} is this take's and not another day's, or calibrate again."
        )
    faulty = sum(map(_is_faulty, diagnosis.findings.values()))
    if faulty > _MAX_LEFT_OUT * len(diagnosis.findings):
        return (
            f"{faulty} of the {len(diagnosis.findings)} cameras do not fit, too many to leave out: "
            f"check that {calibration} is this take's and not another day's, or calibrate again."
        )
    return None


def _is_slight(finding: CameraDiagnosis) -> bool:
    if finding.degrees is None or finding.shift is None:
        return False
    return finding.degrees < _CORRECTED_DEGREES and finding.shift < MAX_MISALIGNMENT


def _is_faulty(finding: CameraDiagnosis) -> bool:
    return finding.verdict in (Verdict.BUMPED, Verdict.SWAPPED, Verdict.DISAGREES) and not _is_slight(finding)


def _rotation_text(findings: Mapping[str, CameraDiagnosis]) -> str:
    angles = listed(f"{each.degrees:.2f}" for each in findings.values())
    return f"{listed(findings)} {'have' if len(findings) > 1 else 'has'} rotated by about {angles} degrees"


def _with_verdict(findings: Mapping[str, CameraDiagnosis], verdict: Verdict) -> dict[str, CameraDiagnosis]:
    return {name: each for name, each in findings.items() if each.verdict is verdict}


def camera_faults(
    findings: Mapping[str, CameraDiagnosis], frame_offsets: Mapping[str, int] | None = None
) -> list[CameraFault]:
    """The faults that are too large for training to correct."""
    faulty, faults = {name: each for name, each in findings.items() if _is_faulty(each)}, []
    if bumped := _with_verdict(faulty, Verdict.BUMPED):
        faults.append(CameraFault([*bumped], _rotation_text(bumped), "calibrate again"))
    if swapped := _with_verdict(faulty, Verdict.SWAPPED):
        others = listed(str(each.fits) for each in swapped.values())
        fact = f"{listed(swapped)} {'are' if len(swapped) > 1 else 'is'} swapped, with the images of {others}"
        faults.append(CameraFault([*swapped], fact, "rename the images and masks"))
    if late := _with_verdict(findings, Verdict.OUT_OF_SYNC):
        offsets = {**(frame_offsets or {}), **{name: each.offset for name, each in late.items()}}
        flag = ",".join(f"{name}={offset}" for name, offset in offsets.items())
        fact = f"{listed(late)} {'are' if len(late) > 1 else 'is'} out of sync with the other cameras"
        remedy = f'add --frame-offset "{flag}"' if " " in flag else f"add --frame-offset {flag}"
        faults.append(CameraFault([*late], fact, remedy))
    if rest := _with_verdict(faulty, Verdict.DISAGREES):
        fact = f"{listed(rest)} disagree{'s' * (len(rest) == 1)} with the other cameras"
        faults.append(CameraFault([*rest], fact, "no rotation explains it, so check masks, sync, zoom and position"))
    return faults


def rig_warnings(diagnosis: Diagnosis) -> list[str]:
    """For a rig that fits."""
    findings, notes = diagnosis.findings, []
    measured = sum(each.error is not None for each in findings.values())
    if diagnosis.fit.misalignment > WARN_MISALIGNMENT:
        notes.append(
            f"The cameras put the subject {diagnosis.fit.misalignment:.1%} of its size apart. "
            "Training corrects their aim, but a new calibration would give a sharper result."
        )
    elif diagnosis.fit.roughness > _WARN_ROUGHNESS:
        cause = "The calibration fits, but the masks are rough"
        if measured < DENSE_RIG:
            cause = "The masks are rough or the calibration is loose, which so few cameras cannot tell apart"
        notes.append(f"{cause}: the other cameras contradict {diagnosis.fit.roughness:.0%} of a typical mask's edge.")
    if rough := _with_verdict(findings, Verdict.ROUGH):
        notes.append(f"Used, with masks that are too large, too small or wrong in places: {listed(rough)}.")
    if slight := {name: each for name, each in findings.items() if _is_slight(each)}:
        notes.append(f"{_rotation_text(slight)}, which is little enough for training to correct.")
    if unchecked := _with_verdict(findings, Verdict.UNCHECKED):
        notes.append(f"Not checked, with too little outline in their masks: {listed(unchecked)}.")
    if measured <= MIN_INLIERS:
        notes.append("With so few cameras, a fault cannot be traced to one of them.")
    return notes
