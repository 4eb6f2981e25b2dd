"""Whether a rig fits its masks as a whole and, if not, which slip of convention would make it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations, product

import numpy as np
from scipy.optimize import minimize_scalar

from volucap_gs.calibration.consensus import against, subject_middle
from volucap_gs.calibration.epipolar_tangency import SilhouetteView
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.convention_errors import AXES_SLIPS, LENS_SLIPS, POSE_SLIPS, Fix, with_focal_times

# As shares of the subject's size. Rough masks miss by 0.002; past the second, cameras cannot judge each other.
DOUBTFUL_ERROR, FITTING_ERROR = 0.005, 0.025
_EXACT_ERROR = 0.0005  # nothing could clearly improve on this
_ENOUGH_PLANES = 100  # with fewer, some slip improves a nearly fitting rig by chance
_CLEAR_GAIN = 0.5  # a slip is named only if undoing it leaves this share of the error, or less
_TRIAL_CAMERAS, _SMALL_RIG = 16, 8
_FOCALS = np.geomspace(0.4, 5, 12)  # in image heights or widths, whichever is longer

Recast = Callable[[Sequence[Camera]], list[Camera]]


@dataclass(frozen=True, eq=False)
class ConventionError:
    text: str
    cameras: list[Camera]  # with it undone


def rig_error(sightings: Sequence[SilhouetteView]) -> float:
    """The typical miss as a share of the subject's size. Infinite if the subject is nowhere; NaN if nothing tells."""
    if all(subject_middle(sightings, frame) is None for frame in range(len(sightings[0].outlines))):
        return np.inf
    probes = sightings[:: 1 + len(sightings) // _SMALL_RIG]
    errors = [found.typical / each.span for each in probes if (found := against(each, sightings))]
    return float(np.median(errors)) if len(errors) >= 2 else np.nan


def find_convention_error(sightings: Sequence[SilhouetteView]) -> ConventionError | None:
    cameras = [each.camera for each in sightings]
    seeing = [index for index, each in enumerate(sightings) if each.span]
    chosen = seeing[:: 1 + len(seeing) // _TRIAL_CAMERAS]

    def error_with(recast: Recast) -> float:
        fixed = recast(cameras)
        return float(np.nan_to_num(rig_error([sightings[at].seen_by(fixed[at]) for at in chosen]), nan=np.inf))

    as_read = error_with(list)
    planes = len(seeing) * (len(seeing) - 1) * len(sightings[0].outlines)
    if as_read <= FITTING_ERROR and planes < _ENOUGH_PLANES:
        return None

    def trials() -> Iterator[tuple[str, Recast]]:
        # A lens can be slightly wrong and still fit; a pose cannot.
        yield from ((text, _for_each(fix)) for text, fix in LENS_SLIPS.items())
        if as_read > DOUBTFUL_ERROR:
            yield from chain(_naming_trials(cameras), _pose_trials())
            yield _focal_trial(cameras, error_with)

    best, least = None, min(FITTING_ERROR, _CLEAR_GAIN * as_read)
    for text, recast in trials():
        if (error := error_with(recast)) < least:
            best, least = ConventionError(text, recast(cameras)), 0.9 * error  # of near equals, the first stays
        if least < _EXACT_ERROR:
            break
    return best


def _for_each(*fixes: Fix) -> Recast:
    def recast(cameras: Sequence[Camera]) -> list[Camera]:
        for fix in fixes:
            cameras = list(map(fix, cameras))
        return list(cameras)

    return recast


def _pose_trials() -> Iterator[tuple[str, Recast]]:
    for text, fix in (POSE_SLIPS | AXES_SLIPS).items():
        yield text, _for_each(fix)
    for (pose, fix_pose), (axes, fix_axes) in product(POSE_SLIPS.items(), AXES_SLIPS.items()):
        yield f"{pose}, and {axes}", _for_each(fix_pose, fix_axes)


def _naming_trials(cameras: Sequence[Camera]) -> Iterator[tuple[str, Recast]]:
    def shifted(cameras: Sequence[Camera], step: int) -> list[Camera]:
        return [replace(cameras[(at + step) % len(cameras)], name=each.name) for at, each in enumerate(cameras)]

    def swapped(cameras: Sequence[Camera], first: str, second: str) -> list[Camera]:
        by_name, other = {each.name: each for each in cameras}, {first: second, second: first}
        return [replace(by_name[other.get(name, name)], name=name) for name in by_name]

    for step, word in (1, "next"), (-1, "previous"):
        yield (
            f"the names are off by one: each camera's images belong to the {word} camera",
            partial(shifted, step=step),
        )
    # In a larger rig the other cameras outvote one swap, and it is named as that.
    for pair in combinations([each.name for each in cameras], 2) if len(cameras) <= _SMALL_RIG else ():
        yield f"{' and '.join(pair)} are swapped", partial(swapped, first=pair[0], second=pair[1])


def _focal_trial(cameras: Sequence[Camera], error_with: Callable[[Recast], float]) -> tuple[str, Recast]:
    def scaled(log_factor: float) -> Recast:
        return _for_each(partial(with_focal_times, factor=float(np.exp(log_factor))))

    logs = np.log(_FOCALS * np.median([max(each.lens.width, each.lens.height) / each.lens.fx for each in cameras]))
    start, step = min(logs, key=lambda log: error_with(scaled(log))), logs[1] - logs[0]
    search = {"bounds": (start - step, start + step), "options": {"xatol": 1e-3}}
    best = minimize_scalar(lambda log: min(error_with(scaled(log)), 1), **search).x
    return f"the focal lengths are in another unit or scale: multiply them by {np.exp(best):.4g}", scaled(best)
