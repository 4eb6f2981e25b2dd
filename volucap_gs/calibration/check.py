"""Proves a calibration against a take's footage."""

from dataclasses import dataclass, replace
from math import isinf
from pathlib import Path
from statistics import fmean
from typing import Any

from volucap_gs.calibration.check_folder import publish_check
from volucap_gs.calibration.consensus import SilhouetteConsensus, sightings_of
from volucap_gs.calibration.convention_search import find_convention_error, rig_error
from volucap_gs.calibration.diagnosis import CameraDiagnosis, Diagnosis, Verdict, diagnose
from volucap_gs.calibration.epipolar_tangency import SilhouetteView
from volucap_gs.calibration.masks import READING_SHARE, CheckedMasks, read_masks
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.calibration.summary import JSON_VERSION, World
from volucap_gs.calibration.verdict import NOTABLE_MISALIGNMENT, CameraFault, camera_faults, misfit_of, notes_on
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text, select_frames
from volucap_gs.core.sampling import spread
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.scene.take import Take

USUAL_FRAMES, MAX_FRAMES = 3, 8
_BORNE_OUT = 0.8  # undoing a true slip leaves this share of the disagreement, or less


@dataclass(frozen=True, eq=False)
class Check:
    take: Take
    masks: CheckedMasks
    diagnosis: Diagnosis | None  # None if the masks point at no one place
    slip: str | None = None  # the masks' cameras and the diagnosis are those with it undone
    remark: str | None = None  # on frames that were set aside

    @property
    def _misfit(self) -> str | None:
        return misfit_of(self.diagnosis, self.take.calibration)

    @property
    def refusal(self) -> str | None:
        """What is wrong with the rig as a whole."""
        if self.slip:
            return f"The calibration does not fit as it is, but does once this is undone: {self.slip}."
        return self._misfit

    @property
    def findings(self) -> dict[str, CameraDiagnosis]:
        """With errors in the images' own pixels. In a rig that does not fit, no camera can be called fine."""
        findings, misfit = dict(self.diagnosis.findings) if self.diagnosis else {}, self._misfit
        for name, each in findings.items():
            if each.error is not None:
                verdict = (
                    Verdict.DISAGREES if misfit and each.verdict in (Verdict.FINE, Verdict.ROUGH) else each.verdict
                )
                findings[name] = replace(each, verdict=verdict, error=each.error * self.masks.zoom[name])
        return findings

    @property
    def faults(self) -> list[CameraFault]:
        return [] if self._misfit else camera_faults(self.findings)

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self.refusal]), *map(str, self.faults)]

    @property
    def notes(self) -> list[str]:
        notes = notes_on(self.diagnosis) if self.diagnosis and not self._misfit else []
        return [*filter(None, [self.remark]), *notes]


def checked_frames(take: Take, frames: list[int], count: int = USUAL_FRAMES) -> list[int]:
    if take.models:  # each frame has a calibration of its own
        return frames[:1]
    # Not the ends, where the stage is often empty.
    return sorted({frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)})


def typed_frames(take: Take, wanted: str | None) -> list[int]:
    if wanted is None:
        return checked_frames(take, take.frames)
    return spread(select_frames(wanted, take.frames), 1 if take.models else MAX_FRAMES)


def check_take(take: Take, settings: Settings, frames: list[int], device: str, tell: Listener) -> Check:
    """It writes nothing. A `UserError` says that nothing could be measured."""
    masks = read_masks(take, settings, frames, device, tell)
    tell(Progressed("Comparing the cameras", READING_SHARE))
    return _compared(take, masks)


def _compared(take: Take, masks: CheckedMasks) -> Check:
    sightings = sightings_of(masks.cameras, masks.mattes)
    if sum(each.span > 0 for each in sightings.values()) < 2:
        raise UserError(
            f"Fewer than two cameras see a subject in frames {frames_text(masks.frames)} of {take.folder}: "
            "choose --frames with the performer on the stage."
        )
    check = Check(take, masks, _diagnosis(sightings, masks))
    if slip := find_convention_error(list(sightings.values())):
        seen = {camera.name: sightings[camera.name].seen_by(camera) for camera in slip.cameras}
        fixed = Check(take, replace(masks, cameras=slip.cameras), _diagnosis(seen, masks), slip.text)
        # With few touching planes, some slip improves them by chance, so the whole diagnosis must bear it out.
        if not misfit_of(fixed.diagnosis, take.calibration) and _mean_miss(fixed) < _BORNE_OUT * _mean_miss(check):
            return fixed
    if check.diagnosis and not _is_measured(check):
        raise UserError(
            f"The masks of {take.folder} show too little of the subject's outline: make the subject "
            "white on black, and choose --frames in which the cameras see all of it."
        )
    return _by_one_frame(check) if check.refusal and len(masks.frames) > 1 else check


def _diagnosis(sightings: dict[str, SilhouetteView], masks: CheckedMasks) -> Diagnosis | None:
    return None if isinf(rig_error(list(sightings.values()))) else diagnose(sightings, masks.mattes)


def _mean_miss(check: Check) -> float:
    """Of the share of each outline that disagrees. A camera that cannot be measured counts as wholly wrong."""
    return fmean([1 - (each.agreement or 0) for each in check.findings.values()] or [1])


def _is_measured(check: Check) -> bool:
    return any(each.error is not None for each in check.findings.values())


def _by_one_frame(refused: Check) -> Check:
    """A wrong calibration fits no frame. If one fits well, the others' masks are at fault, as on an empty stage."""
    for index, frame in enumerate(refused.masks.frames):
        mattes = {name: each[index : index + 1] for name, each in refused.masks.mattes.items()}
        masks = replace(refused.masks, frames=[frame], mattes=mattes)
        sightings = sightings_of(masks.cameras, mattes)
        if sum(each.span > 0 for each in sightings.values()) < DENSE_RIG:
            continue
        others = frames_text([each for each in refused.masks.frames if each != frame])
        remark = (
            f"The calibration fits frame {frame}, but not frames {others} together with it: "
            "check their masks, and whether the rig was moved during the take."
        )
        check = Check(refused.take, masks, _diagnosis(sightings, masks), remark=remark)
        is_close = check.diagnosis and check.diagnosis.fit.misalignment < NOTABLE_MISALIGNMENT
        if is_close and _is_measured(check) and not check.refusal:
            return check
    return refused


def publish(check: Check, folder: Path, tell: Listener) -> dict[str, str]:
    """Writes the findings and the overlays, and gives the lines that describe the check, by heading."""
    take, masks, findings = check.take, check.masks, check.findings
    # A stage is found from the calibration as it is, which a slip makes meaningless.
    world = World.of(take.rig, take.hints) if findings and not check.slip else None
    report: dict[str, Any] = {
        "version": JSON_VERSION,
        "take": take.name,
        "frames": masks.frames,
        "passed": not check.problems,
        "slip": check.slip,
        "misalignment": check.diagnosis.fit.misalignment if check.diagnosis else None,
        "problems": check.problems,
        "warnings": [*take.warnings, *masks.warnings, *check.notes],
        "cameras": {name: vars(finding) for name, finding in findings.items()},
    }
    tell(Progressed("Drawing", 0.9))
    consensus = check.diagnosis.consensus if check.diagnosis else SilhouetteConsensus({})
    publish_check(folder, report, masks, findings, consensus, world.stage if world else None)
    return {
        "Take": f"{take.name}: {len(masks.cameras)} cameras, frames {frames_text(masks.frames)}, {masks.source} masks",
        "Rig": f"{take.calibration} ({take.rig.format})",
    } | (world.lines() if world else {})
