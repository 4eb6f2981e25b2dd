"""Finds the pixels where something hides the performer, or stands in their mask. They are unknown, not empty."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from volucap_gs.avatar.visibility import SurfacePoints, pixels_per_metre
from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.morphology import dilate, distance_to, erode, large_components, max_channel
from volucap_gs.imaging.views import downscale_to
from volucap_gs.masks.matte import resize_to
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.scene.view import MATTE_THRESHOLD, View

_SMALL_PIXELS = 1e4  # of the subject, in the views that occlusions are found in
# In metres. Anything thinner than twice the first is taken for an error of the pose or the mask.
_CORE_RADIUS, _REACH, _MARGIN, _BLUR, _OTHERS_MARGIN = 0.035, 0.08, 0.02, 0.012, 0.05
_MIN_ERROR, _TIMES_TYPICAL = 0.08, 3.5
_MAX_SHADING = 1.35  # as a factor on sRGB levels


def small_view(view: View) -> View:
    return downscale_to(view.without_plate, _SMALL_PIXELS)


def without_pixels(view: View, hidden: NDArray) -> View:
    """`hidden` is a region of any size that spans the view."""
    if not hidden.any():
        return view
    return replace(view, valid=view.valid & (resize_to(hidden * np.uint8(255), view.valid.shape) == 0))


def hidden_by_others(view: View, own: SurfacePoints, others: Sequence[SurfacePoints]) -> NDArray:
    """Where another performer is in the image, unless this one is in front."""
    depths = np.minimum.reduce([each.depth_map(view.camera, _OTHERS_MARGIN) for each in others])
    own_depths = own.depth_map(view.camera)
    is_inside = erode(np.isfinite(own_depths), own.radius_in(view.camera))  # the map is wider than the body by that
    return depths < np.where(is_inside, own_depths, np.inf)


def _colour_errors(render: NDArray, photograph: NDArray, sigma: float) -> NDArray:
    """Apart from shading, and from what the photograph's own pattern gives when it is blurred or out of line."""

    def blurred(image: NDArray, times: float = 1) -> NDArray:
        return cv2.GaussianBlur(image, (0, 0), times * sigma)

    own, theirs = (blurred(each.sum(2), 2) + 0.01 for each in (render, photograph))
    differences = render * (theirs / own).clip(1 / _MAX_SHADING, _MAX_SHADING)[..., None] - photograph
    contrast = blurred(np.abs(photograph - blurred(photograph, 1.5)))
    return max_channel(np.maximum(np.abs(blurred(differences, 1.5)), blurred(np.abs(differences)) - 1.5 * contrast))


def hidden_by_objects(view: View, rgba: NDArray, positions: NDArray) -> NDArray:
    """Where a solid area of the photograph or its mask is unlike the avatar, which the other views have shaped."""
    scale = pixels_per_metre(view.camera, positions)
    core, reach, margin = (max(1, round(scale * each)) for each in (_CORE_RADIUS, _REACH, _MARGIN))
    is_masked, is_drawn = view.matte >= MATTE_THRESHOLD, rgba[..., 3] > 0.5
    if not (in_both := is_masked & is_drawn & view.valid).any():
        return view.valid.copy()
    render, where = rgba[..., :3] / np.maximum(rgba[..., 3:], 0.1), in_both[..., None]
    errors = _colour_errors(render * where, view.colour / np.float32(255) * where, _BLUR * scale)
    limit = max(_MIN_ERROR, _TIMES_TYPICAL * np.quantile(errors[in_both], 0.25))
    differs = ((errors > limit) | (is_masked != is_drawn)) & view.valid
    if not (cores := erode(erode(dilate(differs, 1), 1) | ~view.valid, core) & differs).any():
        return cores
    # An object may match the performer's colour in places, so gaps in it are closed.
    hidden = dilate(erode(dilate(differs & (distance_to(cores) < core + reach), core), core), margin)
    return ~large_components(~hidden, (2 * reach) ** 2)


@torch.no_grad()
def hidden_in(views: Sequence[View], splats: SplatTensors, backend: Backend) -> list[NDArray]:
    """`hidden_by_objects` for each of a frame's small views."""
    positions = splats.means[:: 1 + len(splats.means) // 100].cpu().numpy()
    renders = [backend.rasterize(splats, DeviceCamera.of(view.camera, backend.device), 0).rgba for view in views]
    pairs = zip(views, (cv2.merge(list(each.cpu().numpy())) for each in renders), strict=True)
    return in_parallel(lambda pair: hidden_by_objects(*pair, positions), pairs)
