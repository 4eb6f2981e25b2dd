"""Finds which cameras of a rig were bumped, were swapped, or only have rough masks.

Epipolar tangency rejects gross outliers without trusting any camera. The inliers then define the visual hull, against
which every outline is measured in full. A wrong pose shifts the whole outline to one side; a rough mask is evenly
dilated or eroded, or locally wrong. The thresholds are multiples of the rig's own noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.calibration.consensus import SilhouetteConsensus
from volucap_gs.calibration.epipolar_tangency import Mattes, SilhouetteView, tangency_residuals, tangency_shifts
from volucap_gs.calibration.residuals import RotationFit, SilhouetteResiduals
from volucap_gs.calibration.rig_fit import (
    AGREEMENT_TOLERANCE,
    DENSE_RIG,
    ResidualsByCamera,
    RigFit,
    ViewsByCamera,
    agreement,
    median_of,
    rig_fit,
    tolerance,
)
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.camera import Camera

MIN_INLIERS = 3  # with fewer, a disagreement cannot be attributed to one camera
UNRELATED_ERROR = 0.025  # of the subject's size: not even the roughest mask has nearly all of its outline so far off
_MIN_TANGENTS = 12
_MIN_NOISE = 0.15  # pixels; the accuracy of a mask's edge
_GROSS, _EXPLAINED = 4.0, 2.5  # times the rig's median error
_OUTLIER_SIGMAS = 6.0  # standard deviations of the rig's fitted rotations
_OUTLIER_GAIN, _SUFFICIENT_GAIN = 6.0, 0.5  # times the rig's median gain; and absolute
_REFITS = 2
_MIN_GAIN, _MIN_SHIFT = 0.12, 0.002  # the second is a fraction of the subject's size


class Verdict(StrEnum):
    FINE = "fine"
    ROUGH = "rough"
    BUMPED = "bumped"
    SWAPPED = "swapped"
    OUT_OF_SYNC = "out of sync"
    DISAGREES = "disagrees"
    UNCHECKED = "unchecked"


POSE_FITS = Verdict.FINE, Verdict.ROUGH


@dataclass(frozen=True)
class CameraDiagnosis:
    verdict: Verdict
    error: float | None = None  # the outline's median residual, in the mattes' pixels
    agreement: float | None = None  # the fraction of the outline that is where the other cameras put it
    degrees: float | None = None  # if bumped
    shift: float | None = None  # if bumped: how far that moves the outline, as a fraction of the subject's size
    fits: str | None = None  # if swapped: the camera whose calibration these images fit
    offset: int | None = None  # if out of sync: the `--frame-offset` that it needs


@dataclass(frozen=True, eq=False)
class Diagnosis:
    findings: dict[str, CameraDiagnosis]
    consensus: SilhouetteConsensus
    fit: RigFit
    hull: ResidualsByCamera


def diagnose(views: ViewsByCamera, mattes: Mapping[str, Mattes]) -> Diagnosis:
    inliers = _inliers(views)
    tangency = {name: tangency_residuals(each, inliers.values()) for name, each in views.items()}
    verified = [each for name, each in inliers.items() if tangency[name]]
    is_enough = len(verified) >= max(DENSE_RIG, len(inliers) / 2)
    consensus = SilhouetteConsensus.of(verified if is_enough else list(inliers.values()), mattes)
    hull = {name: consensus.residuals(each.camera, mattes[name]) for name, each in views.items()}
    is_dense = 2 * sum(bool(hull[name]) for name in inliers) >= len(inliers)
    measured = hull if is_dense else tangency
    noise = _noise([measured[name] for name in inliers])
    rotations = _outlier_rotations(views, hull, inliers) if is_dense else {}
    # The hull residuals decide, since a stray object in a mask also moves its tangents.
    for name in views.keys() - inliers.keys():
        if rotation := _large_rotation(views[name], inliers, _noise([tangency[each] for each in inliers])):
            fixed = consensus.residuals(_rotated(views[name].camera, rotation.rotvec), mattes[name])
            if fixed.cost(noise) <= hull[name].cost(noise):
                rotations[name] = rotation

    def first_verdict(name: str) -> Verdict:
        if is_dense and hull[name]:
            verdict = _hull_verdict(hull[name], tangency[name], views[name].subject_size, noise, name in inliers)
            return Verdict.DISAGREES if name in rotations else verdict
        if not tangency[name]:
            return Verdict.UNCHECKED
        return Verdict.FINE if name in inliers else _tangency_verdict(views[name], tangency[name], inliers)

    def error_as(name: str, other: str) -> float:
        camera = views[other].camera
        if is_dense:
            found = consensus.residuals(camera, mattes[name][: min(consensus.frames) + 1])
        else:
            found = tangency_residuals(views[name].with_camera(camera), inliers.values())
        return found.median if found else np.inf

    residuals = {name: measured[name] or tangency[name] for name in views}
    findings = {name: _camera_diagnosis(first_verdict(name), each, residuals[name]) for name, each in views.items()}
    # A camera that could not be measured may be the other half of a swap.
    doubtful = [name for name in views if findings[name].verdict is not Verdict.FINE or not measured[name]]
    for name in doubtful:
        swaps = ((error_as(name, other), other) for other in doubtful if other != name)
        error, other = min(swaps, default=(np.inf, ""))
        if error < _EXPLAINED * noise:
            findings[name] = replace(findings[name], verdict=Verdict.SWAPPED, fits=other)
        elif findings[name].verdict is Verdict.DISAGREES and (rotation := rotations.get(name)):
            degrees = float(np.degrees(np.linalg.norm(rotation.rotvec)))
            shift = residuals[name].shift(rotation) / views[name].subject_size
            findings[name] = replace(findings[name], verdict=Verdict.BUMPED, degrees=degrees, shift=shift)
    return Diagnosis(findings, consensus, rig_fit(views, tangency, hull if is_dense else {}, noise), hull)


def _hull_verdict(
    hull: SilhouetteResiduals, tangency: SilhouetteResiduals, subject_size: float, noise: float, is_inlier: bool
) -> Verdict:
    limit = max(_GROSS * noise, tolerance(subject_size))
    # An outline inside the hull proves nothing: the hull is too large wherever no other camera has a similar view.
    if hull.median <= limit or (is_inlier and hull.upper_quartile <= limit):
        return Verdict.FINE
    if is_inlier and len(tangency.errors) >= _MIN_TANGENTS:
        return Verdict.ROUGH
    is_far = any(_is_unrelated(each, subject_size) for each in (hull.outside_only, tangency))
    return Verdict.DISAGREES if is_far or hull.mad > limit else Verdict.ROUGH


def _is_unrelated(residuals: SilhouetteResiduals, subject_size: float) -> bool:
    return bool(residuals) and residuals.lower_quartile > UNRELATED_ERROR * subject_size


def _is_shifted(own: SilhouetteView, inliers: ViewsByCamera) -> bool:
    return median_of(tangency_shifts(own, inliers.values())) > tolerance(own.subject_size)


def _tangency_verdict(own: SilhouetteView, tangency: SilhouetteResiduals, inliers: ViewsByCamera) -> Verdict:
    """For a tangency outlier. The others may agree closely by chance, so its absolute error must be large too."""
    if tangency.median < AGREEMENT_TOLERANCE * own.subject_size:
        return Verdict.FINE
    is_wrong = _is_shifted(own, inliers) or _is_unrelated(tangency, own.subject_size)
    return Verdict.DISAGREES if is_wrong else Verdict.ROUGH


def _noise(measured: Sequence[SilhouetteResiduals]) -> float:
    return max(_MIN_NOISE, median_of([each.median for each in measured if each]))


def _inliers(views: ViewsByCamera) -> dict[str, SilhouetteView]:
    """Rejects tangency outliers one at a time, worst first, since an outlier inflates its partners' errors."""
    inliers = dict(views)
    while len(inliers) > max(MIN_INLIERS, len(views) // 2):
        found = {name: tangency_residuals(each, inliers.values()) for name, each in inliers.items()}
        # By the lower quartile, since a shadow moves only half the tangents.
        worst = max(filter(found.get, found), key=lambda name: found[name].lower_quartile, default=None)
        if worst is None:
            break
        rest = {name: each for name, each in inliers.items() if name != worst}
        if found[worst].median <= _GROSS * _noise([tangency_residuals(each, rest.values()) for each in rest.values()]):
            break
        inliers = rest
    return inliers


def _explains(rotation: RotationFit, residuals: SilhouetteResiduals, noise: float) -> bool:
    """A close-up magnifies the other cameras' noise, so removing most of the error is also enough."""
    return rotation.remaining_error < max(_EXPLAINED * noise, residuals.median / _EXPLAINED)


def _rotated(camera: Camera, radians: NDArray) -> Camera:
    matrix = Rotation.from_rotvec(radians).as_matrix()
    return camera.moved(Similarity(1, matrix, camera.centre - matrix @ camera.centre))


def _large_rotation(own: SilhouetteView, inliers: ViewsByCamera, noise: float) -> RotationFit | None:
    """The fit is linearized, so it is iterated: a bump can be many degrees."""
    if not (first := tangency_residuals(own, inliers.values())):
        return None
    fit, total = first.fit_rotation(noise), Rotation.identity()
    gain = fit.gain
    for _ in range(_REFITS):
        total = Rotation.from_rotvec(fit.rotvec) * total
        rotated = own.with_camera(_rotated(own.camera, total.as_rotvec()))
        if not (residuals := tangency_residuals(rotated, inliers.values())):
            return None
        fit = residuals.fit_rotation(noise)
    fit = RotationFit((Rotation.from_rotvec(fit.rotvec) * total).as_rotvec(), gain, fit.remaining_error)
    return fit if gain > 1 and fit.remaining_error < _GROSS * noise and _explains(fit, first, noise) else None


def _outlier_rotations(views: ViewsByCamera, hull: ResidualsByCamera, inliers: ViewsByCamera) -> dict[str, RotationFit]:
    """Every camera fits some small rotation. One counts if it is an outlier, is visible, and explains the residuals."""
    noise = max(_MIN_NOISE, float(np.median([hull[name].mad for name in inliers if hull[name]])))
    fits = {name: residuals.fit_rotation(noise) for name, residuals in hull.items() if residuals}
    tilt_pan_roll = {name: np.abs(views[name].camera.rotation @ fit.rotvec) for name, fit in fits.items()}
    deviations = 1.48 * np.median([each for name, each in tilt_pan_roll.items() if name in inliers], 0)
    min_gain = np.clip(_OUTLIER_GAIN * median_of([fit.gain for fit in fits.values()]), _MIN_GAIN, _SUFFICIENT_GAIN)

    def is_confirmed(name: str, fit: RotationFit) -> bool:
        """A hull too large on one side also suggests a rotation, but that one brings no outline back inside."""
        before, after = (each.outside_only.cost(noise) for each in (hull[name], hull[name].after(fit)))
        return before - after > _MIN_GAIN / 3 or _is_shifted(views[name], inliers)

    return {
        name: fit
        for name, fit in fits.items()
        if (tilt_pan_roll[name] > _OUTLIER_SIGMAS * deviations).any()
        and np.abs(hull[name].jacobian @ fit.rotvec).max() > _MIN_SHIFT * views[name].subject_size
        and fit.gain > min_gain
        and (_explains(fit, hull[name], noise) or (name in inliers and fit.gain > _SUFFICIENT_GAIN))
        and is_confirmed(name, fit)
    }


def _camera_diagnosis(verdict: Verdict, view: SilhouetteView, residuals: SilhouetteResiduals) -> CameraDiagnosis:
    if not residuals:
        return CameraDiagnosis(verdict)
    return CameraDiagnosis(verdict, residuals.median, agreement(residuals, view.subject_size))
