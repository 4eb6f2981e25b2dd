"""A rig's masks in a few frames, and the two ways of measuring one camera against the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.contours import outline_of
from volucap_gs.calibration.epipolar_tangency import SilhouetteView, tangent_misses, tangent_shifts
from volucap_gs.calibration.ray_distance import silhouette_ray_distances
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.imaging.hull_surface import surface_points
from volucap_gs.imaging.silhouettes import FIELD_SIDE, Silhouettes
from volucap_gs.imaging.views import cut_view, shrunk, subject_window
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace, meeting_point
from volucap_gs.scene.view import View

MAX_PARTNERS = 48
_SURFACE_POINTS = 30_000

Mattes = Sequence[NDArray | None]  # one a frame, each the size of its camera's lens


def sightings_of(cameras: Sequence[Camera], mattes: Mapping[str, Mattes]) -> dict[str, SilhouetteView]:
    outlines = {
        camera.name: [None if matte is None else outline_of(matte, camera.lens) for matte in mattes[camera.name]]
        for camera in cameras
    }
    corners = max((len(each.corners) for frames in outlines.values() for each in frames if each), default=1)
    return {camera.name: SilhouetteView.of(camera, outlines[camera.name], corners) for camera in cameras}


def _partners(own: SilhouetteView, others: Collection[SilhouetteView]) -> list[SilhouetteView]:
    partners = [each for each in others if each.outlines is not own.outlines]
    return partners[:: 1 + len(partners) // MAX_PARTNERS]


def against(own: SilhouetteView, others: Collection[SilhouetteView]) -> SilhouetteResiduals:
    return tangent_misses(own, partners) if (partners := _partners(own, others)) else SilhouetteResiduals.joined([])


def shifts_against(own: SilhouetteView, others: Collection[SilhouetteView]) -> NDArray:
    return tangent_shifts(own, partners) if (partners := _partners(own, others)) else np.zeros(0)


def subject_middle(sightings: Collection[SilhouetteView], frame: int) -> NDArray | None:
    """None unless the outlines point at one place, in front of most cameras."""
    seeing = [each for each in sightings if np.isfinite(each.rays[frame]).all()]
    if len(seeing) < 2:
        return None
    centres = np.array([each.camera.centre for each in seeing])
    directions = normalized(
        np.array([each.world_rays[frame].min(0) + each.world_rays[frame].max(0) for each in seeing])
    )
    middle = meeting_point(centres, directions)
    return middle if middle is not None and np.mean(((middle - centres) * directions).sum(1) > 0) > 2 / 3 else None


def mask_view(camera: Camera, matte: NDArray) -> View:
    """Without colours, and no finer than a silhouette's field."""
    view = cut_view(camera, subject_window(camera.lens, matte, None), np.zeros((*matte.shape, 3), np.uint8), matte)
    return shrunk(view, max(1.0, max(view.matte.shape) / FIELD_SIDE))


@dataclass(frozen=True, eq=False)
class SilhouetteConsensus:
    """The shape that trusted cameras agree on, in each frame that has one."""

    frames: dict[int, tuple[Silhouettes, NDArray]]  # with the subject's middle

    @classmethod
    def of(cls, trusted: Sequence[SilhouetteView], mattes: Mapping[str, Mattes]) -> "SilhouetteConsensus":
        frames = {}
        for frame in range(len(trusted[0].outlines)):
            if (middle := subject_middle(trusted, frame)) is not None:
                seeing = [each.camera for each in trusted if each.outlines[frame]]
                views = [mask_view(each, matte) for each in seeing if (matte := mattes[each.name][frame]) is not None]
                frames[frame] = Silhouettes(views), middle
        return cls(frames)

    def misses(self, camera: Camera, mattes: Mattes) -> SilhouetteResiduals:
        """In the pixels of `camera`, which is taken to have shot these mattes."""
        found = []
        for frame, (witnesses, middle) in self.frames.items():
            if frame < len(mattes) and (matte := mattes[frame]) is not None:
                found.append(
                    silhouette_ray_distances(mask_view(camera, matte), witnesses, middle).times(camera.lens.fx)
                )
        return SilhouetteResiduals.joined(found)

    def surface(self, frame: int) -> tuple[NDArray, float]:
        """Points on the shape, and their spacing."""
        if frame not in self.frames:
            return np.zeros((0, 3)), 0.0
        silhouettes, middle = self.frames[frame]
        radius = float(np.median([np.linalg.norm(view.camera.centre - middle) for view in silhouettes.views]))
        return surface_points(silhouettes, StageSpace(Similarity(), middle, radius), _SURFACE_POINTS)
