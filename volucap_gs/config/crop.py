"""`take --crop`: the part of the stage that is kept."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.core.errors import UserError
from volucap_gs.scene.box import parse_box
from volucap_gs.scene.camera import Camera, centres_of
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.stage import StageSpace

STAGE = "stage"
_RADIUS_FRACTION = 0.7  # of the cameras' distance from the stage's axis: stands and lights begin soon after
_FLOOR_CLEARANCE = 0.005  # of their distance from its focus
_NEIGHBOURS, _ISOLATION = 12, 3  # a floater is this many times farther from its twelfth neighbour than most splats are
_FAINT_LOGIT = -1.0

SplatFilter = Callable[[Splats], NDArray]  # which of these are kept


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


def crop_region(text: str, stage: StageSpace, cameras: Sequence[Camera]) -> Callable[[NDArray], NDArray]:
    """Which positions lie inside."""
    if text != STAGE:
        return parse_box("--crop", text).holds
    offsets = centres_of(list(cameras)) - stage.focus
    radius = _RADIUS_FRACTION * float(np.median(np.linalg.norm(offsets[:, [0, 2]], axis=1)))
    bottom = _FLOOR_CLEARANCE * stage.radius if stage.has_floor else stage.focus[1] - radius
    return partial(_in_cylinder, stage.focus, radius, (bottom, stage.focus[1] + radius))


def _is_floater(splats: Splats) -> NDArray:
    """Faint, isolated splats in mid-air, which unmasked training uses to fit the studio's light."""
    if len(splats) <= _NEIGHBOURS:
        return np.zeros(len(splats), bool)
    distances = KDTree(splats.means).query(splats.means, [_NEIGHBOURS], workers=-1)[0][:, 0]
    return (distances > _ISOLATION * np.median(distances)) & (splats.opacity_logits < _FAINT_LOGIT)


def make_crop_filter(
    text: str | None, stage: StageSpace, cameras: Sequence[Camera], is_masked: bool
) -> SplatFilter | None:
    if not text:
        return None
    region = crop_region(text, stage, cameras)

    def is_kept(splats: Splats) -> NDArray:
        kept = region(splats.means)
        if not is_masked:
            kept[kept] = ~_is_floater(splats.rows(kept))
        return kept

    return is_kept
