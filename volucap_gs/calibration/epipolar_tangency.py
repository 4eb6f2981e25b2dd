"""Epipolar tangency: how well two cameras' silhouettes of one subject agree.

Of the epipolar planes through both cameras, two are tangent to the subject, and both cameras must find the same two.
That holds for any shape and any baseline, and needs no texture.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.contours import Outline, outline_of
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.camera import Camera

MAX_PARTNERS = 48
_MAX_FAN = np.radians(140)  # between the two tangents; if wider, the baseline passes through or near the subject
_BORDER_CLEARANCE = 0.3  # of that angle; nearer to the image's border, the true tangent may be outside the image

Mattes = Sequence[NDArray | None]  # one per frame, each the size of its camera's lens


@dataclass(frozen=True, eq=False)
class SilhouetteView:
    """One camera's outlines in several frames, as rays in its own axes."""

    camera: Camera
    outlines: Sequence[Outline | None]
    rays: NDArray  # [frames, corners, 3], of unit length; NaN for a frame without an outline
    on_border: NDArray  # [frames, corners]

    @classmethod
    def of(cls, camera: Camera, outlines: Sequence[Outline | None], corners: int) -> Self:
        """Outlines with fewer than `corners` repeat some, so that all stack."""
        pixels, on_border = np.zeros((len(outlines), corners, 2)), np.zeros((len(outlines), corners), bool)
        for frame, outline in enumerate(outlines):
            if outline is not None:
                chosen = np.arange(corners) * len(outline.corners) // corners
                pixels[frame], on_border[frame] = outline.corners[chosen], outline.on_border[chosen]
        flat = camera.lens.unproject(pixels * (camera.lens.width, camera.lens.height))
        flat[[outline is None for outline in outlines]] = np.nan
        return cls(camera, outlines, normalized(np.concatenate([flat, np.ones_like(flat[..., :1])], -1)), on_border)

    def with_camera(self, camera: Camera) -> Self:
        """The same outlines, unprojected with another camera."""
        if camera.lens == self.camera.lens:
            return replace(self, camera=camera)
        return self.of(camera, self.outlines, self.rays.shape[1])

    @cached_property
    def world_rays(self) -> NDArray:
        return self.rays @ self.camera.rotation

    @cached_property
    def subject_size(self) -> float:
        """The subject's longer side in the image, in pixels."""
        size = self.camera.lens.width, self.camera.lens.height
        return float(np.median([(np.ptp(each.corners, axis=0) * size).max() for each in self.outlines if each] or [0]))


def silhouette_views(cameras: Sequence[Camera], mattes: Mapping[str, Mattes]) -> dict[str, SilhouetteView]:
    outlines = {
        camera.name: [None if matte is None else outline_of(matte, camera.lens) for matte in mattes[camera.name]]
        for camera in cameras
    }
    corners = max((len(each.corners) for frames in outlines.values() for each in frames if each), default=1)
    return {camera.name: SilhouetteView.of(camera, outlines[camera.name], corners) for camera in cameras}


def tangency_residuals(own: SilhouetteView, others: Collection[SilhouetteView]) -> SilhouetteResiduals:
    """In pixels, with a row for each tangent plane that is reliable in both cameras of a pair."""
    errors, jacobian, usable = _tangency_errors(own, others)
    return SilhouetteResiduals(errors[usable], jacobian[usable])


def tangency_shifts(own: SilhouetteView, others: Collection[SilhouetteView]) -> NDArray:
    """In pixels, for each pair with both tangents: how far the whole outline is shifted to one side.

    A wrong pose moves both tangents the same way. A shadow or a missing limb moves one; dilation moves them apart.
    """
    errors, _, usable = _tangency_errors(own, others)
    both = errors[usable.all(-1)]
    return np.where(both.prod(1) < 0, np.abs(both).min(1), 0)


def _tangency_errors(own: SilhouetteView, others: Collection[SilhouetteView]) -> tuple[NDArray, NDArray, NDArray]:
    """Each is [partners, frames, sides, ...]: the fields of `SilhouetteResiduals`, and which of them are reliable."""
    partners = [each for each in others if each.outlines is not own.outlines]
    if not (partners := partners[:: 1 + len(partners) // MAX_PARTNERS]):
        return np.zeros((0, 2)), np.zeros((0, 2, 3)), np.zeros((0, 2), bool)
    theirs = np.array([each.world_rays for each in partners])  # [partners, frames, corners, 3]
    mine = np.broadcast_to(own.world_rays, theirs.shape)
    baseline = normalized(np.array([each.camera.centre for each in partners]) - own.camera.centre)[:, None]
    sideways = normalized(np.cross(baseline, mine.mean(2) + theirs.mean(2)))
    axes = np.stack([np.cross(sideways, baseline), sideways], -1)
    my_angle, my_rays, my_sine, my_ok = _tangents(mine, own.on_border, axes)
    their_angle, _, their_sine, their_ok = _tangents(theirs, np.array([each.on_border for each in partners]), axes)
    # A radian about the baseline spans this many pixels, averaged over the two.
    their_focals = np.array([each.camera.lens.fx for each in partners])[:, None, None]
    with np.errstate(all="ignore"):
        gain = 2**0.5 / np.hypot(1 / (my_sine * own.camera.lens.fx), 1 / (their_sine * their_focals))
        outwards = np.array([1, -1])[:, None] * normalized(np.cross(baseline[:, :, None], my_rays))
        jacobian = np.cross(my_rays, outwards) * (gain / my_sine)[..., None]
    return (my_angle - their_angle) * gain, jacobian, my_ok & their_ok & (gain > 0)


def _tangents(rays: NDArray, on_border: NDArray, axes: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """For each side of the subject: the tangent's angle, ray and sine to the baseline, and whether it is reliable."""
    flat = rays @ axes
    angles = np.arctan2(flat[..., 1], flat[..., 0])
    both = np.stack([angles, -angles], 2)  # [partners, frames, sides, corners]
    corner, angle = both.argmax(-1), both.max(-1)
    fan = angle.sum(-1, keepdims=True)
    border_angle = np.where(on_border[..., None, :], both, -np.inf).max(-1)
    is_reliable = (fan < _MAX_FAN) & (angle - border_angle > _BORDER_CLEARANCE * fan)
    sine = np.linalg.norm(np.take_along_axis(flat, corner[..., None], 2), axis=-1)
    return angle, np.take_along_axis(rays, corner[..., None], 2), sine, is_reliable
