"""The body's degrees of freedom: components of each joint's rotation vector, in the T-pose's axes."""

from typing import NamedTuple

import numpy as np

from volucap_gs.scene.humanoid import NAMES


class Range(NamedTuple):
    """In degrees, for the left side."""

    low: float
    high: float
    spread: float  # the standard deviation of the prior
    usual: float = 0


_SPINE = {"x": Range(-25, 45, 10), "y": Range(-35, 35, 8), "z": Range(-25, 25, 7)}
_THUMB = {"y": Range(-60, 60, 20), "z": Range(-60, 60, 20)}
_RANGES = {
    "spine": _SPINE,
    "chest": _SPINE,
    "upper_chest": _SPINE,
    "neck": {"x": Range(-40, 45, 15), "y": Range(-45, 45, 15), "z": Range(-30, 30, 10)},
    "head": {"x": Range(-35, 35, 15), "y": Range(-45, 45, 20), "z": Range(-25, 25, 10)},
    "collar": {"y": Range(-30, 20, 6), "z": Range(-15, 40, 8)},
    "shoulder": {"x": Range(-120, 110, 50), "y": Range(-150, 60, 70), "z": Range(-130, 110, 70, -60)},
    "elbow": {"y": Range(-155, 5, 60, -25), "z": Range(-10, 10, 4)},
    "wrist": {"x": Range(-110, 110, 40), "y": Range(-40, 40, 15), "z": Range(-85, 85, 25)},
    "thumb_1": {"x": Range(-50, 50, 15), **_THUMB},
    "thumb_2": _THUMB,
    "thumb_3": _THUMB,
    "1": {"y": Range(-25, 25, 10), "z": Range(-95, 30, 30)},
    "2": {"z": Range(-110, 20, 30)},
    "3": {"z": Range(-90, 20, 20)},
    "hip": {"x": Range(-135, 35, 45), "y": Range(-65, 65, 20), "z": Range(-35, 75, 25)},
    "knee": {"x": Range(-8, 155, 50, 10), "y": Range(-20, 20, 6), "z": Range(-8, 8, 3)},
    "ankle": {"x": Range(-40, 55, 20), "y": Range(-35, 35, 12), "z": Range(-30, 30, 10)},
    "toes": {"x": Range(-60, 25, 10)},
}


def _rows() -> list[tuple[float, ...]]:
    """The pelvis comes first, and is free."""
    rows: list[tuple[float, ...]] = [(0, axis, 1, -np.inf, np.inf, np.inf, 0) for axis in range(3)]
    for joint, name in enumerate(NAMES[1:], 1):
        kind = name.removeprefix("left_").removeprefix("right_")
        for axis, limits in (_RANGES.get(kind) or _RANGES[kind[-1]]).items():
            sign = -1 if name.startswith("right_") and axis != "x" else 1
            rows.append((joint, "xyz".index(axis), sign, *np.radians(limits)))
    return rows


_COLUMNS = np.transpose(_rows())
JOINT, AXIS = _COLUMNS[:2].astype(int)
SIGN, LOW, HIGH, SPREAD, USUAL = _COLUMNS[2:]
