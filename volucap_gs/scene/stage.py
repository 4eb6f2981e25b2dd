"""The stage: the upright, centred world that training uses, and the axes that results are written in."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.scene.camera import Camera, Rig, centres_of
from volucap_gs.scene.convention_errors import AXES_ERRORS, INVERTED, LOOKS_BACK, POSE_ERRORS, TRANSPOSED

METRIC_RADII = 0.25, 25.0  # cameras this far from their subject are taken to be in metres
POSSIBLE_RADII = 0.05, 150.0  # in metres; outside this range a stated unit must be wrong
TYPICAL_RADIUS = 3.0
SNAP_DEGREES = 10
FOCUS_HEIGHTS = 0.05, 1.0  # above a floor, as fractions of the rig's radius
_EXIF_UP = {1: (0, -1, 0), 3: (0, 1, 0), 6: (-1, 0, 0), 8: (1, 0, 0)}
_EXPORT_FROM_STAGE = {
    Axes.Y_DOWN: np.diag([-1.0, -1.0, 1.0]),
    Axes.Y_UP: np.eye(3),
    Axes.Z_UP: np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}


def parse_up(text: str) -> NDArray:
    """A unit vector from `x`, `-y`, `+Z` or three numbers."""
    plain = text.strip().lower().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if axis := re.fullmatch(r"([+-]?)\s*([xyz])", plain):
        return np.eye(3)["xyz".index(axis[2])] * (-1 if axis[1] == "-" else 1) + 0.0
    try:
        vector = np.array([float(word) for word in re.split(r"[\s,;]+", plain.strip("()[] "))])
    except ValueError:
        vector = np.zeros(0)
    if len(vector) != 3 or not np.isfinite(vector).all() or not vector.any():
        raise UserError(f"'{text}' is not a direction for up: give an axis such as z or -y, or numbers like 0,0.6,0.8.")
    return normalized(vector / np.abs(vector).max())


@dataclass(frozen=True)
class StageHints:
    """What is known of the calibration's world; the rest is found from the cameras."""

    up: str | None = None
    metres_per_unit: float | None = None
    floor: float | None = None  # its height along up, in the calibration's units

    def __post_init__(self) -> None:
        if self.up is not None:
            parse_up(self.up)
        if self.metres_per_unit is not None and not 0 < self.metres_per_unit < math.inf:
            raise UserError(f"--metres-per-unit cannot be {self.metres_per_unit:g}: give 0.001 for millimetres.")
        if self.floor is not None and not math.isfinite(self.floor):
            raise UserError(f"The floor cannot be at {self.floor:g}: give its height in the calibration's units.")


NO_HINTS = StageHints()


def hints_for(rig: Rig, given: StageHints) -> StageHints:
    """The operator's options override the calibration's values."""
    floor = rig.floor if given.floor is None and given.up is None else given.floor
    return StageHints(given.up or rig.up, given.metres_per_unit or rig.metres_per_unit, floor)


@dataclass(frozen=True, eq=False)
class StageSpace:
    """Right-handed, Y up."""

    from_calibration: Similarity
    focus: NDArray  # where the cameras look, on the stage
    radius: float  # their median distance from there
    has_floor: bool = False  # if so it is at y = 0; if not, the focus is

    def export_from_stage(self, axes: Axes) -> Similarity:
        if axes is Axes.CALIBRATION:
            return self.from_calibration.inverse()
        return Similarity(rotation=_EXPORT_FROM_STAGE[axes])


def meeting_point(centres: NDArray, directions: NDArray, rounds: int = 10) -> NDArray | None:
    """The least-squares intersection of lines; None if they are parallel. Later rounds down-weight outliers."""
    origin = np.median(centres, 0)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    weights = np.ones(len(centres))
    for _ in range(rounds):
        system = np.einsum("n,nij->ij", weights, across)
        if np.linalg.eigvalsh(system)[0] < 1e-4 * weights.sum():
            return None
        point = origin + np.linalg.solve(system, np.einsum("n,nij,nj->i", weights, across, centres - origin))
        residuals = np.linalg.norm(np.einsum("nij,nj->ni", across, point - centres), axis=1)
        weights = 1 / (1 + (residuals / max(2 * np.median(residuals), 1e-9)) ** 2)
    return point


def find_focus(cameras: Sequence[Camera]) -> NDArray | None:
    """The point nearest to the cameras' axes; None if most of them do not see it."""
    focus = meeting_point(centres_of(cameras), np.array([camera.rotation[2] for camera in cameras]))
    return focus if focus is not None and np.mean([_faces(camera, focus) for camera in cameras]) >= 2 / 3 else None


def _faces(camera: Camera, point: NDArray) -> bool:
    return bool(camera.rotation[2] @ normalized(point - camera.centre) > np.cos(np.radians(40)))


def _surround(cameras: Sequence[Camera]) -> float:
    """1 for cameras all round a subject, 0 for cameras that face one way, -1 if they share no volume."""
    if find_focus(cameras) is None:
        return -1.0
    return 1 - float(np.linalg.norm(np.mean([camera.rotation[2] for camera in cameras], 0)))


def likely_convention_error(cameras: Sequence[Camera]) -> str | None:
    """The convention error, if any, whose fix makes these cameras surround a subject."""
    fixes = POSE_ERRORS | AXES_ERRORS
    surrounds = {error: _surround(list(map(fixes[error], cameras))) for error in (INVERTED, LOOKS_BACK, TRANSPOSED)}
    best = max(surrounds, key=surrounds.__getitem__)
    # Inverted poses of a level ring also converge, but as a tight cluster that faces one way.
    return best if surrounds[best] > _surround(cameras) + 0.4 else None


def find_up(cameras: Sequence[Camera]) -> NDArray:
    """Assumes that cameras are mounted level, in landscape or portrait: up is normal to one image axis of each."""
    rotations = np.array([camera.rotation for camera in cameras])
    hint = np.mean([_EXIF_UP.get(camera.exif_orientation, _EXIF_UP[1]) @ camera.rotation for camera in cameras], 0)

    def level_axes(up: NDArray) -> NDArray:
        return rotations[np.arange(len(cameras)), np.abs(rotations[:, :2] @ up).argmin(1)]

    def refined(up: NDArray) -> NDArray:
        for _ in range(10):
            level = level_axes(up)
            level = level / np.hypot(1, level @ up / 0.1)[:, None]
            # The last term regularises `up` when the cameras all face one way and leave it unconstrained.
            up = np.linalg.eigh(level.T @ level / len(level) - 0.01 * np.outer(up, up))[1][:, 0]
        return up

    if np.linalg.norm(hint) > 0.6:
        up = refined(normalized(hint))
    else:
        starts = rotations[:: max(1, len(cameras) // 16), :2].reshape(-1, 3)
        up = min(map(refined, starts), key=lambda each: np.abs(level_axes(each) @ each).mean())
    # If the images' orientation does not give the sign, assume that more cameras look down than up.
    vote = hint @ up if abs(hint @ up) > 0.3 else -rotations[:, 2].mean(0) @ up
    return up if vote >= 0 else -up


def find_stage(cameras: Sequence[Camera], focus: NDArray, hints: StageHints = NO_HINTS) -> StageSpace:
    """Pass a rig's `stage_cameras` and their focus, so that every take of one calibration gets the same stage."""
    radius = float(np.median(np.linalg.norm(centres_of(cameras) - focus, axis=1)))
    scale = _metres_per_unit(radius, hints.metres_per_unit)
    up = _snapped(find_up(cameras)) if hints.up is None else parse_up(hints.up)
    axis = int(np.abs(up).argmax())
    is_levelled = np.count_nonzero(up) == 1
    # The zero of a levelled calibration is its floor, if that lies well under the subject.
    is_on_floor = is_levelled and FOCUS_HEIGHTS[0] < focus @ up / radius < FOCUS_HEIGHTS[1]
    floor = 0.0 if hints.floor is None and is_on_floor else hints.floor
    origin = focus if floor is None else focus - (focus @ up - floor) * up
    sideways = np.eye(3)[1 if axis == 0 else 0]
    right = normalized(sideways - (sideways @ up) * up)
    rotation = np.stack([right, up, np.cross(right, up)])
    from_calibration = Similarity(scale, rotation, -scale * rotation @ origin)
    return StageSpace(from_calibration, from_calibration.apply(focus), scale * radius, floor is not None)


def _snapped(up: NDArray) -> NDArray:
    """Snaps to a nearby axis: a levelled calibration is more accurate than the cameras' mounts."""
    axis = int(np.abs(up).argmax())
    return np.eye(3)[axis] * np.sign(up[axis]) if abs(up[axis]) > np.cos(np.radians(SNAP_DEGREES)) else up


def _metres_per_unit(radius: float, stated: float | None) -> float:
    guess = 1.0 if METRIC_RADII[0] <= radius <= METRIC_RADII[1] else 10.0 ** round(np.log10(TYPICAL_RADIUS / radius))
    if stated is not None and not POSSIBLE_RADII[0] <= stated * radius <= POSSIBLE_RADII[1]:
        raise UserError(
            f"With a unit of {stated:g} m the cameras stand {stated * radius:.4g} m from their subject: correct "
            f"--metres-per-unit or the mapping's units ({guess:g} gives {guess * radius:.3g} m)."
        )
    return guess if stated is None else stated
