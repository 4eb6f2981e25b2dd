"""What a rig's diagnosis means for a take, in words: nothing, a warning, the loss of a camera, or a refusal."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from volucap_gs.calibration.diagnosis import MIN_JURY, UNRELATED_SHARE, CameraDiagnosis, Diagnosis, Verdict
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.core.listing import listed

# As shares of the subject's size. Past the second, cameras are further off than training's corrections can turn them.
NOTABLE_MISALIGNMENT, SPOILING_MISALIGNMENT = 0.005, 0.01
_CORRECTED_DEGREES = 0.25  # half of what the corrections allow, since the fitted angle is rough
_NOTABLE_ROUGHNESS = 1 / 8
_MOST_LEFT_OUT = 0.25  # of the cameras; with more faulty ones, the rest cannot be trusted either


@dataclass(frozen=True)
class CameraFault:
    """Of one kind, however many cameras have it."""

    cameras: list[str]
    fact: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.fact}: {self.remedy}."

    @property
    def as_left_out(self) -> str:
        return f"{self.fact}, so {'they are' if len(self.cameras) > 1 else 'it is'} left out: {self.remedy}."


def misfit_of(diagnosis: Diagnosis | None, calibration: Path) -> str | None:
    """Why the rig as a whole does not fit. Without a diagnosis, the masks pointed at no one place."""
    if diagnosis is None or diagnosis.fit.least_miss > UNRELATED_SHARE:
        return (
            f"Nothing fits, and none of the usual slips explains it: check that {calibration} is this take's and not "
            "another day's, that each camera's images carry its name, and that the masks show the subject alone."
        )
    fit = diagnosis.fit
    if fit.misalignment > SPOILING_MISALIGNMENT or fit.least_miss > UNRELATED_SHARE / 2:
        return (
            f"The cameras agree only loosely: they put the subject {max(fit.misalignment, fit.least_miss):.1%} "
            "of its size apart, which blurs the splats. "
            f"Check that {calibration} is this take's and not another day's, or calibrate again."
        )
    faulty = sum(map(_spoils, diagnosis.findings.values()))
    if faulty > _MOST_LEFT_OUT * len(diagnosis.findings):
        return (
            f"{faulty} of the {len(diagnosis.findings)} cameras do not fit, too many to leave out: "
            f"check that {calibration} is this take's and not another day's, or calibrate again."
        )
    return None


def _is_slight(finding: CameraDiagnosis) -> bool:
    if finding.degrees is None or finding.shift is None:
        return False
    return finding.degrees < _CORRECTED_DEGREES and finding.shift < SPOILING_MISALIGNMENT


def _spoils(finding: CameraDiagnosis) -> bool:
    return finding.verdict in (Verdict.BUMPED, Verdict.SWAPPED, Verdict.DISAGREES) and not _is_slight(finding)


def _turned(findings: Mapping[str, CameraDiagnosis]) -> str:
    angles = listed(f"{each.degrees:.2f}" for each in findings.values())
    return f"{listed(findings)} {'have' if len(findings) > 1 else 'has'} turned by about {angles} degrees"


def _with_verdict(findings: Mapping[str, CameraDiagnosis], verdict: Verdict) -> dict[str, CameraDiagnosis]:
    return {name: each for name, each in findings.items() if each.verdict is verdict}


def camera_faults(findings: Mapping[str, CameraDiagnosis]) -> list[CameraFault]:
    """Those that would spoil the result."""
    spoiling, faults = {name: each for name, each in findings.items() if _spoils(each)}, []
    if bumped := _with_verdict(spoiling, Verdict.BUMPED):
        faults.append(CameraFault([*bumped], _turned(bumped), "calibrate again"))
    if swapped := _with_verdict(spoiling, Verdict.SWAPPED):
        others = listed(str(each.fits) for each in swapped.values())
        fact = f"{listed(swapped)} {'are' if len(swapped) > 1 else 'is'} swapped, with the images of {others}"
        faults.append(CameraFault([*swapped], fact, "rename the images and masks"))
    if rest := _with_verdict(spoiling, Verdict.DISAGREES):
        fact = f"{listed(rest)} disagree{'s' * (len(rest) == 1)} with the other cameras"
        faults.append(CameraFault([*rest], fact, "no turn explains it, so check masks, sync, zoom and position"))
    return faults


def notes_on(diagnosis: Diagnosis) -> list[str]:
    """What an operator should know of a rig that fits."""
    findings, notes = diagnosis.findings, []
    measured = sum(each.error is not None for each in findings.values())
    if diagnosis.fit.misalignment > NOTABLE_MISALIGNMENT:
        notes.append(
            f"The cameras put the subject {diagnosis.fit.misalignment:.1%} of its size apart. "
            "Training corrects their aim, but a new calibration would give a sharper result."
        )
    elif diagnosis.fit.roughness > _NOTABLE_ROUGHNESS:
        cause = "The calibration fits, but the masks are rough"
        if measured < DENSE_RIG:
            cause = "The masks are rough or the calibration is loose, which so few cameras cannot tell apart"
        notes.append(f"{cause}: the other cameras contradict {diagnosis.fit.roughness:.0%} of a typical mask's edge.")
    if rough := _with_verdict(findings, Verdict.ROUGH):
        notes.append(f"Used, with masks that are too fat, too thin or wrong in places: {listed(rough)}.")
    if slight := {name: each for name, each in findings.items() if _is_slight(each)}:
        notes.append(f"{_turned(slight)}, which is little enough for training to correct.")
    if unchecked := _with_verdict(findings, Verdict.UNCHECKED):
        notes.append(f"Not checked, with too little outline in their masks: {listed(unchecked)}.")
    if measured <= MIN_JURY:
        notes.append("With so few cameras, a fault cannot be traced to one of them.")
    return notes
