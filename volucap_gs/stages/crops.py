"""`take --crop`: the part of the stage that is kept."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from volucap_gs.errors import UserError
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.stage import Stage
from volucap_gs.stages.export_options import parse_box

STAGE = "stage"
_INSIDE_THE_RIG = 0.7  # of the cameras' distance from the stage's axis: stands and lights begin soon after
_ABOVE_THE_FLOOR = 0.005  # of their distance from its focus

Holds = Callable[[NDArray], NDArray]  # which of these positions are kept


def crop_text(text: str) -> str:
    """One spelling for each crop, so that a run resumes however it is typed."""
    if text.lower() in (STAGE, "cylinder"):
        return STAGE
    try:
        return ",".join(f"{value:g}" for corner in parse_box("--crop", text) for value in corner)
    except UserError:
        raise ValueError(f"give {STAGE}, or two opposite corners in metres, Y up, like -1,0,-1,1,2,1") from None


def _in_cylinder(focus: NDArray, radius: float, heights: tuple[float, float], positions: NDArray) -> NDArray:
    is_within = np.linalg.norm((positions - focus)[:, [0, 2]], axis=1) <= radius
    return is_within & (positions[:, 1] >= heights[0]) & (positions[:, 1] <= heights[1])


def crop_of(text: str | None, stage: Stage, cameras: Sequence[Camera]) -> Holds | None:
    if text != STAGE:
        return parse_box("--crop", text).holds if text else None
    offsets = centres_of(list(cameras)) - stage.focus
    radius = _INSIDE_THE_RIG * float(np.median(np.linalg.norm(offsets[:, [0, 2]], axis=1)))
    bottom = _ABOVE_THE_FLOOR * stage.radius if stage.has_floor else stage.focus[1] - radius
    return partial(_in_cylinder, stage.focus, radius, (bottom, stage.focus[1] + radius))
