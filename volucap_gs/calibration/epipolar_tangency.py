"""How well two cameras' outlines of one subject agree.

Of the planes through both cameras, two just touch the subject, and both cameras must find the same two. That holds for
any shape and any distance between the cameras, and needs no texture.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.contours import Outline
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.camera import Camera

_WIDEST_FAN = np.radians(140)  # wider, the line between the cameras passes through the subject or nearly
_CUT_CLEARANCE = 0.3  # of the fan: nearer than this to a cut, the unseen part may reach further


@dataclass(frozen=True, eq=False)
class SilhouetteView:
    """One camera's outlines in several frames, as rays in its own axes."""

    camera: Camera
    outlines: Sequence[Outline | None]
    rays: NDArray  # [frames, corners, 3], of unit length; NaN for a frame without an outline
    is_cut: NDArray  # [frames, corners]

    @classmethod
    def of(cls, camera: Camera, outlines: Sequence[Outline | None], corners: int) -> Self:
        """Outlines with fewer than `corners` repeat some, so that all stack."""
        pixels, is_cut = np.zeros((len(outlines), corners, 2)), np.zeros((len(outlines), corners), bool)
        for frame, outline in enumerate(outlines):
            if outline is not None:
                chosen = np.arange(corners) * len(outline.corners) // corners
                pixels[frame], is_cut[frame] = outline.corners[chosen], outline.is_cut[chosen]
        flat = camera.lens.unproject(pixels * (camera.lens.width, camera.lens.height))
        flat[[outline is None for outline in outlines]] = np.nan
        return cls(camera, outlines, normalized(np.concatenate([flat, np.ones_like(flat[..., :1])], -1)), is_cut)

    def seen_by(self, camera: Camera) -> Self:
        """The same images, had this camera taken them."""
        if camera.lens == self.camera.lens:
            return replace(self, camera=camera)
        return self.of(camera, self.outlines, self.rays.shape[1])

    @cached_property
    def world_rays(self) -> NDArray:
        return self.rays @ self.camera.rotation

    @cached_property
    def span(self) -> float:
        """The subject's longer side in the image, in pixels."""
        size = self.camera.lens.width, self.camera.lens.height
        return float(np.median([(np.ptp(each.corners, axis=0) * size).max() for each in self.outlines if each] or [0]))


def tangent_misses(own: SilhouetteView, partners: Sequence[SilhouetteView]) -> SilhouetteResiduals:
    """In pixels, with a row for each touching plane that both cameras of a pair can vouch for."""
    gaps, per_turn, usable = _tangent_gaps(own, partners)
    return SilhouetteResiduals(gaps[usable], per_turn[usable])


def tangent_shifts(own: SilhouetteView, partners: Sequence[SilhouetteView]) -> NDArray:
    """In pixels, for each pair with both planes: how far the whole outline lies to one side.

    A wrong pose moves both planes the same way. A shadow or a missing limb moves one, and a fat mask moves them apart.
    """
    gaps, _, usable = _tangent_gaps(own, partners)
    both = gaps[usable.all(-1)]
    return np.where(both.prod(1) < 0, np.abs(both).min(1), 0)


def _tangent_gaps(own: SilhouetteView, partners: Sequence[SilhouetteView]) -> tuple[NDArray, NDArray, NDArray]:
    """Each is [partners, frames, sides, ...]: the fields of `SilhouetteResiduals`, and which of them count."""
    theirs = np.array([each.world_rays for each in partners])  # [partners, frames, corners, 3]
    mine = np.broadcast_to(own.world_rays, theirs.shape)
    along = normalized(np.array([each.camera.centre for each in partners]) - own.camera.centre)[:, None]
    sideways = normalized(np.cross(along, mine.mean(2) + theirs.mean(2)))
    axes = np.stack([np.cross(sideways, along), sideways], -1)
    my_reach, my_rays, my_lever, my_trust = _touches(mine, own.is_cut, axes)
    their_reach, _, their_lever, their_trust = _touches(theirs, np.array([each.is_cut for each in partners]), axes)
    # A radian round the line between the cameras spans this many pixels, averaged over the two.
    their_focals = np.array([each.camera.lens.fx for each in partners])[:, None, None]
    with np.errstate(all="ignore"):
        gain = 2**0.5 / np.hypot(1 / (my_lever * own.camera.lens.fx), 1 / (their_lever * their_focals))
        outwards = np.array([1, -1])[:, None] * normalized(np.cross(along[:, :, None], my_rays))
        per_turn = np.cross(my_rays, outwards) * (gain / my_lever)[..., None]
    return (my_reach - their_reach) * gain, per_turn, my_trust & their_trust & (gain > 0)


def _touches(rays: NDArray, is_cut: NDArray, axes: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """For each side of the subject: its angle, its ray, that ray's sine to the baseline, and whether it is sure."""
    flat = rays @ axes
    angles = np.arctan2(flat[..., 1], flat[..., 0])
    both = np.stack([angles, -angles], 2)  # [partners, frames, sides, corners]
    corner, reach = both.argmax(-1), both.max(-1)
    fan = reach.sum(-1, keepdims=True)
    cut_reach = np.where(is_cut[..., None, :], both, -np.inf).max(-1)
    is_sure = (fan < _WIDEST_FAN) & (reach - cut_reach > _CUT_CLEARANCE * fan)
    lever = np.linalg.norm(np.take_along_axis(flat, corner[..., None], 2), axis=-1)
    return reach, np.take_along_axis(rays, corner[..., None], 2), lever, is_sure
