"""The landmarks that are detected: BlazePose's 33 for the body, then MediaPipe's 21 for each hand."""

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.humanoid import FINGERS, SIDES

BODY, HAND = 33, 21
COUNT = BODY + 2 * HAND

# Left, then right.
EYES, EARS, SHOULDERS, ELBOWS, WRISTS, PINKIES, INDEXES = (
    [2, 5],
    [7, 8],
    [11, 12],
    [13, 14],
    [15, 16],
    [17, 18],
    [19, 20],
)
HIPS, KNEES, ANKLES, HEELS, TOE_TIPS = [23, 24], [25, 26], [27, 28], [29, 30], [31, 32]
LIMBS = [*SHOULDERS, *ELBOWS, *WRISTS, *HIPS, *KNEES, *ANKLES]
_PAIRS = {
    "eye": EYES,
    "ear": EARS,
    "shoulder": SHOULDERS,
    "elbow": ELBOWS,
    "wrist": WRISTS,
    "pinky_1": PINKIES,
    "index_1": INDEXES,
    "hip": HIPS,
    "knee": KNEES,
    "ankle": ANKLES,
    "heel": HEELS,
    "toe_tip": TOE_TIPS,
}
_HAND_NAMES = ["wrist", *(f"{finger}_{link}" for finger in FINGERS for link in (1, 2, 3, "tip"))]
# By landmark, the body model's joint or marker.
ON_BODY = {0: "nose"} | {
    at: f"{side}_{name}" for name, pair in _PAIRS.items() for at, side in zip(pair, SIDES, strict=True)
}
ON_BODY |= dict(enumerate((f"{side}_{name}" for side in SIDES for name in _HAND_NAMES), BODY))
_BONES = np.array([(SHOULDERS, ELBOWS), (ELBOWS, WRISTS), (HIPS, KNEES), (KNEES, ANKLES), (HIPS, SHOULDERS)])
_OF_HAND, _OF_FOOT = [WRISTS, PINKIES, INDEXES], [ANKLES, HEELS, TOE_TIPS]
BEYOND_BONES = [ELBOWS, *_OF_HAND], _OF_HAND, [KNEES, *_OF_FOOT], _OF_FOOT
_ADULT_LENGTHS = np.array([0.27, 0.25, 0.41, 0.39, 0.52])


def bone_lengths(points: NDArray) -> NDArray:
    """[5, 2]: of upper arms, forearms, thighs, lower legs and the torso's sides, against an adult's. NaN if unseen."""
    return np.linalg.norm(points[_BONES[:, 0]] - points[_BONES[:, 1]], axis=2) / _ADULT_LENGTHS[:, None]


def distance_between(points: NDArray, others: NDArray) -> float:
    """The median over the limb joints that both have."""
    distances = np.linalg.norm(points[LIMBS] - others[LIMBS], axis=1)
    return float(np.median(known)) if len(known := distances[np.isfinite(distances)]) else np.inf
