"""Silhouette consensus: the visual hull of the inlier cameras, against which each camera is measured.

The residual is the distance from the hull to the rays through a mask's edge. Unlike epipolar tangency this uses the
whole outline, so it detects a small roll and works for close-ups. It needs most of the rig to be right already.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.contours import boundary_pixels, subpixel_edges
from volucap_gs.calibration.epipolar_tangency import Mattes, SilhouetteView
from volucap_gs.calibration.residuals import SilhouetteResiduals
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.imaging.hull_surface import surface_points
from volucap_gs.imaging.silhouettes import FIELD_SIDE, Silhouettes
from volucap_gs.imaging.views import cut_view, downscale, subject_window
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace, meeting_point
from volucap_gs.scene.view import View

_SURFACE_POINTS = 30_000
_MIN_HULL_VIEWS = 6
_RAYS = 120
_MAX_HULL_VIEWS = 48
_FINE_STEPS = 9
# As fractions of the distance to the subject's centre. Of two performers, one may stand right before the camera.
_DEPTHS = np.geomspace(0.12, 2.0, 140)
_CLOSE_UP = 0.75  # likewise: nearer rays are weighted down, since they magnify the hull's own errors
_TOUCHING = 0.01  # radians: half a step in depth


def subject_centre(views: Collection[SilhouetteView], frame: int) -> NDArray | None:
    """Where the rays through the outlines' centres meet. None unless that is in front of most cameras."""
    seeing = [each for each in views if np.isfinite(each.rays[frame]).all()]
    if len(seeing) < 2:
        return None
    centres = np.array([each.camera.centre for each in seeing])
    rays = np.array([each.world_rays[frame] for each in seeing])
    directions = normalized(rays.min(1) + rays.max(1))
    centre = meeting_point(centres, directions)
    return centre if centre is not None and np.mean(((centre - centres) * directions).sum(1) > 0) > 2 / 3 else None


def _mask_view(camera: Camera, matte: NDArray) -> View:
    """Without colours, and no larger than a silhouette's distance field."""
    view = cut_view(camera, subject_window(camera.lens, matte, None), None, matte)
    return downscale(view, max(1.0, max(view.matte.shape) / FIELD_SIDE))


@dataclass(frozen=True, eq=False)
class SilhouetteConsensus:
    """The visual hull of the trusted cameras, in each frame that has one."""

    frames: dict[int, tuple[Silhouettes, NDArray]]  # with the subject's centre

    @classmethod
    def of(cls, trusted: Sequence[SilhouetteView], mattes: Mapping[str, Mattes]) -> "SilhouetteConsensus":
        frames = {}
        for frame in range(len(trusted[0].outlines)):
            if (centre := subject_centre(trusted, frame)) is not None:
                seeing = [each.camera for each in trusted if each.outlines[frame]]
                masks = [_mask_view(each, matte) for each in seeing if (matte := mattes[each.name][frame]) is not None]
                frames[frame] = Silhouettes(masks), centre
        return cls(frames)

    def residuals(self, camera: Camera, mattes: Mattes) -> SilhouetteResiduals:
        """In the pixels of `camera`, assuming that these mattes are its own."""
        found = []
        for frame, (hull, centre) in self.frames.items():
            if frame < len(mattes) and (matte := mattes[frame]) is not None:
                found.append(_ray_distances(_mask_view(camera, matte), hull, centre))
        return SilhouetteResiduals.joined(found).scaled(camera.lens.fx)

    def surface(self, frame: int) -> tuple[NDArray, float]:
        """Points on the hull, and their spacing."""
        if frame not in self.frames:
            return np.zeros((0, 3)), 0.0
        silhouettes, centre = self.frames[frame]
        radius = float(np.median([np.linalg.norm(view.camera.centre - centre) for view in silhouettes.views]))
        return surface_points(silhouettes, StageSpace(Similarity(), centre, radius), _SURFACE_POINTS)


def _ray_distances(view: View, hull: Silhouettes, centre: NDArray) -> SilhouetteResiduals:
    """In radians. `hull` may include the view's own camera, which is then ignored."""
    camera = view.camera
    others = [index for index, each in enumerate(hull.views) if each.camera.name != camera.name]
    others = others[:: 1 + len(others) // _MAX_HULL_VIEWS]
    rays, outwards = _edge_rays(view)
    if not len(rays) or len(others) < _MIN_HULL_VIEWS:
        return SilhouetteResiduals.joined([])

    def nearest(depths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """For each ray: its smallest angle to the hull, the depth there, and whether it may hit a part that few see."""
        points = (camera.centre + rays[:, None] * depths[..., None]).reshape(-1, 3)
        worst, second, seen = (each.reshape(depths.shape) for each in _outside(hull, others, points))
        is_observed = seen >= max(_MIN_HULL_VIEWS, len(others) // 3)
        outside = np.where(is_observed, second, np.inf)
        at = np.take_along_axis(depths, outside.argmin(1)[:, None], 1)
        return outside.min(1) / at[:, 0], at, (~is_observed & (seen >= 2) & (worst < _TOUCHING * depths)).any(1)

    distance = np.linalg.norm(centre - camera.centre)
    _, depths, may_touch = nearest(np.tile(distance * _DEPTHS, (len(rays), 1)))
    errors, _, _ = nearest(depths * (_DEPTHS[1] / _DEPTHS[0]) ** np.linspace(-0.8, 0.8, _FINE_STEPS))
    # A ray that misses the hull may belong to a performer whom too few cameras see.
    is_valid = np.isfinite(errors) & ~(may_touch & (errors > _TOUCHING))
    weights = np.minimum(1, depths / (_CLOSE_UP * distance))
    return SilhouetteResiduals((errors * weights[:, 0])[is_valid], (np.cross(rays, outwards) * weights)[is_valid])


def _outside(hull: Silhouettes, indices: list[int], points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each point's largest and second-largest distance outside a silhouette, and how many cameras see it.

    The second-largest is robust to one wrong camera.
    """
    worst, second = np.full((2, len(points)), -np.inf, np.float32)
    seen = np.zeros(len(points), np.int16)
    for distances in hull.each_distances(points, indices):
        np.fmax(second, np.minimum(worst, distances), out=second)  # fmax skips the NaN of an unseen point
        np.fmax(worst, distances, out=worst)
        seen += ~np.isnan(distances)
    return worst, second, seen


def _edge_rays(view: View) -> tuple[NDArray, NDArray]:
    """Unit rays spread along the mask's edge, and the mask's outward normal for each, in the world."""
    if not view.matte.size or not (contours := boundary_pixels(view.matte)):
        return np.zeros((0, 3)), np.zeros((0, 3))
    # The edge of the image is not the subject's.
    is_clear = cv2.erode(view.valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0)
    boundary = np.concatenate(contours)
    boundary = boundary[is_clear[boundary[:, 1], boundary[:, 0]] > 0]
    pixels = subpixel_edges(view.matte, boundary[:: max(1, len(boundary) // _RAYS)])
    soft = cv2.GaussianBlur(view.matte.astype(np.float32), (0, 0), 1.5)
    columns, rows = pixels.astype(int).T
    falling = [soft[rows, columns - 1] - soft[rows, columns + 1], soft[rows - 1, columns] - soft[rows + 1, columns]]
    outwards = np.stack([*falling, np.zeros(len(rows))], -1)
    return view.camera.directions(pixels), normalized(outwards) @ view.camera.rotation
