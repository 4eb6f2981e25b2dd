"""Searches for a convention error (axes, pose direction, lens units, names) that explains why a rig does not fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations, product

import numpy as np
from scipy.optimize import minimize_scalar

from volucap_gs.calibration.consensus import subject_centre
from volucap_gs.calibration.epipolar_tangency import SilhouetteView, tangency_residuals
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.convention_errors import AXES_ERRORS, LENS_ERRORS, POSE_ERRORS, Fix, with_focal_times

# As fractions of the subject's size. Rough masks give 0.002. Above the second, cameras cannot be compared.
DOUBTFUL_ERROR, FITTING_ERROR = 0.005, 0.025
_EXACT_ERROR = 0.0005  # nothing could clearly improve on this
_MIN_TANGENTS = 100  # with fewer, some convention improves a nearly fitting rig by chance
_MAX_REMAINING = 0.5  # a convention error is reported only if undoing it leaves at most this fraction of the error
_TRIAL_CAMERAS, _SMALL_RIG = 16, 8
_FOCALS = np.geomspace(0.4, 5, 12)  # in image heights or widths, whichever is longer

RigFix = Callable[[Sequence[Camera]], list[Camera]]


@dataclass(frozen=True, eq=False)
class ConventionError:
    text: str
    cameras: list[Camera]  # with it undone


def rig_error(views: Sequence[SilhouetteView]) -> float:
    """The median tangency error over the subject's size. Infinite if the rays never meet; NaN if too few tangents."""
    if all(subject_centre(views, frame) is None for frame in range(len(views[0].outlines))):
        return np.inf
    probes = views[:: 1 + len(views) // _SMALL_RIG]
    errors = [found.median / each.subject_size for each in probes if (found := tangency_residuals(each, views))]
    return float(np.median(errors)) if len(errors) >= 2 else np.nan


def find_convention_error(views: Sequence[SilhouetteView]) -> ConventionError | None:
    cameras = [each.camera for each in views]
    seeing = [index for index, each in enumerate(views) if each.subject_size]
    chosen = seeing[:: 1 + len(seeing) // _TRIAL_CAMERAS]

    def error_with(fix_rig: RigFix) -> float:
        fixed = fix_rig(cameras)
        return float(np.nan_to_num(rig_error([views[at].with_camera(fixed[at]) for at in chosen]), nan=np.inf))

    as_read = error_with(list)
    tangents = len(seeing) * (len(seeing) - 1) * len(views[0].outlines)
    if as_read <= FITTING_ERROR and tangents < _MIN_TANGENTS:
        return None

    def trials() -> Iterator[tuple[str, RigFix]]:
        # A lens can be slightly wrong and still fit; a pose cannot.
        yield from ((text, _for_each(fix)) for text, fix in LENS_ERRORS.items())
        if as_read > DOUBTFUL_ERROR:
            yield from chain(_naming_trials(cameras), _pose_trials())
            yield _focal_trial(cameras, error_with)

    best, limit = None, min(FITTING_ERROR, _MAX_REMAINING * as_read)
    for text, fix_rig in trials():
        if (error := error_with(fix_rig)) < limit:
            best, limit = ConventionError(text, fix_rig(cameras)), 0.9 * error  # on a near tie, keep the first
        if limit < _EXACT_ERROR:
            break
    return best


def _for_each(*fixes: Fix) -> RigFix:
    def fix_rig(cameras: Sequence[Camera]) -> list[Camera]:
        for fix in fixes:
            cameras = list(map(fix, cameras))
        return list(cameras)

    return fix_rig


def _pose_trials() -> Iterator[tuple[str, RigFix]]:
    for text, fix in (POSE_ERRORS | AXES_ERRORS).items():
        yield text, _for_each(fix)
    for (pose, fix_pose), (axes, fix_axes) in product(POSE_ERRORS.items(), AXES_ERRORS.items()):
        yield f"{pose}, and {axes}", _for_each(fix_pose, fix_axes)


def _naming_trials(cameras: Sequence[Camera]) -> Iterator[tuple[str, RigFix]]:
    def shifted(cameras: Sequence[Camera], step: int) -> list[Camera]:
        return [replace(cameras[(at + step) % len(cameras)], name=each.name) for at, each in enumerate(cameras)]

    def swapped(cameras: Sequence[Camera], first: str, second: str) -> list[Camera]:
        by_name, other = {each.name: each for each in cameras}, {first: second, second: first}
        return [replace(by_name[other.get(name, name)], name=name) for name in by_name]

    for step, word in (1, "next"), (-1, "previous"):
        text = f"the names are off by one: each camera's images belong to the {word} camera"
        yield text, partial(shifted, step=step)
    # In a larger rig a swapped pair are outliers, and `diagnose` reports them.
    for pair in combinations([each.name for each in cameras], 2) if len(cameras) <= _SMALL_RIG else ():
        yield f"{' and '.join(pair)} are swapped", partial(swapped, first=pair[0], second=pair[1])


def _focal_trial(cameras: Sequence[Camera], error_with: Callable[[RigFix], float]) -> tuple[str, RigFix]:
    def scaled(log_factor: float) -> RigFix:
        return _for_each(partial(with_focal_times, factor=float(np.exp(log_factor))))

    logs = np.log(_FOCALS * np.median([max(each.lens.width, each.lens.height) / each.lens.fx for each in cameras]))
    start, step = min(logs, key=lambda log: error_with(scaled(log))), logs[1] - logs[0]
    search = {"bounds": (start - step, start + step), "options": {"xatol": 1e-3}}
    best = minimize_scalar(lambda log: min(error_with(scaled(log)), 1), **search).x
    return f"the focal lengths are in another unit or scale: multiply them by {np.exp(best):.4g}", scaled(best)
