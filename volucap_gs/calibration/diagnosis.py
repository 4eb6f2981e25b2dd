"""Which cameras of a rig were bumped, were swapped, or only have rough masks.

Touching planes single out the gross faults without trusting anyone. The cameras that pass then define the visual hull,
against which every outline is measured in full. A wrong pose moves the whole outline to one side; a rough mask is
evenly fat or thin, or wrong in places. A camera's limits are multiples of the rig's own scatter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.calibration.consensus import Mattes, SilhouetteConsensus, against, shifts_against
from volucap_gs.calibration.epipolar_tangency import SilhouetteView
from volucap_gs.calibration.residuals import SilhouetteResiduals, Turn
from volucap_gs.calibration.rig_fit import AGREEING_SHARE, DENSE_RIG, RigFit, agreement, median_of, rig_fit, tolerance
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.camera import Camera

MIN_JURY = 3  # with fewer others, a disagreement has no culprit
UNRELATED_SHARE = 0.025  # of the subject's size: not even the roughest mask has nearly all of its outline so far off
_PLANES_THAT_VOUCH = 12
_LEAST_NOISE = 0.15  # pixels; a mask says no more than this
_GROSS, _EXPLAINED = 4.0, 2.5  # times the rig's typical miss
_UNUSUAL_TURN = 6.0  # standard deviations of the rig's fitted turns
_UNUSUAL_GAIN, _PLAIN_GAIN = 6.0, 0.5  # times what the typical camera gains by a turn; and enough in any rig
_REFITS = 2
_LEAST_GAIN, _LEAST_SHIFT = 0.12, 0.002  # the second is a share of the subject's size


class Verdict(StrEnum):
    FINE = "fine"
    ROUGH = "rough"
    BUMPED = "bumped"
    SWAPPED = "swapped"
    DISAGREES = "disagrees"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class CameraDiagnosis:
    verdict: Verdict
    error: float | None = None  # the outline's typical miss, in the mattes' pixels
    agreement: float | None = None  # the share of the outline that is where the other cameras put it
    degrees: float | None = None  # if bumped
    shift: float | None = None  # if bumped: how far that moves the outline, as a share of the subject's size
    fits: str | None = None  # if swapped: the camera whose calibration these images fit


@dataclass(frozen=True, eq=False)
class Diagnosis:
    findings: dict[str, CameraDiagnosis]
    consensus: SilhouetteConsensus
    fit: RigFit


def diagnose(sightings: Mapping[str, SilhouetteView], mattes: Mapping[str, Mattes]) -> Diagnosis:
    jury = _jury(sightings)
    touching = {name: against(each, jury.values()) for name, each in sightings.items()}
    vouched = [each for name, each in jury.items() if touching[name]]
    is_enough = len(vouched) >= max(DENSE_RIG, len(jury) / 2)
    consensus = SilhouetteConsensus.of(vouched if is_enough else list(jury.values()), mattes)
    grazing = {name: consensus.misses(each.camera, mattes[name]) for name, each in sightings.items()}
    is_dense = 2 * sum(bool(grazing[name]) for name in jury) >= len(jury)
    measured = grazing if is_dense else touching
    usual = _noise([measured[name] for name in jury])
    turns = _unusual_turns(sightings, grazing, jury) if is_dense else {}
    # The whole outline has the last word, since a stray object in a mask moves its touching planes too.
    for name in sightings.keys() - jury.keys():
        if turn := _gross_turn(sightings[name], jury, _noise([touching[each] for each in jury])):
            fixed = consensus.misses(_turned(sightings[name].camera, turn.fix), mattes[name])
            if fixed.cost(usual) <= grazing[name].cost(usual):
                turns[name] = turn

    def first_verdict(name: str) -> Verdict:
        if is_dense and grazing[name]:
            verdict = _by_outline(grazing[name], touching[name], sightings[name].span, usual, name in jury)
            return Verdict.DISAGREES if name in turns else verdict
        if not touching[name]:
            return Verdict.UNCHECKED
        return Verdict.FINE if name in jury else _by_planes(sightings[name], touching[name], jury)

    def miss_as(name: str, other: str) -> float:
        camera = sightings[other].camera
        if is_dense:
            found = consensus.misses(camera, mattes[name][: min(consensus.frames) + 1])
        else:
            found = against(sightings[name].seen_by(camera), jury.values())
        return found.typical if found else np.inf

    misses = {name: measured[name] or touching[name] for name in sightings}
    findings = {name: _plain_finding(first_verdict(name), each, misses[name]) for name, each in sightings.items()}
    # A camera that could not be measured may be the other half of a swap.
    doubtful = [name for name in sightings if findings[name].verdict is not Verdict.FINE or not measured[name]]
    for name in doubtful:
        miss, other = min(((miss_as(name, other), other) for other in doubtful if other != name), default=(np.inf, ""))
        if miss < _EXPLAINED * usual:
            findings[name] = replace(findings[name], verdict=Verdict.SWAPPED, fits=other)
        elif findings[name].verdict is Verdict.DISAGREES and (turn := turns.get(name)):
            degrees, shift = float(np.degrees(np.linalg.norm(turn.fix))), misses[name].shift(turn)
            findings[name] = replace(
                findings[name], verdict=Verdict.BUMPED, degrees=degrees, shift=shift / sightings[name].span
            )
    return Diagnosis(findings, consensus, rig_fit(sightings, touching, grazing if is_dense else {}, usual))


def _by_outline(
    grazing: SilhouetteResiduals, touching: SilhouetteResiduals, span: float, usual: float, is_juror: bool
) -> Verdict:
    limit = max(_GROSS * usual, tolerance(span))
    # Falling short of the hull proves nothing: it is fat wherever no other camera looks the same way.
    if grazing.typical <= limit or (is_juror and grazing.overreach <= limit):
        return Verdict.FINE
    if is_juror and len(touching.gaps) >= _PLANES_THAT_VOUCH:
        return Verdict.ROUGH
    is_far = any(each and each.least > UNRELATED_SHARE * span for each in (grazing.outside, touching))
    return Verdict.DISAGREES if is_far or grazing.scatter > limit else Verdict.ROUGH


def _is_shifted(own: SilhouetteView, jury: Mapping[str, SilhouetteView]) -> bool:
    return median_of(shifts_against(own, jury.values())) > tolerance(own.span)


def _by_planes(own: SilhouetteView, touching: SilhouetteResiduals, jury: Mapping[str, SilhouetteView]) -> Verdict:
    """For a camera whose planes stand out. The others may agree closely by chance, so it must also miss by enough."""
    if touching.typical < AGREEING_SHARE * own.span:
        return Verdict.FINE
    return Verdict.DISAGREES if _is_shifted(own, jury) or touching.least > UNRELATED_SHARE * own.span else Verdict.ROUGH


def _noise(measured: Sequence[SilhouetteResiduals]) -> float:
    return max(_LEAST_NOISE, median_of([each.typical for each in measured if each]))


def _jury(sightings: Mapping[str, SilhouetteView]) -> dict[str, SilhouetteView]:
    """All but the cameras whose touching planes are far off. The worst goes first, since it taints its partners."""
    jury = dict(sightings)
    while len(jury) > max(MIN_JURY, len(sightings) // 2):
        found = {name: misses for name, each in jury.items() if (misses := against(each, jury.values()))}
        worst = max(found, key=lambda name: found[name].least, default=None)  # a shadow moves only half the planes
        if worst is None:
            break
        rest = {name: each for name, each in jury.items() if name != worst}
        if found[worst].typical <= _GROSS * _noise([against(each, rest.values()) for each in rest.values()]):
            break
        jury = rest
    return jury


def _explains(turn: Turn, misses: SilhouetteResiduals, noise: float) -> bool:
    """A close-up magnifies the other cameras' noise, so removing most of a miss is also enough."""
    return turn.left_over < max(_EXPLAINED * noise, misses.typical / _EXPLAINED)


def _turned(camera: Camera, radians: NDArray) -> Camera:
    rotation = Rotation.from_rotvec(radians).as_matrix()
    return camera.moved(Similarity(1, rotation, camera.centre - rotation @ camera.centre))


def _gross_turn(own: SilhouetteView, jury: Mapping[str, SilhouetteView], noise: float) -> Turn | None:
    """The fit is linear, so it is repeated from where it ends: a knock can be many degrees."""
    if not (first := against(own, jury.values())):
        return None
    turn, total = first.turn(noise), Rotation.identity()
    gain = turn.gain
    for _ in range(_REFITS):
        total = Rotation.from_rotvec(turn.fix) * total
        if not (misses := against(own.seen_by(_turned(own.camera, total.as_rotvec())), jury.values())):
            return None
        turn = misses.turn(noise)
    turn = Turn((Rotation.from_rotvec(turn.fix) * total).as_rotvec(), gain, turn.left_over)
    return turn if gain > 1 and turn.left_over < _GROSS * noise and _explains(turn, first, noise) else None


def _unusual_turns(
    sightings: Mapping[str, SilhouetteView],
    measured: Mapping[str, SilhouetteResiduals],
    jury: Mapping[str, SilhouetteView],
) -> dict[str, Turn]:
    """Every camera fits some small turn. One counts if it stands out from the rig's, shows, and explains the misses."""
    noise = max(_LEAST_NOISE, float(np.median([measured[name].scatter for name in jury if measured[name]])))
    turns = {name: misses.turn(noise) for name, misses in measured.items() if misses}
    tilt_pan_roll = {name: np.abs(sightings[name].camera.rotation @ turn.fix) for name, turn in turns.items()}
    deviations = 1.48 * np.median([each for name, each in tilt_pan_roll.items() if name in jury], 0)
    least_gain = np.clip(_UNUSUAL_GAIN * median_of([turn.gain for turn in turns.values()]), _LEAST_GAIN, _PLAIN_GAIN)

    def is_proved(name: str, turn: Turn) -> bool:
        """Where the hull is fat on one side, a turn would centre the outline in it, but take nothing back inside."""
        before, after = (each.outside.cost(noise) for each in (measured[name], measured[name].after(turn)))
        return before - after > _LEAST_GAIN / 3 or _is_shifted(sightings[name], jury)

    return {
        name: turn
        for name, turn in turns.items()
        if (tilt_pan_roll[name] > _UNUSUAL_TURN * deviations).any()
        and np.abs(measured[name].per_turn @ turn.fix).max() > _LEAST_SHIFT * sightings[name].span
        and turn.gain > least_gain
        and (_explains(turn, measured[name], noise) or (name in jury and turn.gain > _PLAIN_GAIN))
        and is_proved(name, turn)
    }


def _plain_finding(verdict: Verdict, sighting: SilhouetteView, misses: SilhouetteResiduals) -> CameraDiagnosis:
    if not misses:
        return CameraDiagnosis(verdict)
    return CameraDiagnosis(verdict, misses.typical, agreement(misses, sighting.span))
